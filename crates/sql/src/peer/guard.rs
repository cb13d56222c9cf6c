//! Turns a panic in a stage into an error. The library would take the stage's stream for ended, and so return part of
//! the rows as if they were all.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, ReplaceChildrenOptions,
};
use datafusion_distributed::{BroadcastExec, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse};
use futures::StreamExt;
use tailwater_model::{Error, ErrorKind};

use crate::error::carry;

pub(super) fn guard_stage(event: WorkerPlanRewriteEvent<'_>) -> Result<WorkerPlanRewriteEventResponse> {
    let guard = |plan| Arc::new(Guarded(plan)) as Arc<dyn ExecutionPlan>;
    // The library replaces a head of these kinds, and keeps only its input.
    let plan = if event.plan.is::<RepartitionExec>() || event.plan.is::<BroadcastExec>() {
        event.plan.map_children(|input| Ok(Transformed::yes(guard(input))))?.data
    } else {
        guard(event.plan)
    };
    Ok(WorkerPlanRewriteEventResponse::new(plan))
}

/// Stands in for its plan and adds no node, since a stage must keep its shape.
#[derive(Debug)]
struct Guarded(Arc<dyn ExecutionPlan>);

impl ExecutionPlan for Guarded {
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let panicked =
            |_| Err(carry(Error::new(ErrorKind::Internal, "a stage of the query failed; see the nodes' logs")));
        let batches = AssertUnwindSafe(self.0.execute(partition, context)?).catch_unwind();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.map(move |batch| batch.unwrap_or_else(panicked)),
        )))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.0.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        Ok(Arc::new(Self(Arc::clone(&self.0).replace_children(children, options)?)))
    }
}

impl DisplayAs for Guarded {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}
