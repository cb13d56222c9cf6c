//! Numbers as Postgres treats them, where DataFusion would wrap around, cut off or go through a double.

mod checked;
mod convert;
mod durations;
mod moments;
mod operands;
mod spelling;
mod summary;

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::{DataFusionError, ScalarValue};
use tailwater_document::Decimal;
use tailwater_model::{Error, ErrorKind};
pub(crate) use tailwater_row::DEFAULT_SCALE;

pub(crate) use self::checked::{Checked, check_expression, check_plan};
pub(crate) use self::convert::{decimals, unrounded_decimals};
pub(crate) use self::moments::{align, by_length, compared};
pub(crate) use self::operands::Operands;
pub(crate) use self::summary::widened;
use crate::error::carry;

/// The number in this text with all its digits, if a decimal can hold them.
pub fn exact_decimal(text: &str) -> Option<ScalarValue> {
    let decimal = Decimal::parse(text.trim())?;
    let scale = i8::try_from(decimal.exponent.min(0).unsigned_abs()).ok()?;
    let unscaled = decimal.to_scaled(scale)?;
    let precision = (unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale as u8);
    (precision <= DECIMAL128_MAX_PRECISION).then_some(ScalarValue::Decimal128(Some(unscaled), precision, scale))
}

fn out_of_range(data_type: &DataType) -> DataFusionError {
    let (name, hint) = match data_type {
        DataType::Int16 => ("smallint", "Cast to BIGINT first"),
        DataType::Int32 => ("integer", "Cast to BIGINT first"),
        DataType::Decimal128(..) => ("numeric", "Cast to a NUMERIC with fewer places, or to DOUBLE PRECISION, first"),
        DataType::Timestamp(..) => ("timestamp", "Keep it a DATE"),
        DataType::Duration(_) | DataType::Interval(_) => ("interval", "Add up seconds, from EXTRACT(EPOCH FROM …)"),
        _ => ("bigint", "Cast to NUMERIC(38, 0) first"),
    };
    carry(Error::new(ErrorKind::BadValue, format!("{name} out of range")).with_hint(hint))
}
