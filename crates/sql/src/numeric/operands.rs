//! Gives an operator's operands the types that they have in Postgres, before DataFusion chooses the result's.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::exact_decimal;

/// A product has the places of both factors, so more would leave too few digits before the point.
const MAX_LITERAL_SCALE: i8 = 18;

#[derive(Debug)]
pub(crate) struct Operands;

impl ExprPlanner for Operands {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus, Spaceship};
        let is_arithmetic = matches!(raw.op, Plus | Minus | Multiply | Divide | Modulo);
        if !is_arithmetic && !matches!(raw.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship) {
            return Ok(PlannerResult::Original(raw));
        }
        let typed = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
        let types = [typed(&raw.left), typed(&raw.right)];
        match (&types, &mut raw.left, &mut raw.right) {
            ([DataType::Decimal128(..), other], decimal, double)
            | ([other, DataType::Decimal128(..)], double, decimal)
                if other.is_floating() =>
            {
                // A quotient of decimals has only four more places than its dividend, so it is better off a double.
                match written_decimal(double).filter(|_| raw.op != Divide) {
                    Some(exact) => *double = lit(exact),
                    None => *decimal = cast(std::mem::take(decimal), DataType::Float64),
                }
            }
            ([left_type, right_type], left, right) if is_arithmetic => {
                // Such as rank(), whose differences may be negative.
                for (operand, found) in [(left, left_type), (right, right_type)] {
                    if *found == DataType::UInt64 && operand.as_literal().is_none() {
                        *operand = cast(std::mem::take(operand), DataType::Int64);
                    }
                }
            }
            _ => {}
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// The digits that a literal such as `1.1` was written with.
fn written_decimal(operand: &Expr) -> Option<ScalarValue> {
    let ScalarValue::Float64(Some(double)) = operand.as_literal()? else { return None };
    exact_decimal(&double.to_string())
        .filter(|exact| matches!(exact, ScalarValue::Decimal128(_, _, ..=MAX_LITERAL_SCALE)))
}
