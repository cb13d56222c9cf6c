//! Arrow columns as Postgres rows, in text or binary, written straight into the output buffer.
//!
//! arrow-pg's encoder is not used: it stops at 28 digits, and gives NULL for a far date and zero for a NULL interval.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::{BufMut, BytesMut};
use pgwire::api::Type;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_row::{write_bytea, write_date, write_element, write_time, write_timestamp};

use super::frontend::Formats;
use super::types::{ResultColumn, arrow_type, item_type};
use super::{numeric, temporal};

/// Writes the value at an index, which is not NULL.
type WriteValue = Box<dyn Fn(usize, &mut BytesMut) -> Result<()> + Send + Sync>;

pub struct RowEncoder(Vec<Column>);

struct Column {
    nulls: Option<NullBuffer>,
    write: WriteValue,
}

impl RowEncoder {
    pub fn new(batch: &RecordBatch, columns: &[ResultColumn], formats: &Formats) -> Result<Self> {
        if batch.num_columns() != columns.len() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the columns have changed since the statement was prepared",
            )
            .with_hint("Prepare it again"));
        }
        let encoders = batch.columns().iter().zip(columns).enumerate().map(|(index, (array, column))| {
            Column::new(array, &column.postgres_type, formats.is_binary(index))
                .map_err(|cause| Error::new(ErrorKind::BadValue, format!("cannot send {}: {cause}", column.name)))
        });
        encoders.collect::<Result<_>>().map(Self)
    }

    /// Appends one DataRow message, or nothing if it fails.
    pub fn write(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        let start = out.len();
        out.put_u8(b'D');
        with_length(out, 4, |out| {
            out.put_i16(self.0.len() as i16);
            self.0.iter().try_for_each(|column| column.write_with_length(row, out))
        })
        .inspect_err(|_| out.truncate(start))
    }
}

/// A message's length counts its own four bytes, and a value's does not.
fn with_length(out: &mut BytesMut, own_bytes: usize, write: impl FnOnce(&mut BytesMut) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.put_i32(0);
    write(out)?;
    let length = i32::try_from(out.len() - start - 4 + own_bytes)
        .map_err(|_| Error::new(ErrorKind::LimitExceeded, "a row on the Postgres wire is limited to 2 GiB"))?;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

impl Column {
    fn new(array: &ArrayRef, postgres_type: &Type, binary: bool) -> Result<Self, ArrowError> {
        let write = match item_type(postgres_type) {
            Some(item_type) => list_writer(array, item_type, binary)?,
            None => scalar_writer(array, postgres_type, binary)?,
        };
        Ok(Self { nulls: array.logical_nulls(), write })
    }

    fn is_null(&self, index: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
    }

    fn write_with_length(&self, index: usize, out: &mut BytesMut) -> Result<()> {
        if self.is_null(index) {
            out.put_i32(-1);
            return Ok(());
        }
        with_length(out, 0, |out| (self.write)(index, out))
    }
}

pub fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn scalar_writer(array: &ArrayRef, postgres_type: &Type, binary: bool) -> Result<WriteValue, ArrowError> {
    let held_as = match (arrow_type(postgres_type), array.data_type()) {
        // The zone stays, or the cast would shift the instant.
        (Some(DataType::Timestamp(..)), DataType::Timestamp(_, zone)) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        (Some(DataType::Decimal128(..)) | None, _) => DataType::Utf8,
        (Some(other), _) => other,
    };
    let array = if array.data_type().is_nested() { displayed(array)? } else { strict_cast(array, &held_as)? };

    macro_rules! writer {
        ($values:expr, |$value:ident, $out:ident| $binary:expr, $text:expr) => {{
            let values = $values.clone();
            Box::new(move |index, $out: &mut BytesMut| {
                let $value = values.value(index);
                if binary {
                    $binary
                } else {
                    $text
                }
                Ok(())
            })
        }};
    }
    macro_rules! number {
        ($arrow:ty, $write_text:ident) => {
            writer!(
                array.as_primitive::<$arrow>(),
                |value, out| out.put_slice(&value.to_be_bytes()),
                $write_text(value, out)
            )
        };
    }
    let zoned = *postgres_type == Type::TIMESTAMPTZ;
    Ok(match array.data_type() {
        DataType::Boolean => {
            writer!(array.as_boolean(), |value, out| out.put_u8(value.into()), out.put_u8(b"ft"[usize::from(value)]))
        }
        DataType::Int16 => number!(Int16Type, write_integer),
        DataType::Int32 => number!(Int32Type, write_integer),
        DataType::Int64 => number!(Int64Type, write_integer),
        DataType::Float32 => number!(Float32Type, write_float),
        DataType::Float64 => number!(Float64Type, write_float),
        DataType::Binary => writer!(
            array.as_binary::<i32>(),
            |value, out| out.put_slice(value),
            printed(out, |text| write_bytea(value, text))
        ),
        DataType::Date32 => writer!(
            array.as_primitive::<Date32Type>(),
            |days, out| out.put_i32(temporal::binary_date(days)?),
            printed(out, |text| write_date(days, text))
        ),
        DataType::Time64(_) => writer!(
            array.as_primitive::<Time64MicrosecondType>(),
            |micros, out| out.put_i64(micros),
            printed(out, |text| write_time(micros.unsigned_abs(), text))
        ),
        DataType::Timestamp(..) => writer!(
            array.as_primitive::<TimestampMicrosecondType>(),
            |micros, out| out.put_i64(temporal::binary_timestamp(micros)?),
            printed(out, |text| write_timestamp(micros, zoned, text))
        ),
        DataType::Interval(_) => writer!(
            array.as_primitive::<IntervalMonthDayNanoType>(),
            |interval, out| temporal::write_binary_interval(interval, out),
            printed(out, |text| temporal::write_interval(interval, text))
        ),
        _ if *postgres_type == Type::NUMERIC => writer!(
            array.as_string::<i32>(),
            |digits, out| numeric::write_binary(digits, out)?,
            out.put_slice(digits.as_bytes())
        ),
        _ if *postgres_type == Type::UUID => writer!(
            array.as_string::<i32>(),
            |uuid, out| out.put_slice(parse_uuid(uuid)?.as_bytes()),
            out.put_slice(uuid.as_bytes())
        ),
        _ => {
            let values = array.as_string::<i32>().clone();
            Box::new(move |index, out| {
                out.put_slice(values.value(index).as_bytes());
                Ok(())
            })
        }
    })
}

/// A list of lists as Postgres writes it, and what Postgres has no type for as Arrow does.
fn displayed(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if let Ok(texts) = tailwater_row::to_text(array) {
        return Ok(texts);
    }
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?;
    let texts = (0..array.len()).map(|index| formatter.value(index).try_to_string());
    Ok(Arc::new(StringArray::from(texts.collect::<Result<Vec<_>, _>>()?)))
}

fn write_integer(value: impl itoa::Integer, out: &mut BytesMut) {
    out.put_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_float(value: impl tailwater_row::Float, out: &mut BytesMut) {
    printed(out, |text| tailwater_row::write_float(value, text));
}

fn parse_uuid(text: &str) -> Result<uuid::Uuid> {
    text.parse().map_err(|cause| Error::new(ErrorKind::BadValue, format!("cannot send a binary uuid: {cause}")))
}

/// Appends what is written to a string that the thread keeps, so that a value needs no allocation.
fn printed(out: &mut BytesMut, write: impl FnOnce(&mut String)) {
    const KEPT_BYTES: usize = 4096;
    thread_local!(static TEXT: RefCell<String> = const { RefCell::new(String::new()) });
    TEXT.with_borrow_mut(|text| {
        write(text);
        out.put_slice(text.as_bytes());
        text.clear();
        text.shrink_to(KEPT_BYTES);
    });
}

fn list_writer(array: &ArrayRef, item_type: &Type, binary: bool) -> Result<WriteValue, ArrowError> {
    let item = match array.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => item.data_type(),
        other => other,
    };
    let lists = strict_cast(array, &DataType::new_list(item.clone(), true))?.as_list::<i32>().clone();
    let items = Column::new(lists.values(), item_type, binary)?;
    let item_oid = item_type.oid();
    Ok(Box::new(move |index, out| {
        let mut range = lists.value_offsets()[index] as usize..lists.value_offsets()[index + 1] as usize;
        if !binary {
            return write_text_list(&items, range, out);
        }
        out.put_i32(i32::from(!range.is_empty()));
        out.put_i32(range.clone().any(|item| items.is_null(item)).into());
        out.put_u32(item_oid);
        if !range.is_empty() {
            // The one dimension's length and first index.
            out.put_i32(range.len() as i32);
            out.put_i32(1);
        }
        range.try_for_each(|item| items.write_with_length(item, out))
    }))
}

fn write_text_list(items: &Column, range: std::ops::Range<usize>, out: &mut BytesMut) -> Result<()> {
    out.put_u8(b'{');
    for item in range.clone() {
        if item > range.start {
            out.put_u8(b',');
        }
        if items.is_null(item) {
            out.put_slice(b"NULL");
            continue;
        }
        let start = out.len();
        (items.write)(item, out)?;
        let item = String::from_utf8_lossy(&out[start..]).into_owned();
        out.truncate(start);
        printed(out, |text| write_element(&item, text));
    }
    out.put_u8(b'}');
    Ok(())
}
