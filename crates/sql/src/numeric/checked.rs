//! Replaces the operators and casts that can be silently wrong with functions. Unlike DataFusion's own flag for
//! overflow, a function holds in constant folding and on other nodes too.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, Datum};
use datafusion::arrow::compute::kernels::numeric::{add, div, mul, sub};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, TryCast, Volatility, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::{convert, durations, moments, out_of_range};
use crate::plan::rewrite_expressions;

/// The plan's types must be settled, so that every cast is written out. They stay as they are.
pub(crate) fn check_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let checked = plan.transform_up_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        rewrite_expressions(plan, |expr| check_expression(expr, &schema))
    });
    Ok(checked?.data)
}

pub(crate) fn check_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_exact =
        |operand: &Expr| operand.get_type(schema).is_ok_and(|found| found.is_integer() || found.is_decimal());
    let differs = |operand: &Expr, wanted: &FieldRef| {
        operand.get_type(schema).is_ok_and(|found| convert::differs_from_arrow(&found, wanted.data_type()))
    };
    expr.transform_down(|expr| {
        Ok(Transformed::yes(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right })
                if Checked::Arithmetic(op).definition().is_some() && is_exact(&right) && is_exact(&left) =>
            {
                Checked::Arithmetic(op).call([*left, *right])?
            }
            Expr::Negative(operand) if operand.get_type(schema)?.is_integer() => {
                let zero = lit(ScalarValue::new_zero(&operand.get_type(schema)?)?);
                Checked::Arithmetic(Operator::Minus).call([zero, *operand])?
            }
            Expr::Cast(Cast { expr, field }) if differs(&expr, &field) => cast(*expr, field.data_type(), false)?,
            Expr::TryCast(TryCast { expr, field }) if differs(&expr, &field) => cast(*expr, field.data_type(), true)?,
            Expr::ScalarFunction(ref call) if let Some(part) = durations::extract(call, schema) => part,
            other => return order_intervals(other, schema),
        }))
    })
}

fn order_intervals(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let operands = match &mut expr {
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            call.params.args.iter_mut().collect()
        }
        Expr::WindowFunction(call) if matches!(call.fun.name(), "min" | "max") => call.params.args.iter_mut().collect(),
        other => moments::compared(other),
    };
    let mut is_changed = false;
    for operand in operands {
        is_changed |= moments::by_length(operand, schema)?;
    }
    Ok(Transformed::new_transformed(expr, is_changed))
}

fn cast(operand: Expr, wanted: &DataType, safe: bool) -> Result<Expr> {
    let operand = match operand {
        // To Postgres 2.5 is a decimal, whose half goes away from zero.
        Expr::Literal(ScalarValue::Float64(Some(number)), _) if wanted.is_integer() => lit(number.round()),
        other => other,
    };
    Checked::Cast { safe }.call([operand, lit(ScalarValue::try_from(wanted)?), lit(wanted.to_string())])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Checked {
    /// On two integers of one type, or on two decimals.
    Arithmetic(Operator),
    /// `(value, NULL of the wanted type, that type's name)`. If it is safe, a failure is NULL. Without the name the
    /// optimizer would take two casts for one, since it holds timestamps of different zones equal.
    Cast { safe: bool },
    /// `(interval)`: an equal one that sorts by its length.
    Justified,
}

const NAMES: [(Checked, &str); 7] = [
    (Checked::Arithmetic(Operator::Plus), "checked_add"),
    (Checked::Arithmetic(Operator::Minus), "checked_subtract"),
    (Checked::Arithmetic(Operator::Multiply), "checked_multiply"),
    (Checked::Arithmetic(Operator::Divide), "checked_divide"),
    (Checked::Cast { safe: false }, "number_cast"),
    (Checked::Cast { safe: true }, "number_try_cast"),
    (Checked::Justified, "justified_interval"),
];

static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
static DEFINITIONS: LazyLock<[Arc<ScalarUDF>; NAMES.len()]> =
    LazyLock::new(|| NAMES.map(|(function, _)| Arc::new(ScalarUDF::new_from_impl(function))));

impl Checked {
    pub fn definitions() -> impl Iterator<Item = Arc<ScalarUDF>> {
        DEFINITIONS.iter().cloned()
    }

    fn definition(self) -> Option<&'static Arc<ScalarUDF>> {
        NAMES.iter().position(|(function, _)| *function == self).map(|position| &DEFINITIONS[position])
    }

    pub(super) fn call(self, arguments: impl Into<Vec<Expr>>) -> Result<Expr> {
        let Some(definition) = self.definition() else { return internal_err!("{self:?} is no function") };
        Ok(Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(definition), arguments.into())))
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        NAMES.iter().find(|(function, _)| function == self).map_or("", |(_, name)| name)
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match (self, arguments) {
            (Self::Arithmetic(_), [left, right]) if left.is_integer() && left == right => Ok(left.clone()),
            (Self::Arithmetic(operator), [left, right]) => {
                BinaryTypeCoercer::new(left, operator, right).get_result_type()
            }
            (Self::Cast { .. }, [_, wanted, _]) | (Self::Justified, [wanted]) => Ok(wanted.clone()),
            _ => internal_err!("{} has arguments that it does not take", self.name()),
        }
    }

    /// The plan's schemas were made for what this replaces, and say whether it can be NULL.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let data_type = self.return_type(&types)?;
        let nullable = match self {
            Self::Arithmetic(_) | Self::Justified => call.arg_fields.iter().any(|field| field.is_nullable()),
            Self::Cast { safe } => *safe || call.arg_fields[0].is_nullable(),
        };
        Ok(Arc::new(Field::new(self.name(), data_type, nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let wanted = call.return_type();
        match (*self, &call.args[..]) {
            (Self::Arithmetic(operator), [left, right]) => apply(left, right, |left, right| {
                calculate(left, operator, right)
            })
            .map_err(|cause| match cause.find_root() {
                DataFusionError::ArrowError(arrow, _) if matches!(**arrow, ArrowError::ArithmeticOverflow(_)) => {
                    out_of_range(wanted)
                }
                _ => cause,
            }),
            (Self::Cast { safe }, [values, ..]) => on_arrays(values, |values| convert::cast(values, wanted, safe)),
            (Self::Justified, [intervals]) => on_arrays(intervals, moments::justified),
            _ => internal_err!("{} has arguments that it does not take", self.name()),
        }
    }
}

fn on_arrays(values: &ColumnarValue, map: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ColumnarValue> {
    match values {
        ColumnarValue::Array(values) => map(values).map(ColumnarValue::Array),
        ColumnarValue::Scalar(value) => {
            ScalarValue::try_from_array(&map(&value.to_array()?)?, 0).map(ColumnarValue::Scalar)
        }
    }
}

fn calculate(left: &dyn Datum, operator: Operator, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
    let results = match operator {
        Operator::Plus => add(left, right),
        Operator::Minus => sub(left, right),
        Operator::Multiply => mul(left, right),
        _ => div(left, right),
    }?;
    // Arrow lets a 39th digit through, and then prints only 38.
    if let Some(decimals) = results.as_primitive_opt::<Decimal128Type>() {
        let fits = decimals.validate_decimal_precision(decimals.precision());
        fits.map_err(|cause| ArrowError::ArithmeticOverflow(cause.to_string()))?;
    }
    Ok(results)
}
