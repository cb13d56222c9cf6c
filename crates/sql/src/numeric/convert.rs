//! Casts between kinds of number. Arrow's would make 1234567.8899999998 of the double 1234567.89, and 19 of 19.99.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::compute::{self, CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, DecimalType, Float64Type};
use datafusion::common::Result;
use tailwater_document::{Decimal, Number};
use tailwater_model::{Error, ErrorKind};

use super::{DEFAULT_SCALE, moments, spelling};
use crate::error::carry;

/// From here up, six of a double's digits or more lie within the default scale.
const SMALLEST_ROUNDED_DOUBLE: f64 = 1e-5;

/// Whether [`cast`] is needed for these types.
pub(super) fn differs_from_arrow(found: &DataType, wanted: &DataType) -> bool {
    match (found, wanted) {
        _ if spelling::differs_from_arrow(found, wanted) || moments::differs_from_arrow(found, wanted) => true,
        (_, DataType::Decimal128(..)) => found.is_floating() || found.is_string(),
        (DataType::Decimal128(..), _) => wanted.is_floating() || wanted.is_integer(),
        _ => found.is_floating() && wanted.is_integer(),
    }
}

pub(super) fn cast(values: &ArrayRef, wanted: &DataType, safe: bool) -> Result<ArrayRef> {
    let near: ArrayRef = match (values.data_type(), wanted) {
        (found, _) if spelling::differs_from_arrow(found, wanted) => return spelling::cast(values, wanted, safe),
        (found, _) if moments::differs_from_arrow(found, wanted) => return moments::convert(values, wanted, safe),
        // A double's text is the shortest that reads back as it.
        (_, DataType::Decimal128(precision, scale)) => return decimals(values, *precision, *scale, safe),
        (DataType::Decimal128(_, scale), _) if wanted.is_floating() => {
            let nearest = |unscaled| Decimal::from_scaled(unscaled, *scale).to_f64();
            Arc::new(values.as_primitive::<Decimal128Type>().unary::<_, Float64Type>(nearest))
        }
        (DataType::Decimal128(..), _) => compute::cast(values, &DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0))?,
        (found, _) if found.is_floating() && wanted.is_integer() => {
            let doubles = compute::cast(values, &DataType::Float64)?;
            Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even))
        }
        _ => Arc::clone(values),
    };
    Ok(cast_with_options(&near, wanted, &CastOptions { safe, ..CastOptions::default() })?)
}

/// Reads each value's text, which may have an exponent, and rounds it to the scale.
pub(crate) fn decimals(values: &ArrayRef, precision: u8, scale: i8, safe: bool) -> Result<ArrayRef> {
    read(values, precision, scale, safe, |_, _| true)
}

/// For `NUMERIC` with no scale, which asks for no rounding. Only a double, whose last digits are noise, gets any.
pub(crate) fn unrounded_decimals(values: &ArrayRef, safe: bool, is_double: impl Fn(usize) -> bool) -> Result<ArrayRef> {
    let may_round = |row, decimal: Decimal| is_double(row) && decimal.to_f64().abs() >= SMALLEST_ROUNDED_DOUBLE;
    read(values, DECIMAL128_MAX_PRECISION, DEFAULT_SCALE, safe, may_round)
}

/// A stand-in that rounds the same way, for a number with more digits than a [`Decimal`] holds.
fn shortened(text: &str, scale: i8) -> Option<Decimal> {
    let (kept, dropped) = text.split_at_checked(text.find('.')? + usize::try_from(scale).ok()? + 2)?;
    Decimal::parse(&format!("{kept}1")).filter(|_| dropped.bytes().all(|byte| byte.is_ascii_digit()))
}

fn read(
    values: &ArrayRef,
    precision: u8,
    scale: i8,
    safe: bool,
    may_round: impl Fn(usize, Decimal) -> bool,
) -> Result<ArrayRef> {
    let parse = |row: usize, text: &str| {
        let fits = |unscaled: &i128| Decimal128Type::is_valid_decimal_precision(*unscaled, precision);
        let parsed = (Decimal::parse(text.trim()).or_else(|| shortened(text.trim(), scale)))
            .and_then(|decimal| Some((decimal, decimal.to_scaled(scale).filter(fits)?)));
        let is_whole = |decimal: Decimal, unscaled| {
            decimal.exponent >= -i32::from(scale)
                || Number::Decimal(decimal).compare(Number::Decimal(Decimal::from_scaled(unscaled, scale)))
                    == Some(Ordering::Equal)
        };
        let (message, hint) = match parsed {
            Some((decimal, unscaled)) if is_whole(decimal, unscaled) || may_round(row, decimal) => {
                return Ok(Some(unscaled));
            }
            _ if safe => return Ok(None),
            Some(_) => (
                format!("{text:.80} has more than the {scale} decimal places that NUMERIC keeps"),
                "Give the scale to round to, as in NUMERIC(38, 20)",
            ),
            None => (
                format!("cannot cast '{text:.80}' to NUMERIC({precision}, {scale})"),
                "TRY_CAST gives NULL for a value that does not fit",
            ),
        };
        Err(carry(Error::new(ErrorKind::BadValue, message).with_hint(hint)))
    };
    let texts = compute::cast(values, &DataType::Utf8)?;
    let decimals =
        texts.as_string::<i32>().iter().enumerate().map(|(row, text)| text.map_or(Ok(None), |text| parse(row, text)));
    Ok(Arc::new(decimals.collect::<Result<Decimal128Array>>()?.with_precision_and_scale(precision, scale)?))
}
