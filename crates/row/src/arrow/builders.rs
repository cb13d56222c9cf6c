//! One column's cells into an Arrow array.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryBuilder, BooleanBuilder, LargeBinaryBuilder, ListArray, NullBufferBuilder,
    PrimitiveBuilder, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use tailwater_model::ColumnType;

use super::{data_type, decimal};
use crate::cell::{Cell, VERBATIM, cells, read_integer};
use crate::digits::Digits;
use crate::temporal::{Interval, narrow};
use crate::write_text;

/// Each returns `None` if Arrow cannot hold what it was given.
pub(super) trait Builder: Send + Sync {
    fn value(&mut self, payload: &[u8]) -> Option<()>;
    fn null(&mut self);
    fn finish(&mut self) -> Option<ArrayRef>;

    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> Option<()> {
        match cell {
            Cell::Value(payload) => return self.value(payload),
            Cell::Null => self.null(),
            Cell::Unchanged => return None,
        }
        Some(())
    }
}

pub(super) fn builder(column_type: &ColumnType) -> Box<dyn Builder> {
    fn integer<T: TryFrom<i128>>(payload: &[u8]) -> Option<T> {
        read_integer(payload).try_into().ok()
    }
    let of = column_type;
    match column_type {
        ColumnType::Boolean => Box::new(BooleanBuilder::with_capacity(0)),
        ColumnType::SmallInt => primitives::<Int16Type>(of, integer),
        ColumnType::Integer => primitives::<Int32Type>(of, integer),
        ColumnType::BigInt => primitives::<Int64Type>(of, integer),
        ColumnType::Time => primitives::<Time64MicrosecondType>(of, integer),
        ColumnType::Real => primitives::<Float32Type>(of, |bytes| bytes.try_into().ok().map(f32::from_le_bytes)),
        ColumnType::Double => primitives::<Float64Type>(of, |bytes| bytes.try_into().ok().map(f64::from_le_bytes)),
        ColumnType::Numeric(declared) => {
            let scale = decimal(*declared).1.into();
            primitives::<Decimal128Type>(of, move |text| Digits::parse(text)?.to_scaled(scale))
        }
        ColumnType::Date => primitives::<Date32Type>(of, |days| narrow(read_integer(days), i32::MAX)),
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            primitives::<TimestampMicrosecondType>(of, |micros| narrow(read_integer(micros), i64::MAX))
        }
        ColumnType::Interval => primitives::<IntervalMonthDayNanoType>(of, |payload| {
            let Interval { months, days, micros } = Interval::from_payload(payload)?;
            Some(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?))
        }),
        ColumnType::Text | ColumnType::Bytea => {
            Box::new(Bytes { values: BinaryBuilder::with_capacity(0, 0), is_text: *of == ColumnType::Text })
        }
        ColumnType::Uuid => printed(of),
        ColumnType::Json => Box::new(LargeBinaryBuilder::with_capacity(0, 0)),
        ColumnType::Array(element_type) => {
            Box::new(Lists { elements: builder(element_type), lengths: Vec::new(), nulls: NullBufferBuilder::new(0) })
        }
    }
}

struct Primitives<T: ArrowPrimitiveType, Read> {
    values: PrimitiveBuilder<T>,
    read: Read,
}

fn primitives<T: ArrowPrimitiveType + Send + Sync>(
    column_type: &ColumnType,
    read: impl Fn(&[u8]) -> Option<T::Native> + Send + Sync + 'static,
) -> Box<dyn Builder> {
    let values = PrimitiveBuilder::<T>::with_capacity(0).with_data_type(data_type(column_type));
    Box::new(Primitives { values, read })
}

impl<T, Read> Builder for Primitives<T, Read>
where
    T: ArrowPrimitiveType + Send + Sync,
    Read: Fn(&[u8]) -> Option<T::Native> + Send + Sync,
{
    #[inline]
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        (self.read)(payload).map(|value| self.values.append_value(value))
    }

    fn null(&mut self) {
        self.values.append_null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        Some(Arc::new(self.values.finish()))
    }
}

impl Builder for BooleanBuilder {
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        self.append_value(!payload.is_empty());
        Some(())
    }

    fn null(&mut self) {
        self.append_null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        Some(Arc::new(Self::finish(self)))
    }
}

/// JSON.
impl Builder for LargeBinaryBuilder {
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        (*payload.first()? != VERBATIM).then(|| self.append_value(payload))
    }

    fn null(&mut self) {
        self.append_null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        Some(Arc::new(Self::finish(self)))
    }
}

/// Text is checked to be UTF-8 a batch at a time, which is quicker.
struct Bytes {
    values: BinaryBuilder,
    is_text: bool,
}

impl Builder for Bytes {
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        i32::try_from(self.values.values_slice().len() + payload.len()).ok().map(|_| self.values.append_value(payload))
    }

    fn null(&mut self) {
        self.values.append_null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        let values = self.values.finish();
        Some(if self.is_text { Arc::new(StringArray::try_from_binary(values).ok()?) } else { Arc::new(values) })
    }
}

struct Printed {
    column_type: ColumnType,
    texts: Bytes,
    text: String,
}

pub(super) fn printed(column_type: &ColumnType) -> Box<dyn Builder> {
    let texts = Bytes { values: BinaryBuilder::with_capacity(0, 0), is_text: true };
    Box::new(Printed { column_type: column_type.clone(), texts, text: String::new() })
}

impl Builder for Printed {
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        self.text.clear();
        write_text(&self.column_type, payload, &mut self.text).ok()?;
        self.texts.value(self.text.as_bytes())
    }

    fn null(&mut self) {
        self.texts.null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        self.texts.finish()
    }
}

struct Lists {
    elements: Box<dyn Builder>,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Builder for Lists {
    fn value(&mut self, payload: &[u8]) -> Option<()> {
        let (_, elements) = payload.split_first().filter(|(form, _)| **form != VERBATIM)?;
        let length = cells(elements).try_fold(0, |length, element| self.elements.push(element).map(|()| length + 1))?;
        self.lengths.push(length);
        self.nulls.append_non_null();
        Some(())
    }

    fn null(&mut self) {
        self.lengths.push(0);
        self.nulls.append_null();
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        let elements = self.elements.finish()?;
        let item = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
        Some(Arc::new(ListArray::try_new(item, offsets, elements, self.nulls.finish()).ok()?))
    }
}
