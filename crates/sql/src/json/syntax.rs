//! Hooks into DataFusion's planner for the types and operators that it would refuse or misread.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::functions_nested::expr_fn::array_has;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, GetFieldAccess, Operator, TryCast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};

use super::{Function, JSON, KEY};
use crate::error::refuse;
use crate::numeric::{DEFAULT_SCALE, exact_decimal};
use crate::plan::TIME_ZONE;

/// An operator that the parser puts after a cast, since DataFusion has no hook for casts.
pub(crate) const CAST_MARK: &str = "is a cast";
/// The same after a cast to `NUMERIC` with no scale.
pub(crate) const NO_SCALE_MARK: &str = "has no scale";
/// Stands for `= ANY` before a list, which has no hook either.
pub(crate) const ANY_MARK: &str = "= any";

const COMPARISONS: [(BinaryOperator, Operator); 7] = [
    (BinaryOperator::Eq, Operator::Eq),
    (BinaryOperator::NotEq, Operator::NotEq),
    (BinaryOperator::Lt, Operator::Lt),
    (BinaryOperator::LtEq, Operator::LtEq),
    (BinaryOperator::Gt, Operator::Gt),
    (BinaryOperator::GtEq, Operator::GtEq),
    (BinaryOperator::Spaceship, Operator::IsNotDistinctFrom),
];

/// The comparison that prints so.
pub(super) fn comparison_named(name: &str) -> Option<Operator> {
    COMPARISONS.into_iter().map(|(_, operator)| operator).find(|operator| operator.to_string() == name)
}

#[derive(Debug)]
pub(crate) struct Syntax;

impl ExprPlanner for Syntax {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_marked = |expr: &Expr| matches!(expr.get_type(schema), Ok(JSON | KEY));
        let comparison = COMPARISONS.iter().find(|(written, _)| *written == raw.op);
        Ok(PlannerResult::Planned(match (&raw.op, comparison) {
            (BinaryOperator::Custom(name), _) if name == CAST_MARK => labelled(raw.left, schema)?,
            (BinaryOperator::Custom(name), _) if name == NO_SCALE_MARK => unrounded(raw.left, schema)?,
            (BinaryOperator::Custom(name), _) if name == ANY_MARK => match is_marked(&raw.left) {
                true => Function::Undecided.call([raw.left, lit(ANY_MARK), raw.right]),
                false => array_has(raw.right, raw.left),
            },
            (BinaryOperator::Arrow, _) => Function::Get.call([raw.left, raw.right]),
            (BinaryOperator::LongArrow, _) => Function::Unquoted.call([Function::Get.call([raw.left, raw.right])]),
            (_, Some((_, operator))) if is_marked(&raw.left) || is_marked(&raw.right) => {
                Function::Undecided.call([raw.left, lit(operator.to_string()), raw.right])
            }
            _ => return Ok(PlannerResult::Original(raw)),
        }))
    }

    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let step = match (raw.expr.get_type(schema)?, &raw.field_access) {
            (JSON | KEY, GetFieldAccess::NamedStructField { name }) => lit(name.clone()),
            (JSON | KEY, GetFieldAccess::ListIndex { key }) => key.as_ref().clone(),
            (JSON | KEY, GetFieldAccess::ListRange { .. }) => {
                return refuse("a JSON array cannot be sliced", "Expand it with UNNEST(JSON_ARRAY_ELEMENTS(…))");
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(Function::Get.call([raw.expr, step])))
    }
}

fn labelled(cast: Expr, schema: &DFSchema) -> Result<Expr> {
    let label = format!("{}{}", if matches!(cast, Expr::TryCast(_)) { "try " } else { "" }, cast.get_type(schema)?);
    Ok(Function::Labelled.call([cast, lit(label)]))
}

/// A cast to `NUMERIC` with no scale. A literal or a decimal keeps all its places, since their number is known now.
fn unrounded(cast: Expr, schema: &DFSchema) -> Result<Expr> {
    let (Expr::Cast(Cast { expr: operand, .. }) | Expr::TryCast(TryCast { expr: operand, .. })) = &cast else {
        return Ok(cast);
    };
    let written = operand.as_literal().and_then(|value| exact_decimal(&value.to_string()));
    let operand = written.map_or_else(|| operand.as_ref().clone(), lit);
    match operand.get_type(schema)? {
        DataType::Decimal128(_, scale) if scale > DEFAULT_SCALE => Ok(operand),
        found if found == JSON || found.is_string() || found.is_floating() => {
            Ok(Function::Numeric.call([operand, lit(matches!(cast, Expr::TryCast(_)))]))
        }
        _ => labelled(cast, schema),
    }
}

impl TypePlanner for Syntax {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match written {
            ast::DataType::JSON | ast::DataType::JSONB => JSON,
            ast::DataType::Float(ExactNumberInfo::None) => DataType::Float64,
            ast::DataType::CharacterVarying(_) | ast::DataType::Uuid => DataType::Utf8,
            ast::DataType::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(TimeUnit::Microsecond)
            }
            // Nanoseconds would end in the year 2262, and documents hold dates such as 9999-12-31.
            ast::DataType::Timestamp(None, zone) => {
                let zoned = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                DataType::Timestamp(TimeUnit::Microsecond, zoned.then(|| TIME_ZONE.into()))
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
