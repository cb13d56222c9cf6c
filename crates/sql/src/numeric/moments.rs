//! Dates, timestamps and intervals as Postgres treats them.
//!
//! DataFusion brings mixed operands to nanoseconds, which end in the year 2262, and orders intervals by their months
//! first, so that a day would be longer than 25 hours.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast};
use tailwater_row::TIME_ZONE;

use super::{Checked, out_of_range};

const MICROS_PER_DAY: i64 = 86_400_000_000;
const DAYS_PER_MONTH: i128 = 30;

/// The operands of an expression that only compares them.
pub(crate) fn compared(expr: &mut Expr) -> Vec<&mut Expr> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(binary) => match binary.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                vec![&mut binary.left, &mut binary.right]
            }
            _ => Vec::new(),
        },
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
        _ => Vec::new(),
    }
}

/// Before types are settled: `now()` is in microseconds, and what is compared with a timestamp or an array is read as one.
pub(crate) fn align(mut expr: Expr, schema: &DFSchema) -> Expr {
    if matches!(&expr, Expr::ScalarFunction(call) if call.name() == "now") {
        return cast(expr, DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())));
    }
    let operands = compared(&mut expr);
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect();
    let leads = |found: &&DataType| matches!(found, DataType::Timestamp(TimeUnit::Microsecond, _) | DataType::List(_));
    if let Some(wanted) = types.iter().find(leads) {
        for (operand, found) in operands.into_iter().zip(&types) {
            if matches!(found, DataType::Utf8 | DataType::Utf8View | DataType::Date32) {
                *operand = cast(std::mem::take(operand), wanted.clone());
            }
        }
    }
    expr
}

/// If the operand is an interval, an equal one that sorts by its length.
pub(crate) fn by_length(operand: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let is_interval = matches!(operand.get_type(schema), Ok(DataType::Interval(IntervalUnit::MonthDayNano)));
    if is_interval {
        *operand = Checked::Justified.call([std::mem::take(operand)])?;
    }
    Ok(is_interval)
}

/// Carries hours over into days and days into months, and gives all parts one sign.
pub(super) fn justified(intervals: &ArrayRef) -> Result<ArrayRef> {
    let day = i128::from(MICROS_PER_DAY) * 1000;
    let justify = |IntervalMonthDayNano { months, days, nanoseconds }| {
        let length = (i128::from(months) * DAYS_PER_MONTH + i128::from(days)) * day + i128::from(nanoseconds);
        let months = (length / day / DAYS_PER_MONTH).try_into().map_err(|_| out_of_range(intervals.data_type()))?;
        Result::<_>::Ok(IntervalMonthDayNano::new(
            months,
            (length / day % DAYS_PER_MONTH) as i32,
            (length % day) as i64,
        ))
    };
    Ok(Arc::new(
        intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary::<_, IntervalMonthDayNanoType, _>(justify)?,
    ))
}

/// Arrow's casts between these fail on the infinities, and on a difference of more than 292 years.
pub(super) fn differs_from_arrow(found: &DataType, wanted: &DataType) -> bool {
    let is_moment = |data_type: &DataType| match data_type {
        DataType::Timestamp(TimeUnit::Microsecond, zone) => matches!(zone.as_deref(), None | Some(TIME_ZONE | "UTC")),
        other => *other == DataType::Date32,
    };
    match (found, wanted) {
        (DataType::Duration(TimeUnit::Microsecond), DataType::Interval(IntervalUnit::MonthDayNano)) => true,
        _ => found != wanted && is_moment(found) && is_moment(wanted),
    }
}

pub(super) fn convert(values: &ArrayRef, wanted: &DataType, safe: bool) -> Result<ArrayRef> {
    if let Some(differences) = values.as_primitive_opt::<DurationMicrosecondType>() {
        let split = |micros: i64| {
            IntervalMonthDayNano::new(0, (micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY * 1000)
        };
        return Ok(Arc::new(differences.unary::<_, IntervalMonthDayNanoType>(split)));
    }
    let micros = match values.as_primitive_opt::<Date32Type>() {
        Some(dates) => dates.unary_opt::<_, TimestampMicrosecondType>(|days| match days {
            i32::MIN => Some(i64::MIN),
            i32::MAX => Some(i64::MAX),
            _ => i64::from(days).checked_mul(MICROS_PER_DAY),
        }),
        None => values.as_primitive::<TimestampMicrosecondType>().clone(),
    };
    if !safe && micros.null_count() > values.null_count() {
        return Err(out_of_range(wanted));
    }
    Ok(match wanted {
        DataType::Date32 => Arc::new(micros.unary::<_, Date32Type>(|micros| match micros {
            i64::MIN => i32::MIN,
            i64::MAX => i32::MAX,
            _ => micros.div_euclid(MICROS_PER_DAY) as i32,
        })),
        _ => Arc::new(micros.with_data_type(wanted.clone())),
    })
}
