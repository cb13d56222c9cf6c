//! `EXTRACT` from the difference of two timestamps. DataFusion counts each part in 32 bits from the start, so its epoch
//! has no fraction past two seconds and is NULL past 68 years, and its hours go past 23.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

/// What to compute in place of the call, if it is such an `EXTRACT`.
pub(super) fn extract(call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    let ("date_part", [part, span]) = (call.name(), &call.args[..]) else { return None };
    let DataType::Duration(unit) = span.get_type(schema).ok()? else { return None };
    let per_second: i64 = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let units = cast(span.clone(), DataType::Int64);
    let name = part.as_literal()?.try_as_str()??.trim_matches(['\'', '"']).to_ascii_lowercase();
    let period_seconds = match name.trim_end_matches('s') {
        "epoch" => return Some(cast(units, DataType::Float64) / lit(per_second as f64)),
        "hour" => 86_400,
        "minute" => 3_600,
        "second" => 60,
        _ => return None,
    };
    let rest = cast(units % lit(period_seconds * per_second), DataType::Duration(unit));
    Some(call.func.call(vec![part.clone(), rest]))
}
