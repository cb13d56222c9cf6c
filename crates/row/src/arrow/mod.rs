//! The Arrow type of each column type, and the way back.

mod builders;
mod decode;
mod encode;
mod spell;

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use tailwater_document::Value;
use tailwater_model::{Column, ColumnType, Error, ErrorKind, Result};

pub use self::decode::{Form, RowDecoder};
pub use self::encode::RowEncoder;
pub use self::spell::{from_text, to_text};

/// In the metadata of a result's field of text or lists of it, names the type that the text is of: `numeric` or `uuid`.
pub const TYPE_KEY: &str = "tailwater.type";
pub const TIME_ZONE: &str = "+00:00";
/// The decimal places that `NUMERIC` with no scale is computed with.
pub const DEFAULT_SCALE: i8 = 10;
/// Starts a JSON cell of Arrow's whose bytes sort as its value does: this, the key, a zero, the plain cell, and that
/// cell's length. No BSON type has this byte.
pub const SORTABLE_JSON: u8 = 0xfe;

/// The value in a JSON cell of Arrow's, which is a BSON type byte and then the payload.
#[inline]
pub fn json_value(cell: &[u8]) -> Value<'_> {
    match cell {
        [SORTABLE_JSON, rest @ ..] => plain_part(rest).map_or(Value::NULL, json_value),
        [tag, bytes @ ..] => Value { tag: *tag, bytes },
        [] => Value::NULL,
    }
}

fn plain_part(sortable: &[u8]) -> Option<&[u8]> {
    let (rest, length) = sortable.split_last_chunk()?;
    rest.get(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..)
}

pub fn data_type(column_type: &ColumnType) -> DataType {
    match column_type {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::SmallInt => DataType::Int16,
        ColumnType::Integer => DataType::Int32,
        ColumnType::BigInt => DataType::Int64,
        ColumnType::Real => DataType::Float32,
        ColumnType::Double => DataType::Float64,
        ColumnType::Numeric(declared) => {
            let (precision, scale) = decimal(*declared);
            DataType::Decimal128(precision, scale)
        }
        ColumnType::Text | ColumnType::Uuid => DataType::Utf8,
        ColumnType::Bytea => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())),
        ColumnType::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        ColumnType::Json => DataType::LargeBinary,
        ColumnType::Array(element) => DataType::new_list(data_type(element), true),
    }
}

/// Whether Arrow's decimal for a `NUMERIC` has room for all its digits.
pub fn fits_arrow(declared: Option<(u16, i16)>) -> bool {
    declared.is_some_and(|(precision, scale)| digits(precision, scale) <= DECIMAL128_MAX_PRECISION.into())
}

fn digits(precision: u16, scale: i16) -> i32 {
    (i32::from(precision) - i32::from(scale)).max(0) + i32::from(scale.max(0))
}

fn decimal(declared: Option<(u16, i16)>) -> (u8, i8) {
    /// Leaves 18 digits before the point.
    const MOST_PLACES_OF_WIDE: i16 = 20;
    match declared {
        Some((precision, scale)) if fits_arrow(declared) => (digits(precision, scale) as u8, scale.max(0) as i8),
        Some((_, scale)) => (DECIMAL128_MAX_PRECISION, scale.clamp(0, MOST_PLACES_OF_WIDE) as i8),
        None => (DECIMAL128_MAX_PRECISION, DEFAULT_SCALE),
    }
}

/// Always nullable, since a delete has NULL even in a `NOT NULL` column.
pub fn field(column: &Column) -> Field {
    Field::new(&column.name, data_type(&column.column_type), true)
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

/// The column type that holds what a query gives.
pub fn column_type(data_type: &DataType) -> Result<ColumnType> {
    Ok(match data_type {
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::UInt8 => ColumnType::SmallInt,
        DataType::Int32 | DataType::UInt16 => ColumnType::Integer,
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => ColumnType::BigInt,
        DataType::Float16 | DataType::Float32 => ColumnType::Real,
        DataType::Float64 => ColumnType::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => ColumnType::Numeric(Some(((*precision).into(), (*scale).into()))),
        DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => ColumnType::Text,
        DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_) => ColumnType::Bytea,
        DataType::LargeBinary => ColumnType::Json,
        DataType::Date32 | DataType::Date64 => ColumnType::Date,
        DataType::Time32(_) | DataType::Time64(_) => ColumnType::Time,
        DataType::Timestamp(_, None) => ColumnType::Timestamp,
        DataType::Timestamp(_, Some(_)) => ColumnType::TimestampTz,
        DataType::Interval(_) | DataType::Duration(_) => ColumnType::Interval,
        DataType::Dictionary(_, values) => column_type(values)?,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            ColumnType::Array(Box::new(column_type(item.data_type())?))
        }
        other => {
            let error = Error::new(ErrorKind::Unsupported, format!("a column cannot have the type {other}"));
            return Err(error.with_hint("Cast it, or select its parts one by one"));
        }
    })
}
