//! Arrow columns as typed values.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, DurationMicrosecondType, Field, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::temporal_conversions::time64us_to_time;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, NaiveDate};
use tailwater_model::{Error, ErrorKind, Result};

use crate::types::is_uuid;
use crate::{Interval, Value, is_json, is_numeric_text, special_time};

type Column = Result<Vec<Value>, ArrowError>;

/// A batch's rows as exact values, in the order of the columns. A type that SQL cannot store, such as a struct, is text.
pub fn values(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
    let mut rows: Vec<_> = (0..batch.num_rows()).map(|_| Vec::with_capacity(batch.num_columns())).collect();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let values = column(field, array).map_err(|cause| {
            Error::new(ErrorKind::BadValue, format!("cannot convert column {:?}: {cause}", field.name()))
                .with_hint("Cast it to TEXT, or read the Arrow batches")
        })?;
        rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

fn column(field: &Field, array: &ArrayRef) -> Column {
    match array.data_type() {
        DataType::Boolean => Ok(array.as_boolean().iter().map(Value::from).collect()),
        DataType::Binary => Ok(array.as_binary::<i32>().iter().map(Value::from).collect()),
        DataType::Date32 | DataType::Date64 => {
            primitives::<Date32Type>(array, |days| NaiveDate::from_epoch_days(days).map(Value::Date))
        }
        DataType::Time64(_) => {
            primitives::<Time64MicrosecondType>(array, |micros| time64us_to_time(micros).map(Value::Time))
        }
        DataType::Timestamp(_, zone) => primitives::<TimestampMicrosecondType>(array, |micros| {
            let time = DateTime::from_timestamp_micros(micros)?;
            Some(if zone.is_some() { Value::TimestampTz(time) } else { Value::Timestamp(time.naive_utc()) })
        }),
        DataType::Interval(_) => primitives::<IntervalMonthDayNanoType>(array, |interval| {
            let IntervalMonthDayNano { months, days, nanoseconds } = interval;
            Some(Interval { months, days, microseconds: nanoseconds / 1000 }.into())
        }),
        DataType::Duration(_) => primitives::<DurationMicrosecondType>(array, |microseconds| {
            Some(Interval { microseconds, ..Interval::default() }.into())
        }),
        DataType::List(_) => {
            let list = |items: Option<ArrayRef>| match items {
                Some(items) => column(field, &items).map(Value::Array),
                None => Ok(Value::Null),
            };
            array.as_list::<i32>().iter().map(list).collect()
        }
        integer if integer.is_integer() => primitives::<Int64Type>(array, |value| Some(value.into())),
        float if float.is_floating() => primitives::<Float64Type>(array, |value| Some(value.into())),
        decimal if decimal.is_numeric() || is_numeric_text(field) => texts(array, Value::Numeric),
        _ if is_uuid(field) => texts(array, |text| text.parse().map_or(Value::Text(text), Value::Uuid)),
        _ if is_json(field) => texts(array, Value::Json),
        _ => texts(array, Value::Text),
    }
}

fn primitives<T: ArrowPrimitiveType>(array: &ArrayRef, convert: impl Fn(T::Native) -> Option<Value>) -> Column {
    let array = match array.as_primitive_opt::<T>() {
        Some(_) => array.clone(),
        None => cast_with_options(array, &T::DATA_TYPE, &CastOptions { safe: false, ..CastOptions::default() })?,
    };
    let values = array.as_primitive::<T>().iter().enumerate().map(|(index, value)| match value {
        Some(value) => convert(value).or_else(|| special_time(&array, index).map(Value::from)),
        None => Some(Value::Null),
    });
    values.collect::<Option<_>>().ok_or_else(|| ArrowError::CastError("a value is out of chrono's range".to_owned()))
}

fn texts(array: &ArrayRef, wrap: impl Fn(String) -> Value) -> Column {
    let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, array.logical_nulls());
    let value = |index| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
        true => Ok(Value::Null),
        false => formatter.value(index).try_to_string().map(&wrap),
    };
    (0..array.len()).map(value).collect()
}
