//! Casts between JSON and SQL's types.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, LargeBinaryBuilder, PrimitiveArray, PrimitiveBuilder,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, DecimalType, Float64Type, Int64Type};
use datafusion::common::Result;
use tailwater_document::{Decimal, Number, Value, parse_json, write_scalar_text};
use tailwater_model::{Error, ErrorKind};

use super::cell;
use crate::error::carry;

/// The cast of `JSON_VALUE`. A batch of plain numbers does not go through text.
pub(super) fn from_json(array: &ArrayRef, wanted: &DataType, safe: bool) -> Result<ArrayRef> {
    let whole = |value: Value| value.as_number().and_then(Number::to_i64);
    let direct = match wanted {
        DataType::Float64 => numbers::<Float64Type>(array, |value| value.as_f64())?,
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

/// Arrow's own cast does not read exponents, which doubles and BSON's decimals print with.
fn decimals(texts: &ArrayRef, precision: u8, scale: i8, safe: bool) -> Result<ArrayRef> {
    let parse = |text: &str| {
        let unscaled = Decimal::parse(text.trim()).and_then(|decimal| decimal.to_scaled(scale));
        match unscaled.filter(|unscaled| Decimal128Type::is_valid_decimal_precision(*unscaled, precision)) {
            None if !safe => Err(bad_value(format!("cannot cast '{text:.80}' to NUMERIC({precision}, {scale})"))),
            unscaled => Ok(unscaled),
        }
    };
    let decimals = texts.as_string::<i32>().iter().map(|text| text.map_or(Ok(None), parse));
    Ok(Arc::new(decimals.collect::<Result<Decimal128Array>>()?.with_precision_and_scale(precision, scale)?))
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

fn bad_value(message: String) -> datafusion::common::DataFusionError {
    carry(Error::new(ErrorKind::BadValue, message).with_hint("TRY_CAST gives NULL for a value that does not fit"))
}
