//! A BSON value in an Arrow cell: its type byte, then its payload.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, GenericStringBuilder, LargeBinaryBuilder, OffsetSizeTrait};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use tailwater_document::{Malformed, Value, write_key};
use tailwater_model::{Error, ErrorKind};
use tailwater_row::{SORTABLE_JSON, json_value};

use crate::error::carry;

pub fn values(array: &dyn Array) -> Result<impl ExactSizeIterator<Item = Option<Value<'_>>> + Clone> {
    let cells =
        array.as_binary_opt::<i64>().ok_or_else(|| plan_datafusion_err!("{} is not JSON", array.data_type()))?;
    Ok((0..cells.len()).map(|row| cells.is_valid(row).then(|| json_value(cells.value(row)))))
}

/// Of the cells, as a first guess for what is made of them.
pub fn size_bytes(array: &dyn Array) -> usize {
    array.as_binary_opt::<i64>().map_or(0, |cells| (cells.offsets()[cells.len()] - cells.offsets()[0]) as usize)
}

#[inline]
pub fn append(cells: &mut LargeBinaryBuilder, value: Option<Value<'_>>) {
    match value {
        Some(value) => {
            // What is written to a builder starts the next value. It is memory, so the write cannot fail.
            let _ = std::io::Write::write(cells, &[value.tag]);
            cells.append_value(value.bytes);
        }
        None => cells.append_null(),
    }
}

pub fn write_sortable(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    out.push(SORTABLE_JSON);
    write_key(value, out)?;
    out.extend([0, value.tag]);
    out.extend_from_slice(value.bytes);
    out.extend((value.bytes.len() as u32 + 1).to_le_bytes());
    Ok(())
}

/// Makes text of each value. `write` returns false for NULL.
pub fn to_text<Offset: OffsetSizeTrait>(
    array: &dyn Array,
    mut write: impl FnMut(Value<'_>, &mut String) -> Result<bool, Malformed>,
) -> Result<ArrayRef> {
    let mut texts = GenericStringBuilder::<Offset>::with_capacity(array.len(), size_bytes(array));
    let mut text = String::new();
    for value in values(array)? {
        text.clear();
        let present = value.map_or(Ok(false), |value| write(value, &mut text)).map_err(malformed)?;
        texts.append_option(present.then_some(&text));
    }
    Ok(Arc::new(texts.finish()))
}

pub fn malformed(cause: Malformed) -> DataFusionError {
    carry(Error::new(ErrorKind::BadValue, format!("cannot read a JSON value: {cause}")))
}
