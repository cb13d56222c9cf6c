//! What a query's text says about its numbers, and its plan would no longer know.

use std::cmp::Ordering;

use datafusion::arrow::datatypes::DECIMAL128_MAX_PRECISION;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value, ValueWithSpan,
};
use tailwater_document::{Decimal, Number};

use crate::numeric::{DEFAULT_SCALE, exact_decimal};

/// The type to read a number as, if it has more digits than an integer or a double holds.
pub(super) fn long_number_type(digits: &str) -> Option<DataType> {
    if digits.parse::<u64>().is_ok() {
        return None;
    }
    let as_double = Number::Decimal(Number::Double(digits.parse().ok()?).to_decimal()?);
    if as_double.compare(Number::Decimal(Decimal::parse(digits)?)) == Some(Ordering::Equal) {
        return None;
    }
    let ScalarValue::Decimal128(_, precision, scale) = exact_decimal(digits)? else { return None };
    Some(numeric(precision, scale))
}

pub(super) fn has_no_scale(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Numeric(size) | DataType::Decimal(size) | DataType::Dec(size) if *size == ExactNumberInfo::None)
}

/// In `round(x::NUMERIC, 2)` rounding is asked for, so the cast may drop places too.
pub(super) fn let_cast_round(call: &mut Function) {
    let is_round = call.name.to_string().eq_ignore_ascii_case("round");
    let (true, FunctionArguments::List(list)) = (is_round, &mut call.args) else { return };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Cast { data_type, .. })), places @ ..] = &mut list.args[..]
    else {
        return;
    };
    let are_few = |places: &FunctionArg| match places {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan {
            value: Value::Number(count, _),
            ..
        }))) => count.parse().is_ok_and(|count: i8| count <= DEFAULT_SCALE),
        _ => false,
    };
    if has_no_scale(data_type) && places.iter().all(are_few) {
        *data_type = numeric(DECIMAL128_MAX_PRECISION, DEFAULT_SCALE);
    }
}

fn numeric(precision: u8, scale: i8) -> DataType {
    DataType::Numeric(ExactNumberInfo::PrecisionAndScale(precision.into(), scale.into()))
}
