//! Rewrites a plan so that DataFusion never compares, groups, sorts or converts the bytes of JSON as bytes.
//!
//! Only the uses that are listed here are let through. Any other is refused, so a new DataFusion function cannot give
//! a wrong answer on JSON.

mod comparison;
mod correlation;
mod expression;
mod grouping;
mod lateral;
mod quoted;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, JoinConstraint, LogicalPlan, LogicalPlanBuilder, SortExpr, Union, cast,
};

use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::{Function, JSON, KEY, SCALAR_HINT, holds_json};
use crate::error::refuse;
use crate::numeric::{align, by_length};
use crate::plan::rewrite_expressions;

pub(crate) fn lower(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_down_with_subqueries(lateral::unnest_in_place)?.data;
    let mut json_value_below = false;
    let lowered = plan.transform_up_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        let scope = Scope { schema: &schema, json_value_below };
        if matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) {
            plan.apply_expressions(|expr| {
                json_value_below |= unquotes(expr);
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        scope.plan(plan).map(Transformed::yes)
    });
    Ok(lowered?.data)
}

/// Whether the expression takes a JSON string's quotes off anywhere.
fn unquotes(expr: &Expr) -> bool {
    let calls = |expr: &Expr| [Function::Value, Function::Unquoted].iter().any(|f| f.arguments_in(expr).is_some());
    expr.exists(|expr| Ok(calls(expr))).unwrap_or(true)
}

/// What one node's expressions can see.
struct Scope<'a> {
    schema: &'a DFSchema,
    /// Whether a text column here may have come from `JSON_VALUE`.
    json_value_below: bool,
}

impl Scope<'_> {
    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.schema)
    }

    fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let lower = |expr| self.expression(expr).map(|expr| Transformed::yes(align(expr, self.schema)));
        let plan = rewrite_expressions(plan, |expr| expr.transform_up(lower))?;
        match plan.data {
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(mut distinct)) => {
                distinct.on_expr = self.sort_keys(distinct.on_expr)?;
                distinct.sort_expr = distinct.sort_expr.map(|order| self.order(order)).transpose()?;
                LogicalPlan::Distinct(Distinct::On(distinct)).recompute_schema()
            }
            LogicalPlan::Filter(filter) if filter.predicate.contains_outer() => correlation::compare_columns(filter),
            LogicalPlan::Sort(mut sort) => {
                sort.expr = self.order(sort.expr)?;
                Ok(LogicalPlan::Sort(sort))
            }
            LogicalPlan::Join(mut join) => {
                // Each side has its own schema, and INTERSECT may give both the same names.
                let sides = [&join.left, &join.right].map(|side| Scope { schema: side.schema(), ..*self });
                for (left, right) in &mut join.on {
                    [*left, *right] = comparison::matching_keys([&sides[0], &sides[1]], [left.clone(), right.clone()])?;
                    if left.try_as_col().is_none() || right.try_as_col().is_none() {
                        join.join_constraint = JoinConstraint::On;
                    }
                }
                LogicalPlan::Join(join).recompute_schema()
            }
            LogicalPlan::Union(union) => self::union(union),
            LogicalPlan::RecursiveQuery(query) if query.is_distinct && has_json(query.static_term.schema()) => {
                refuse("a recursive UNION cannot tell JSON values apart", "Write UNION ALL, or select JSON_VALUE(…)")
            }
            LogicalPlan::RecursiveQuery(query) => {
                same_json_columns(query.static_term.schema(), query.recursive_term.schema())?;
                LogicalPlan::RecursiveQuery(query).recompute_schema()
            }
            other => other.recompute_schema(),
        }
    }

    /// What to sort, group or partition by in place of `expr`.
    fn sort_key(&self, expr: Expr) -> Result<Expr> {
        match self.type_of(&expr)? {
            JSON => Ok(Function::SortKey.call([expr.unalias()])),
            list if holds_json(&list) => refuse("a list of JSON cannot be sorted or grouped", "Expand it with UNNEST"),
            _ => Ok(expr),
        }
    }

    fn sort_keys(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.sort_key(expr)).collect()
    }

    fn order(&self, order: Vec<SortExpr>) -> Result<Vec<SortExpr>> {
        let sortable = |mut sort: SortExpr| {
            by_length(&mut sort.expr, self.schema)?;
            Ok(SortExpr { expr: self.sort_key(sort.expr)?, ..sort })
        };
        order.into_iter().map(sortable).collect()
    }
}

fn has_json(schema: &DFSchema) -> bool {
    schema.fields().iter().any(|field| holds_json(field.data_type()))
}

fn same_json_columns(first: &DFSchema, second: &DFSchema) -> Result<()> {
    let mut types = first.fields().iter().zip(second.fields()).map(|(a, b)| [a.data_type(), b.data_type()]);
    if types.any(|[a, b]| holds_json(a) != holds_json(b) && !a.is_null() && !b.is_null()) {
        return refuse("a UNION has JSON and another type in one column", SCALAR_HINT);
    }
    Ok(())
}

/// Gives each branch the same mark in each column: JSON fills in for NULL, and `_id` mixed with text is text.
fn union(union: Union) -> Result<LogicalPlan> {
    let schemas: Vec<_> = union.inputs.iter().map(|input| Arc::clone(input.schema())).collect();
    schemas.windows(2).try_for_each(|pair| same_json_columns(&pair[0], &pair[1]))?;
    let common_type = |column: usize| {
        let types = || schemas.iter().map(|schema| schema.field(column).data_type()).filter(|found| !found.is_null());
        match types().find(|found| holds_json(found) || **found == KEY) {
            Some(&KEY) if types().any(|found| *found != KEY) => Some(DataType::Utf8),
            marked => marked.cloned(),
        }
    };
    let common: Vec<_> = (0..union.schema.fields().len()).map(common_type).collect();
    let conform = |input: Arc<LogicalPlan>| {
        let mut fields = input.schema().fields().iter().zip(&common);
        if fields.all(|(field, common)| common.as_ref().is_none_or(|common| common == field.data_type())) {
            return Ok(input);
        }
        let column =
            |((qualifier, field), common): ((Option<&TableReference>, &FieldRef), &Option<DataType>)| match common {
                Some(common) => cast(Expr::from((qualifier, field)), common.clone())
                    .alias_qualified(qualifier.cloned(), field.name()),
                None => Expr::from((qualifier, field)),
            };
        let columns: Vec<Expr> = input.schema().iter().zip(&common).map(column).collect();
        LogicalPlanBuilder::from(input).project(columns)?.build().map(Arc::new)
    };
    let inputs = union.inputs.into_iter().map(conform).collect::<Result<_>>()?;
    TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(inputs)?)
}
