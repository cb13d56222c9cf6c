//! `FROM orders, UNNEST(JSON_ARRAY_ELEMENTS(doc.items)) AS item`, which DataFusion plans but cannot run.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullHandling, Result, UnnestOptions};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};

use crate::error::refuse;

/// Turns a join with the expansion of a list from its left side into an expansion of that side's rows.
pub(super) fn unnest_in_place(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
    let (Some(list), [item]) = (expanded_list(&join.right), &join.right.schema().columns()[..]) else {
        return Ok(Transformed::no(plan));
    };
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let null_handling = match (join.join_type, &condition, join.on.is_empty()) {
        (JoinType::Inner, _, true) => NullHandling::Drop,
        (JoinType::Left, None, true) => NullHandling::PreserveAndExpandEmpty,
        _ => return refuse("UNNEST cannot be joined in this way", "Use a comma, CROSS JOIN, or LEFT JOIN … ON TRUE"),
    };
    let list = list.clone().unalias().transform(|part| match part {
        Expr::OuterReferenceColumn(_, column) if join.left.schema().has_column(&column) => {
            Ok(Transformed::yes(Expr::Column(column)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    let with = |last: Expr| join.left.schema().iter().map(Expr::from).chain([last]);
    let expanded = Column::from_name(format!("items of {}", item.flat_name()));
    let mut rows = LogicalPlanBuilder::from(join.left.clone())
        .project(with(list.data.alias(&expanded.name)))?
        .unnest_column_with_options(expanded.clone(), UnnestOptions::new().with_null_handling(null_handling))?
        .project(with(Expr::Column(expanded).alias_qualified(item.relation.clone(), &item.name)))?;
    if let Some(condition) = condition {
        rows = rows.filter(condition)?;
    }
    rows.build().map(Transformed::yes)
}

/// The list, if the plan only expands one that comes from outside it and renames the result.
fn expanded_list(plan: &LogicalPlan) -> Option<&Expr> {
    let is_column = |expr: &Expr| matches!(expr.clone().unalias_nested().data, Expr::Column(_));
    match plan {
        LogicalPlan::SubqueryAlias(alias) => expanded_list(&alias.input),
        LogicalPlan::Subquery(subquery) => expanded_list(&subquery.subquery),
        LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => {
            expanded_list(&projection.input)
        }
        LogicalPlan::Unnest(unnest) => {
            let LogicalPlan::Projection(source) = unnest.input.as_ref() else { return None };
            match (&source.expr[..], source.input.as_ref()) {
                ([list], LogicalPlan::EmptyRelation(_)) if list.contains_outer() => Some(list),
                _ => None,
            }
        }
        _ => None,
    }
}
