//! Values as Postgres sends them, and the types that they are stored as.

use tailwater_model::{Column, ColumnType, Error, ErrorKind, Identifier, Result};
use tailwater_row::RowWriter;

use super::errors::malformed;

pub(super) const TEXT: u32 = 25;
pub(super) const VARCHAR: u32 = 1043;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Datum<'a> {
    Null,
    /// A large value that an update left alone, and that the WAL therefore lacks.
    Unchanged,
    Text(&'a [u8]),
}

impl Datum<'_> {
    pub fn to_text(self) -> Result<String> {
        match self {
            Self::Text(text) => String::from_utf8(text.to_vec()).map_err(|_| malformed("text")),
            _ => Err(malformed("value")),
        }
    }

    #[inline]
    pub fn write(self, column: &Column, row: &mut RowWriter) -> Result<()> {
        let in_column = |error: Error| error.context(format!("column {}", Identifier(&column.name)));
        match self {
            Self::Text(text) => {
                let text = str::from_utf8(text).map_err(|_| in_column(malformed("UTF-8")))?;
                row.parse(&column.column_type, text).map_err(in_column)?;
            }
            Self::Null if column.not_null => {
                return Err(in_column(Error::new(ErrorKind::BadValue, "it is NOT NULL, and the source has a NULL")));
            }
            Self::Null => row.null(),
            Self::Unchanged => row.unchanged(),
        }
        Ok(())
    }
}

/// The values of a `DataRow`. They end early if it is malformed.
pub(super) fn data_row(body: &[u8]) -> impl Iterator<Item = Datum<'_>> {
    let mut rest = body.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, tail) = rest.split_first_chunk()?;
        let Ok(length) = usize::try_from(i32::from_be_bytes(*length)) else {
            rest = tail;
            return Some(Datum::Null);
        };
        let (text, tail) = tail.split_at_checked(length)?;
        rest = tail;
        Some(Datum::Text(text))
    })
}

/// Makes `row` a `DataRow` that has these columns.
pub(super) fn write_row(body: &[u8], columns: &[Column], row: &mut RowWriter) -> Result<()> {
    row.clear();
    let mut values = data_row(body);
    columns.iter().try_for_each(|column| values.next().ok_or_else(|| malformed("row"))?.write(column, row))
}

/// The type that a built-in type, which is no domain and no array, is stored as.
pub(super) fn scalar_type(oid: u32, modifier: i32) -> ColumnType {
    match oid {
        16 => ColumnType::Boolean,
        17 => ColumnType::Bytea,
        20 => ColumnType::BigInt,
        21 => ColumnType::SmallInt,
        23 => ColumnType::Integer,
        114 | 3802 => ColumnType::Json,
        700 => ColumnType::Real,
        701 => ColumnType::Double,
        1082 => ColumnType::Date,
        1083 => ColumnType::Time,
        1114 => ColumnType::Timestamp,
        1184 => ColumnType::TimestampTz,
        1186 => ColumnType::Interval,
        // Less four, the modifier is the precision above a scale of eleven bits with a sign.
        1700 => ColumnType::Numeric(
            (modifier >= 4)
                .then(|| (((modifier - 4) >> 16) as u16, ((((modifier - 4) & 0x7ff) ^ 0x400) - 0x400) as i16)),
        ),
        2950 => ColumnType::Uuid,
        _ => ColumnType::Text,
    }
}

/// Whether a column of type `declared` keeps the values of `source` exactly. A number with more digits than a
/// declared `NUMERIC` has is refused when it arrives.
pub(super) fn holds(declared: &ColumnType, source: &ColumnType) -> bool {
    use ColumnType::{Array, BigInt, Double, Integer, Numeric, Real, SmallInt, Text};
    match (declared, source) {
        (Text, _)
        | (Integer, SmallInt)
        | (BigInt, SmallInt | Integer)
        | (Double, SmallInt | Integer | Real)
        | (Numeric(_), SmallInt | Integer | BigInt | Numeric(_)) => true,
        (Array(declared), Array(source)) => holds(declared, source),
        _ => declared == source,
    }
}
