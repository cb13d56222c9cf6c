//! A short way through the optimizers for a query that reads a few keys, where planning is nearly all of the work.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_plan::ExecutionPlan;

use super::Planner;
use crate::scan::keys_looked_up;

const MAX_KEYS: usize = 100;

/// One pass that brings the keys to the scan, and drops the columns that are not used.
/// A single stream of rows needs no physical rule.
pub(super) fn with_few_rules(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.config().get_or_insert_default().options_mut().optimizer.max_passes = 1;
    builder
        .with_optimizer_rules(vec![
            Arc::new(SimplifyExpressions::new()),
            Arc::new(PushDownFilter::new()),
            Arc::new(OptimizeProjections::new()),
        ])
        .with_physical_optimizer_rules(Vec::new())
}

pub(super) fn only_filters_a_scan(plan: &LogicalPlan) -> Result<bool> {
    let (mut has_filter, mut has_other) = (false, false);
    plan.apply_with_subqueries(|node| {
        use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan};
        has_filter |= matches!(node, Filter(_));
        has_other |= !matches!(node, Filter(_) | Limit(_) | Projection(_) | SubqueryAlias(_) | TableScan(_));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(has_filter && !has_other)
}

impl Planner {
    /// `None` leaves the query, and any error in it, to the whole planner.
    pub async fn plan_lookup(&self, analyzed: LogicalPlan) -> Option<Arc<dyn ExecutionPlan>> {
        let optimized = self.lookups.optimize(analyzed).ok()?;
        let leaf = std::iter::successors(Some(&optimized), |node| node.inputs().pop()).last()?;
        let LogicalPlan::TableScan(scan) = leaf else { return None };
        if keys_looked_up(scan)? > MAX_KEYS {
            return None;
        }
        self.lookups.physical_plan_of_optimized(&optimized).await.ok()
    }
}
