//! `(SELECT count(*) FROM orders o WHERE o.doc.customerId = c._id)`, which DataFusion turns into a join only if the
//! inner side of the equality is a bare column.

use datafusion::common::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, ident};

/// Computes the inner side of each equality with an outer query in a column below the filter.
pub(super) fn compare_columns(filter: Filter) -> Result<LogicalPlan> {
    let is_inner = |side: &Expr| side.any_column_refs() && !side.contains_outer() && side.try_as_col().is_none();
    let is_outer = |side: &Expr| side.contains_outer() && !side.any_column_refs();
    let mut columns: Vec<Expr> = filter.input.schema().iter().map(Expr::from).collect();
    let mut tests = split_conjunction_owned(filter.predicate);
    for test in &mut tests {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = test else { continue };
        if is_outer(left) {
            std::mem::swap(left, right);
        }
        if is_inner(left) && is_outer(right) {
            let name = format!("correlated {}", columns.len());
            columns.push(std::mem::replace(&mut **left, ident(&name)).alias(name));
        }
    }
    let is_widened = columns.len() > filter.input.schema().fields().len();
    let input = LogicalPlanBuilder::from(filter.input);
    let input = if is_widened { input.project(columns)? } else { input };
    input.filter(conjunction(tests).unwrap_or_default())?.build()
}
