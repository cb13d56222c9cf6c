//! Casts between JSON and SQL's types.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder, PrimitiveArray, PrimitiveBuilder};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type, TimestampMillisecondType};
use datafusion::common::Result;
use tailwater_document::{Number, Value, parse_json, tag, write_scalar_text};
use tailwater_model::{Error, ErrorKind};

use super::{JSON, cell};
use crate::error::carry;
use crate::numeric::{decimals, unrounded_decimals};

/// The cast of `JSON_VALUE`. A batch of plain numbers or dates does not go through text.
pub(super) fn from_json(array: &ArrayRef, wanted: &DataType, safe: bool) -> Result<ArrayRef> {
    let whole = |value: Value| value.as_number().and_then(Number::to_i64);
    let direct = match wanted {
        DataType::Float64 => numbers::<Float64Type>(array, |value| value.as_f64())?,
        DataType::Timestamp(..) => numbers::<TimestampMillisecondType>(array, |value| value.as_date_millis())?,
        _ if wanted.is_integer() => numbers::<Int64Type>(array, whole)?,
        _ => None,
    };
    let source = match direct {
        Some(numbers) => numbers,
        // Drivers often store a count as a double, so 7.0 is an integer.
        None => cell::to_text::<i32>(array, |value, text| match whole(value).filter(|_| wanted.is_integer()) {
            Some(number) => Ok(write!(text, "{number}").is_ok()),
            None => write_scalar_text(value, text),
        })?,
    };
    match wanted {
        DataType::Decimal128(precision, scale) => decimals(&source, *precision, *scale, safe),
        _ => Ok(cast_with_options(&source, wanted, &CastOptions { safe, ..CastOptions::default() })?),
    }
}

/// `None` if some value is there and `read` does not take it.
fn numbers<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    read: impl Fn(Value<'_>) -> Option<T::Native>,
) -> Result<Option<ArrayRef>> {
    let mut numbers = PrimitiveBuilder::<T>::with_capacity(array.len());
    for value in cell::values(array)? {
        match value.filter(|value| *value != Value::NULL).map(&read) {
            Some(None) => return Ok(None),
            number => numbers.append_option(number.flatten()),
        }
    }
    let numbers: PrimitiveArray<T> = numbers.finish();
    Ok(Some(Arc::new(numbers)))
}

pub(super) fn to_numeric(array: &ArrayRef, safe: bool) -> Result<ArrayRef> {
    if *array.data_type() != JSON {
        return unrounded_decimals(array, safe, |_| array.data_type().is_floating());
    }
    let doubles: Vec<_> =
        cell::values(array)?.map(|value| value.is_some_and(|value| value.tag == tag::DOUBLE)).collect();
    unrounded_decimals(&cell::to_text::<i32>(array, write_scalar_text)?, safe, |row| doubles[row])
}

/// Reads each value's text as Extended JSON.
pub(super) fn to_json(array: &ArrayRef) -> Result<ArrayRef> {
    let (mut cells, mut bson) = (LargeBinaryBuilder::new(), Vec::new());
    for text in cast(array, &DataType::Utf8)?.as_string::<i32>() {
        bson.clear();
        let value = text.map(|text| parse_json(text, &mut bson).map_err(|cause| not_json(text, &cause))).transpose()?;
        cell::append(&mut cells, value);
    }
    Ok(Arc::new(cells.finish()))
}

fn not_json(text: &str, cause: &dyn std::error::Error) -> datafusion::common::DataFusionError {
    let error = Error::new(ErrorKind::BadValue, format!("cannot read '{text:.80}': {cause}"));
    carry(error.with_hint(r#"In JSON, and so in _id, a string has double quotes: '"abc"'"#))
}
