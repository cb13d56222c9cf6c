//! Groups JSON by value, so that 7 and 7.0 are one group, and shows each group as one of its stored values.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::min_max::min;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan, Projection, ident};

use super::{Scope, has_json};
use crate::error::refuse;
use crate::json::SCALAR_HINT;

impl Scope<'_> {
    pub(super) fn aggregate(&self, aggregate: Aggregate) -> Result<LogicalPlan> {
        let Aggregate { input, mut group_expr, aggr_expr, .. } = aggregate;
        // The schema has one column for a group that is written twice.
        let mut seen = HashSet::new();
        group_expr.retain(|group| seen.insert(group.clone()));
        let plain = Aggregate::try_new(input, group_expr, aggr_expr)?;
        if let [Expr::GroupingSet(set), ..] = &plain.group_expr[..]
            && self.any_json(set.distinct_expr())?
        {
            return refuse("ROLLUP, CUBE and GROUPING SETS do not take JSON", SCALAR_HINT);
        }
        if matches!(plain.group_expr[..], [Expr::GroupingSet(_), ..]) || !self.any_json(&plain.group_expr)? {
            return Ok(LogicalPlan::Aggregate(plain));
        }
        let Aggregate { input, group_expr, aggr_expr, schema, .. } = plain;
        self.group(input, group_expr, aggr_expr, &schema)
    }

    pub(super) fn distinct(&self, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let schema = Arc::clone(input.schema());
        if !has_json(&schema) {
            return Ok(LogicalPlan::Distinct(Distinct::All(input)));
        }
        self.group(input, schema.iter().map(Expr::from).collect(), Vec::new(), &schema)
    }

    /// `output` names the groups and then the summaries.
    fn group(
        &self,
        input: Arc<LogicalPlan>,
        mut groups: Vec<Expr>,
        mut summaries: Vec<Expr>,
        output: &DFSchema,
    ) -> Result<LogicalPlan> {
        let mut columns: Vec<Expr> = output.iter().map(Expr::from).collect();
        for (position, group) in groups.iter_mut().enumerate() {
            if self.any_json([&*group])? {
                let value = std::mem::take(group).unalias();
                *group = self.sort_key(value.clone())?.alias(format!("group key {position}"));
                let shown = format!("group value {position}");
                summaries.push(min(value).alias(&shown));
                let (qualifier, field) = output.qualified_field(position);
                columns[position] = ident(shown).alias_qualified(qualifier.cloned(), field.name());
            }
        }
        let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input, groups, summaries)?);
        Projection::try_new(columns, Arc::new(grouped)).map(LogicalPlan::Projection)
    }
}
