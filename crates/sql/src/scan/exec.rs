//! The leaf of every plan that reads a table.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use datafusion_distributed::DistributedTaskContext;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{Content, OutputColumn, Part, Reading, schema_of};
use crate::error::carry;
use crate::json::{Function, PathStep, literal_path};
use crate::peer::{Node, Source};

/// Only for choosing the sides of a join, where tables are weighed against each other.
const ASSUMED_ROW_BYTES: usize = 500;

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

    /// What the scan would read to give this expression's value itself.
    fn content_of(&self, expr: &Arc<dyn PhysicalExpr>) -> Option<Content> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Some(self.scan.reading.columns.get(column.index())?.content.clone());
        }
        let call =
            expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| Function::of(call.fun()) == Some(Function::Get))?;
        let (root, steps) = call.args().split_first()?;
        let Content::Path(path) = self.content_of(root)? else { return None };
        let steps = steps.iter().map(|step| step.downcast_ref().map(Literal::value)).collect::<Option<Vec<_>>>()?;
        Some(Content::Path([path, literal_path(steps)?].concat()))
    }

    fn with_columns(&self, columns: Vec<OutputColumn>) -> Arc<dyn ExecutionPlan> {
        let mut scan = self.scan.clone();
        scan.reading.columns = columns;
        Arc::new(Self::new(scan, self.source.clone(), Arc::clone(&self.node)))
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

    /// Takes over the paths in a projection, and leaves the rest of it above.
    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let whole = projection.expr().iter().map(|output| {
            self.content_of(&output.expr).map(|content| OutputColumn { name: output.alias.clone(), content })
        });
        if let Some(columns) = whole.collect() {
            return Ok(Some(self.with_columns(columns)));
        }
        let (mut columns, mut outputs, mut took_a_path) = (Vec::<OutputColumn>::new(), Vec::new(), false);
        for output in projection.expr() {
            let rewritten = Arc::clone(&output.expr).transform_down(|expr| {
                let Some(content) = self.content_of(&expr) else { return Ok(Transformed::no(expr)) };
                took_a_path |= !expr.is::<Column>();
                let position = columns.iter().position(|column| column.content == content).unwrap_or_else(|| {
                    columns.push(OutputColumn { name: content.to_string(), content });
                    columns.len() - 1
                });
                Ok(Transformed::yes(Arc::new(Column::new(&columns[position].name, position)) as _))
            })?;
            outputs.push((rewritten.data, output.alias.clone()));
        }
        if !took_a_path {
            return Ok(None);
        }
        Ok(Some(Arc::new(ProjectionExec::try_new(outputs, self.with_columns(columns))?)))
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Path(steps) = self else { return f.write_str("_id") };
        f.write_str("doc")?;
        steps.iter().try_for_each(|step| match step {
            PathStep::Field(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => write!(f, ".{name}"),
            PathStep::Field(name) => write!(f, ".{name:?}"),
            PathStep::Index(index) => write!(f, "[{index}]"),
        })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reads: Vec<_> = self.scan.reading.columns.iter().map(|column| column.content.to_string()).collect();
        write!(f, "ScanExec: table={}, reads=[{}], ", self.scan.table_name, reads.join(", "))?;
        match self.lookups() {
            Some(keys) => write!(f, "keys={keys}")?,
            None => write!(f, "ranges={}", self.scan.reading.parts.len())?,
        }
        self.source.lease().map_or(Ok(()), |lease| write!(f, ", node={}", lease.holder))
    }
}
