//! `READ_STREAM` and `READ_SNAPSHOT` in a plan.
//!
//! Nothing is asked of a source until the plan runs. A consuming read is then always taken to its end, also where the
//! plan stops early, so that what a statement consumes does not depend on how it was optimised.

mod feed;
mod spool;
mod table;
mod verbatim;
mod wildcards;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;
use tailwater_catalog::Catalog;
use tailwater_model::events::pseudo_columns;
use tailwater_model::plain::Cursor;
use tailwater_model::{Column, ColumnType, Error, ErrorKind, SourceKind, Stream};

use self::feed::Feed;
pub(crate) use self::table::StreamTable;
pub(crate) use self::verbatim::Verbatim;
pub(crate) use self::wildcards::{dollar_names, hide_pseudo_columns};
use crate::error::{carry, refuse};
use crate::parse::{Limit, ReadCall, bad_limit};
use crate::peer::Node;

const ROW_NUMBER: &str = "$stream_row_number";
pub(crate) const READ_SEQ: &str = "$stream_read_seq";

/// The reads of one statement. Calls that are alike share one.
pub(crate) struct Reads {
    node: Arc<Node>,
    spill_dir: PathBuf,
    all: Mutex<Vec<Arc<Read>>>,
}

pub(crate) struct Read {
    pub stream: Stream,
    source: SourceKind,
    call: ReadCall,
    node: Arc<Node>,
    spill_dir: PathBuf,
    demand: Mutex<Demand>,
    feed: OnceLock<Arc<Feed>>,
}

/// What becomes known between planning and the first row.
#[derive(Default)]
struct Demand {
    /// `None` for a parameter that is NULL, as it is while a statement is described.
    limit: Option<u64>,
    cursor: Option<Cursor>,
    /// What any scan uses.
    columns: BTreeSet<String>,
    /// How many times the plan may go through the rows.
    passes: usize,
}

impl Reads {
    pub fn new(node: &Arc<Node>, spill_dir: PathBuf) -> Self {
        Self { node: Arc::clone(node), spill_dir, all: Mutex::default() }
    }

    /// The call as a table, with those of its pseudo-columns that the query names.
    pub fn table(&self, call: &ReadCall, named: &BTreeSet<String>, catalog: &Catalog) -> Result<StreamTable, Error> {
        let found = catalog.stream(&call.stream).filter(|_| !call.consume);
        let stream =
            found.map_or_else(|| catalog.require_free_stream(&call.stream), Ok).map_err(|error| match error {
                Error { kind: ErrorKind::InUse, hint: Some(ref hint), .. } => {
                    let hint = format!("{hint}, or peek with consume => false");
                    error.with_hint(hint)
                }
                error => error,
            })?;
        let lost = || Error::new(ErrorKind::Internal, "a stream has no location");
        let source = catalog.location_by_id(stream.location).ok_or_else(lost)?.source;
        if source == SourceKind::Kafka && (call.snapshot || call.detailed_ops) {
            let message =
                format!("stream {} is of a Kafka topic, which has no snapshot and no operations", stream.name);
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint("LIMIT => 0 reads all that is unread"));
        }
        let mut all = self.all.lock();
        let read = all.iter().find(|read| read.call == *call).cloned().unwrap_or_else(|| {
            let (node, spill_dir) = (Arc::clone(&self.node), self.spill_dir.clone());
            let (stream, call, demand, feed) = (stream.clone(), call.clone(), Mutex::default(), OnceLock::new());
            let read = Arc::new(Read { stream, source, call, node, spill_dir, demand, feed });
            all.push(Arc::clone(&read));
            read
        });
        Ok(StreamTable::new(read, named))
    }
}

impl Read {
    pub fn consumes(&self) -> bool {
        self.call.consume
    }

    pub fn bind(&self, parameters: &[ScalarValue]) -> Result<()> {
        self.demand.lock().limit = match self.call.limit {
            Limit::Rows(rows) => Some(rows),
            Limit::Parameter(position) => match parameters.get(position).filter(|value| !value.is_null()) {
                Some(value) => Some(value.to_string().trim().parse().map_err(|_| carry(bad_limit()))?),
                None => None,
            },
        };
        Ok(())
    }

    pub fn start_at(&self, cursor: Cursor) {
        self.demand.lock().cursor = Some(cursor);
    }

    /// The stream's columns, then the pseudo-columns that its source fills.
    fn source_columns(&self) -> Vec<Column> {
        let declared = &self.stream.origin.columns;
        let is_free = |pseudo: &Column| declared.iter().all(|column| column.name != pseudo.name);
        declared.iter().cloned().chain(pseudo_columns(self.source).into_iter().filter(is_free)).collect()
    }

    fn engine_columns(&self) -> impl Iterator<Item = Column> {
        let names = [ROW_NUMBER].into_iter().chain(self.consumes().then_some(READ_SEQ));
        names.map(|name| Column::new(name, ColumnType::BigInt))
    }
}

/// The reads in a plan, if it keeps to the rules for consuming.
pub(crate) fn of_plan(plan: &LogicalPlan, may_consume: bool) -> Result<Vec<Arc<Read>>> {
    let reads = below(plan)?;
    for read in reads.iter().filter(|read| read.consumes()) {
        let name = &read.stream.name;
        if !may_consume {
            return refuse(
                format!("only a statement that writes can consume from stream {name}"),
                "Peek with consume => false, or use the read in INSERT INTO … SELECT or CREATE TABLE … AS",
            );
        }
        if reads.iter().any(|other| other.stream.id == read.stream.id && !Arc::ptr_eq(other, read)) {
            return refuse(
                format!("the statement consumes from stream {name}, and reads it with other options too"),
                "Give every read of the stream the same options. It is then read once",
            );
        }
    }
    if !reads.is_empty() {
        plan.apply_with_subqueries(check_operator)?;
    }
    Ok(reads)
}

fn check_operator(operator: &LogicalPlan) -> Result<TreeNodeRecursion> {
    match operator {
        LogicalPlan::Limit(limit) if below(&limit.input)?.iter().any(|read| read.consumes()) => {
            return refuse(
                "a LIMIT or OFFSET over a consuming read would discard rows that it has consumed",
                "Bound the read itself, as in READ_STREAM(STREAM s, LIMIT => 100)",
            );
        }
        LogicalPlan::RecursiveQuery(_) => below(operator)?.iter().for_each(|read| read.demand.lock().passes += 1),
        _ => {}
    }
    Ok(TreeNodeRecursion::Continue)
}

fn below(plan: &LogicalPlan) -> Result<Vec<Arc<Read>>> {
    let mut reads = Vec::<Arc<Read>>::new();
    plan.apply_with_subqueries(|operator| {
        if let LogicalPlan::TableScan(scan) = operator
            && let Some(StreamTable { read, .. }) = source_as_provider(&scan.source)?.downcast_ref()
            && !reads.iter().any(|known| Arc::ptr_eq(known, read))
        {
            reads.push(Arc::clone(read));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(reads)
}
