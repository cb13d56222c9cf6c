//! A request's parameters as the planner's values.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_proto::v1::parameter::Value;
use tailwater_proto::v1::{Interval, Parameter};
use tailwater_sql::exact_decimal;

/// Values take far more room than they did in the message.
const MAX_VALUES: usize = 1_000_000;
const DAY_MICROS: i64 = 86_400_000_000;

pub fn decode_all(parameters: Vec<Parameter>) -> Result<Vec<ScalarValue>> {
    let count = |parameter: &Parameter| match &parameter.value {
        Some(Value::ArrayValue(array)) => array.items.len().max(1),
        _ => 1,
    };
    if parameters.iter().map(count).sum::<usize>() > MAX_VALUES {
        let message = format!("a statement is limited to {MAX_VALUES} parameters and array items");
        return Err(Error::new(ErrorKind::LimitExceeded, message).with_hint("Split it into smaller statements"));
    }
    let numbered = parameters.into_iter().zip(1..);
    numbered.map(|(value, n)| decode(value).map_err(|cause| cause.context(format_args!("cannot read ${n}")))).collect()
}

fn bad_value(cause: impl ToString) -> Error {
    Error::new(ErrorKind::BadValue, cause.to_string())
}

fn decode(parameter: Parameter) -> Result<ScalarValue> {
    let Some(value) = parameter.value else { return Ok(ScalarValue::Null) };
    Ok(match value {
        Value::BoolValue(value) => value.into(),
        Value::IntValue(value) => value.into(),
        Value::DoubleValue(value) => value.into(),
        Value::NumericValue(digits) => match exact_decimal(&digits) {
            Some(decimal) => decimal,
            // Too long for a decimal, or not finite. A NUMERIC column stores such text exactly.
            None if digits.parse::<f64>().is_ok() => digits.into(),
            None => return Err(bad_value("it is not a number")),
        },
        Value::TextValue(text) => text.into(),
        Value::BytesValue(bytes) => ScalarValue::Binary(Some(bytes.into())),
        Value::DateValue(days) => ScalarValue::Date32(Some(days)),
        Value::TimeValue(micros @ 0..=DAY_MICROS) => ScalarValue::Time64Microsecond(Some(micros)),
        Value::TimeValue(_) => return Err(bad_value("it is not a time of day")),
        Value::TimestampValue(micros) => ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())),
        Value::LocalTimestampValue(micros) => ScalarValue::TimestampMicrosecond(Some(micros), None),
        Value::IntervalValue(Interval { months, days, microseconds }) => {
            let too_long = || bad_value("an interval's time is limited to 292 years").with_hint("Give it in days");
            ScalarValue::new_interval_mdn(months, days, microseconds.checked_mul(1000).ok_or_else(too_long)?)
        }
        Value::ArrayValue(array) => list(array.items)?,
    })
}

fn list(items: Vec<Parameter>) -> Result<ScalarValue> {
    if items.iter().any(|item| matches!(item.value, Some(Value::ArrayValue(_)))) {
        return Err(bad_value("an array cannot hold arrays").with_hint("Send it as JSON text"));
    }
    let has_text = items.iter().any(|item| matches!(item.value, Some(Value::TextValue(_))));
    let mut items = items.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
    // Where one numeric has had to become text, the other numbers follow it.
    if !has_text && items.iter().any(|item| matches!(item, ScalarValue::Utf8(_))) {
        for number in items.iter_mut().filter(|item| item.data_type().is_numeric()) {
            *number = number.cast_to(&DataType::Utf8).map_err(bad_value)?;
        }
    }
    let item_type = items.iter().map(ScalarValue::data_type).try_fold(DataType::Null, common_type)?;
    for item in items.iter_mut().filter(|item| item.data_type() != item_type) {
        *item = item.cast_to(&item_type).map_err(|_| bad_value("the array's numbers do not fit in one type"))?;
    }
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(&items, &item_type)))
}

fn common_type(one: DataType, other: DataType) -> Result<DataType> {
    let scale = |number: &DataType| if let DataType::Decimal128(_, scale) = number { *scale } else { 0 };
    match (one, other) {
        (DataType::Null, only) | (only, DataType::Null) => Ok(only),
        (one, other) if one == other => Ok(one),
        (one, other) if !one.is_numeric() || !other.is_numeric() => {
            Err(bad_value("an array's items must all be of one type").with_hint("Send it as JSON text"))
        }
        (DataType::Float64, _) | (_, DataType::Float64) => Ok(DataType::Float64),
        (one, other) => Ok(DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale(&one).max(scale(&other)))),
    }
}
