//! The leaf of every plan that reads a table.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};

use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use datafusion_distributed::DistributedTaskContext;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tailwater_model::{Table, TableId};

use super::lookup::{Wanted, overlap};
use super::{Content, OutputColumn, Part, Reading, schema_of};
use crate::error::carry;
use crate::peer::{Node, PinnedTable, Source};

/// Only for choosing the sides of a join, where tables are weighed against each other.
const ASSUMED_ROW_BYTES: usize = 500;

/// A query's tables, once it has been planned far enough to know them and they are pinned.
pub(crate) type Pins = OnceLock<HashMap<TableId, PinnedTable>>;

/// What a plan asks of one table.
pub(super) struct Request<'a> {
    pub table: &'a Table,
    pub columns: &'a [OutputColumn],
    pub projection: Option<&'a Vec<usize>>,
    pub wanted: Wanted,
    pub limit: Option<usize>,
}

impl Request<'_> {
    pub fn plan(self, pins: &Pins, node: &Arc<Node>, threads: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let Self { table, columns, projection, wanted, limit } = self;
        let pinned = pins.get().and_then(|pins| pins.get(&table.id));
        let pinned = pinned.ok_or_else(|| internal_datafusion_err!("{} is not pinned", table.name))?;
        let columns = match projection {
            Some(projection) => projection.iter().map(|&position| columns[position].clone()).collect(),
            None => columns.to_vec(),
        };
        let (parts, partitions) = match wanted {
            Wanted::Keys(keys) => (vec![Part::Keys(keys)], 1),
            Wanted::Ranges(wanted) => {
                let (slices, partitions) = pinned.ranges(table.id, threads).map_err(carry)?;
                let shared =
                    slices.iter().flat_map(|slice| wanted.iter().filter_map(move |range| overlap(slice, range)));
                (shared.map(Part::Range).collect(), partitions)
            }
        };
        let reading = Reading { table: table.id, columns, parts, limit };
        let scan = Scan { table_name: table.name.to_string(), reading, partitions, bytes: pinned.bytes };
        Ok(Arc::new(ScanExec::new(scan, pinned.source.clone(), Arc::clone(node))))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub table_name: String,
    pub reading: Reading,
    /// The reading's parts are dealt out over this many streams in each task.
    pub partitions: usize,
    /// About how large the table is.
    pub bytes: u64,
}

pub(crate) struct ScanExec {
    pub scan: Scan,
    pub source: Source,
    node: Arc<Node>,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(scan: Scan, source: Source, node: Arc<Node>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema_of(&scan.reading.columns)),
            Partitioning::UnknownPartitioning(scan.partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { scan, source, node, properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)) }
    }

    /// How many keys it looks up, if it does not scan.
    pub fn lookups(&self) -> Option<usize> {
        match &self.scan.reading.parts[..] {
            [Part::Keys(keys)] => Some(keys.len()),
            _ => None,
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let task = DistributedTaskContext::from_ctx(&context);
        let Reading { table, columns, parts, limit } = &self.scan.reading;
        let mine = parts.iter().skip(partition * task.task_count + task.task_index);
        let parts = mine.step_by(self.scan.partitions * task.task_count).cloned().collect();
        let batches =
            self.node.read(&self.source, Reading { table: *table, columns: columns.clone(), parts, limit: *limit });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(carry))))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let share = if args.partition().is_some() { self.scan.partitions } else { 1 };
        let rows = self.lookups().unwrap_or(self.scan.bytes as usize / ASSUMED_ROW_BYTES / share);
        let statistics = Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows));
        Ok(Arc::new(statistics.with_total_byte_size(Precision::Inexact(rows * ASSUMED_ROW_BYTES))))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = |column: &OutputColumn| match &column.content {
            Content::Document(fields) => fields.paths(&column.name),
            _ => vec![column.name.replace('\0', "$")],
        };
        let reads: Vec<_> = self.scan.reading.columns.iter().flat_map(paths).collect();
        write!(f, "ScanExec: table={}, reads=[{}], ", self.scan.table_name, reads.join(", "))?;
        match self.lookups() {
            Some(keys) => write!(f, "keys={keys}")?,
            None => write!(f, "ranges={}", self.scan.reading.parts.len())?,
        }
        self.source.lease().map_or(Ok(()), |lease| write!(f, ", node={}", lease.holder))
    }
}
