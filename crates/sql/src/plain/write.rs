//! `INSERT`, `DELETE` and `CREATE TABLE AS`: a query whose rows go into a table.
//!
//! It runs on the leader of the plain tables' shard. An attempt that fails has written and consumed nothing, and the
//! shard applies a request id once, so after a change of leader it simply starts again.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr, Value};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tailwater_catalog::Catalog;
use tailwater_model::{Column, ErrorKind, RequestId, Result, RowBatch, TableName};

use super::assign::{Filled, columns_of};
use super::reads::{Read, Verbatim};
use super::{Begun, Target, Transaction, encode};
use crate::error::{carry, from_datafusion};
use crate::plan::{Planner, Resolved};
use crate::query::{self, Backoff, Request};
use crate::statement::Query;
use crate::{Description, Engine, peer};

#[derive(Debug)]
pub(crate) struct Write {
    pub sink: Sink,
    /// Its text is the whole statement's.
    pub query: Arc<Query>,
}

#[derive(Debug)]
pub(crate) enum Sink {
    Table {
        name: TableName,
        columns: Vec<String>,
    },
    NewTable {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<String>,
    },
    /// The query gives the stored keys of the rows to delete.
    Deletions(TableName),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    pub notices: Vec<String>,
    pub tag: String,
}

struct Planned {
    resolved: Resolved,
    target: Target,
    gives: Gives,
}

enum Gives {
    Rows(Vec<Column>),
    Keys,
    /// The plan need not run.
    Verbatim(Verbatim),
}

impl Write {
    pub fn verb(&self) -> &'static str {
        match self.sink {
            Sink::Table { .. } => "INSERT",
            Sink::NewTable { .. } => "CREATE TABLE AS",
            Sink::Deletions(_) => "DELETE",
        }
    }

    /// With Postgres' tags, from which drivers take the count of rows.
    fn written(&self, rows: Option<u64>, mut notices: Vec<String>) -> Written {
        let tag = match (&self.sink, rows) {
            (Sink::Table { .. }, Some(rows)) => format!("INSERT 0 {rows}"),
            (Sink::NewTable { .. }, Some(rows)) => format!("SELECT {rows}"),
            (Sink::Deletions(_), Some(rows)) => format!("DELETE {rows}"),
            (Sink::Table { name, .. } | Sink::NewTable { name, .. } | Sink::Deletions(name), None) => {
                notices.push(format!("table {name} already exists, so nothing was read or written"));
                self.verb().to_owned()
            }
        };
        Written { notices, tag }
    }

    /// The rows of `INSERT … VALUES`, if the query is nothing more.
    fn values(&self) -> Option<&ast::Values> {
        let ast::Statement::Query(query) = &self.query.tree else { return None };
        let SetExpr::Values(values) = &*query.body else { return None };
        let is_bare = query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none();
        (is_bare && query.fetch.is_none()).then_some(values)
    }

    fn plan(
        &self,
        planner: &Planner,
        catalog: Arc<Catalog>,
        parameters: Vec<ScalarValue>,
    ) -> datafusion::common::Result<Planned> {
        let types = query::types_of(&parameters);
        let existing = |name| catalog.require_plain_table(name).map_err(carry);
        let resolve =
            |values| planner.bind(planner.resolve_for(&self.query, Arc::clone(&catalog), &types, values)?, parameters);
        let (mut resolved, filled, target, columns) = match &self.sink {
            Sink::Deletions(name) => {
                let target = Target::Delete(existing(name)?.id);
                return Ok(Planned { resolved: resolve(None)?, target, gives: Gives::Keys });
            }
            Sink::Table { name, columns } => {
                let table = existing(name)?;
                let filled = Filled::of(table, columns)?;
                let resolved = resolve(self.values().map(|values| (values, filled.clone())))?;
                (resolved, filled, Target::Insert(table.id), table.columns.clone())
            }
            Sink::NewTable { name, if_not_exists, columns } => {
                let resolved = resolve(None)?;
                let columns = columns_of(&resolved.plan, columns)?;
                let target =
                    Target::Create { name: name.clone(), if_not_exists: *if_not_exists, columns: columns.clone() };
                (resolved, Filled::all(columns.clone()), target, columns)
            }
        };
        if let Some(rows) = Verbatim::of(&resolved.plan, &columns).filter(|_| filled.columns == columns) {
            return Ok(Planned { resolved, target, gives: Gives::Verbatim(rows) });
        }
        resolved.plan = filled.project(planner, resolved.plan, &columns)?;
        Ok(Planned { resolved, target, gives: Gives::Rows(columns) })
    }
}

pub(crate) async fn describe(engine: &Engine, write: &Arc<Write>, hints: &[Option<DataType>]) -> Result<Description> {
    let catalog = engine.node.backend.catalog().await?;
    let mut hints = query::hints_for(&write.query, hints);
    if let (Sink::Table { name, columns }, Some(values)) = (&write.sink, write.values()) {
        let filled = Filled::of(catalog.require_plain_table(name)?, columns).map_err(from_datafusion)?;
        for (value, column) in values.rows.iter().flat_map(|row| row.content.iter().zip(&filled.columns)) {
            if let Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), .. }) = value
                && let Some(hint) = name[1..].parse::<usize>().ok().and_then(|number| hints.get_mut(number - 1))
            {
                hint.get_or_insert_with(|| tailwater_row::data_type(&column.column_type));
            }
        }
    }
    let (planner, write) = (Arc::clone(&engine.planner), Arc::clone(write));
    let describe = move || {
        let parameter_types = query::infer_parameters(&planner, &write.query, &catalog, hints);
        let nulls = parameter_types.iter().map(ScalarValue::try_from).collect::<Result<_, _>>()?;
        write.plan(&planner, catalog, nulls).map(|_| Description { parameter_types, schema: None })
    };
    engine.brief_executor.run(async { describe().map_err(from_datafusion) }).await
}

pub(crate) async fn run(engine: &Engine, write: &Arc<Write>, request: &Request, id: RequestId) -> Result<Written> {
    let (node, mut backoff) = (&engine.node, None);
    let shard = node.backend.plain()?.shard().await?;
    loop {
        let leader = node.backend.leader(shard).await?;
        let written = match leader.id == node.backend.node_id() {
            true => run_here(engine, write, request, id).await,
            false => peer::forward_write(node, &leader, request, id).await,
        };
        match written {
            Err(error) if error.is_transient() || error.kind == ErrorKind::Fenced => {
                node.backend.forget_leader(shard);
                // From the first failure on, since the attempt may have taken hours.
                if !backoff.get_or_insert_with(Backoff::start).pause().await {
                    return Err(error);
                }
            }
            written => return written,
        }
    }
}

pub(crate) async fn run_here(engine: &Engine, write: &Arc<Write>, request: &Request, id: RequestId) -> Result<Written> {
    let catalog = engine.node.backend.catalog().await?;
    let (planner, planning, parameters) = (Arc::clone(&engine.planner), Arc::clone(write), request.parameters.clone());
    let plan = async move { planning.plan(&planner, catalog, parameters).map_err(from_datafusion) };
    let plain = engine.node.backend.plain()?;
    let Planned { resolved, target, gives } = match engine.brief_executor.run(plan).await {
        Ok(planned) => planned,
        // An earlier attempt may have committed before the table was dropped, or the stream attached.
        Err(refusal) => match plain.begin(Target::Nothing, Vec::new(), id).await? {
            Begun::Over(rows) => return Ok(write.written(rows, Vec::new())),
            Begun::Open(..) => return Err(refusal),
        },
    };
    let reads: Vec<Arc<Read>> = resolved.reads.iter().filter(|read| read.consumes()).cloned().collect();
    let streams = reads.iter().map(|read| read.stream.clone()).collect();
    let (cursors, mut transaction) = match plain.begin(target, streams, id).await? {
        Begun::Over(rows) => return Ok(write.written(rows, Vec::new())),
        Begun::Open(cursors, transaction) => (cursors, transaction),
    };
    reads.iter().zip(cursors).for_each(|(read, cursor)| read.start_at(cursor));

    // Only now, so that the query sees what the stream's last consumer wrote.
    let (mut notices, batches) = query::start_here(engine, request, resolved).await?;
    let parts = match gives {
        Gives::Rows(columns) => encode::rows(batches, &columns),
        Gives::Keys => encode::deletions(batches),
        Gives::Verbatim(rows) => encode::verbatim(rows.pages()),
    };
    let last = stage_all_but_last(transaction.as_mut(), query::pump(engine.executor.handle(), parts)).await?;
    let mut consumed = Vec::new();
    for read in reads {
        let (end, notice) = engine.executor.run(async move { read.finish().await }).await?;
        consumed.push(end);
        notices.extend(notice);
    }
    let rows = transaction.commit(last, consumed).await?;
    Ok(write.written(Some(rows), notices))
}

/// A small statement has only its last part, and so takes one entry.
async fn stage_all_but_last(
    transaction: &mut dyn Transaction,
    mut parts: BoxStream<'static, Result<RowBatch>>,
) -> Result<RowBatch> {
    let mut last = None;
    while let Some(part) = parts.try_next().await? {
        if let Some(earlier) = last.replace(part) {
            transaction.stage(earlier).await?;
        }
    }
    Ok(last.unwrap_or_default())
}
