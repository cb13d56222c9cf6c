//! The types of a statement's parameters.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use tailwater_catalog::Catalog;

use super::output;
use crate::json;
use crate::parse::Limit;
use crate::plan::Planner;
use crate::statement::Query;

pub(crate) fn types_of(parameters: &[ScalarValue]) -> Vec<Option<DataType>> {
    parameters.iter().map(|value| Some(value.data_type())).collect()
}

/// What is known of each parameter before planning.
pub(crate) fn hints_for(query: &Query, given: &[Option<DataType>]) -> Vec<Option<DataType>> {
    let mut hints: Vec<_> = given.iter().map(|hint| hint.as_ref().map(output::plain_type)).collect();
    hints.resize(hints.len().max(query.parameter_count), None);
    for read in &query.reads {
        if let Limit::Parameter(position) = read.limit {
            hints[position].get_or_insert(DataType::Int64);
        }
    }
    hints
}

/// A parameter is text unless it has a hint or the plan implies a type, as also when no plan can be made without it.
pub(crate) fn infer_parameters(
    planner: &Planner,
    query: &Query,
    catalog: &Arc<Catalog>,
    hints: Vec<Option<DataType>>,
) -> Vec<DataType> {
    let infer = || planner.resolve(query, Arc::clone(catalog), &hints).and_then(|found| parameter_types(&found.plan));
    let mut inferred = hints.contains(&None).then(infer).and_then(Result::ok).unwrap_or_default();
    let parameter_type = |(hint, number): (Option<DataType>, usize)| {
        let found = hint.or_else(|| inferred.remove(&format!("${number}")).flatten());
        found.filter(|found| !found.is_null()).map_or(DataType::Utf8, |found| output::parameter_type(&found))
    };
    hints.into_iter().zip(1..).map(parameter_type).collect()
}

/// The types that a plan implies for its parameters, by name. As in Postgres, `$1::INT` is an integer.
fn parameter_types(plan: &LogicalPlan) -> Result<HashMap<String, Option<DataType>>> {
    let mut types = plan.get_parameter_types()?;
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut note = |expr: &Expr| {
            if let Some((Expr::Placeholder(parameter), data_type)) = typed_operand(expr, &schema) {
                types.entry(parameter.id.clone()).or_default().get_or_insert(data_type);
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut note))
    })?;
    Ok(types)
}

/// An operand and the type that it is used as, where DataFusion does not infer that: in a cast, and in `= ANY (…)`.
fn typed_operand<'e>(expr: &'e Expr, schema: &DFSchema) -> Option<(&'e Expr, DataType)> {
    match expr {
        Expr::Cast(cast) => Some((&cast.expr, cast.field.data_type().clone())),
        Expr::ScalarFunction(call) if call.name() == "array_has" => {
            Some((call.args.first()?, DataType::new_list(call.args.get(1)?.get_type(schema).ok()?, true)))
        }
        _ => match json::Function::Undecided.arguments_in(expr)? {
            [_, operator, list] if *operator == lit(json::ANY_MARK) => {
                Some((list, DataType::new_list(DataType::Utf8, true)))
            }
            _ => None,
        },
    }
}
