use tailwater_document::{Value, parse_exact_json};
use tailwater_model::{Result, Row, RowBatchBuilder};

use crate::bad_value;
use crate::cell::{self, Cell, ELEMENTS, VERBATIM};

/// Builds one row at a time in a buffer that it keeps. Append a cell for each column, in order.
/// After an error the row is unfinished: [`clear`](Self::clear) it.
#[derive(Clone, Debug, Default)]
pub struct RowWriter {
    bytes: Vec<u8>,
    /// Where each unfinished array starts.
    arrays: Vec<usize>,
}

impl RowWriter {
    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Adds the row to a batch, and starts the next.
    #[inline]
    pub fn finish_into(&mut self, batch: &mut RowBatchBuilder, key: &[u8]) {
        batch.push(Row { key, value: Some(&self.bytes) });
        self.clear();
    }

    #[inline]
    pub fn cell(&mut self, cell: Cell<'_>) {
        cell.write(&mut self.bytes);
    }

    #[inline]
    pub fn null(&mut self) {
        self.cell(Cell::Null);
    }

    #[inline]
    pub fn unchanged(&mut self) {
        self.cell(Cell::Unchanged);
    }

    #[inline]
    pub fn boolean(&mut self, truth: bool) {
        self.integer(truth.into());
    }

    /// For an integer column of any width. The caller checks the range.
    #[inline]
    pub fn integer(&mut self, integer: i64) {
        self.wide_integer(integer.into());
    }

    #[inline]
    pub(crate) fn wide_integer(&mut self, integer: i128) {
        let (start, length) = (self.bytes.len(), cell::integer_bytes(integer));
        cell::write_length(length, &mut self.bytes);
        // A copy of a fixed size is quicker.
        self.bytes.extend_from_slice(&integer.to_le_bytes());
        self.bytes.truncate(start + 1 + length);
    }

    #[inline]
    pub fn real(&mut self, real: f32) {
        self.bytea(&if real.is_nan() { f32::NAN } else { real }.to_le_bytes());
    }

    #[inline]
    pub fn double(&mut self, double: f64) {
        self.bytea(&if double.is_nan() { f64::NAN } else { double }.to_le_bytes());
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        self.bytea(text.as_bytes());
    }

    #[inline]
    pub fn bytea(&mut self, bytes: &[u8]) {
        self.cell(Cell::Value(bytes));
    }

    /// Since 1970, for either kind of timestamp.
    #[inline]
    pub fn timestamp_micros(&mut self, micros: i64) {
        self.integer(micros);
    }

    #[inline]
    pub fn json(&mut self, value: Value<'_>) {
        self.tagged(value.tag, value.bytes);
    }

    /// Plain JSON, in which `{"$oid": …}` is just an object. No number is rounded.
    pub fn json_text(&mut self, text: &str) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend([0, 0]);
        match parse_exact_json(text, &mut self.bytes).map(|value| value.tag) {
            Ok(tag) => {
                self.bytes[start + 1] = tag;
                cell::close(start, &mut self.bytes);
            }
            Err(cause) => {
                self.bytes.truncate(start);
                serde_json::from_str::<&serde_json::value::RawValue>(text).map_err(|_| bad_value(cause.to_string()))?;
                self.tagged(VERBATIM, text.as_bytes());
            }
        }
        Ok(())
    }

    /// The cells from here to [`end_array`](Self::end_array) are the elements of one.
    pub fn begin_array(&mut self) {
        self.arrays.push(self.bytes.len());
        self.bytes.extend([0, ELEMENTS]);
    }

    pub fn end_array(&mut self) {
        if let Some(start) = self.arrays.pop() {
            cell::close(start, &mut self.bytes);
        }
    }

    #[inline]
    pub(crate) fn tagged(&mut self, tag: u8, rest: &[u8]) {
        cell::write_length(rest.len() + 1, &mut self.bytes);
        self.bytes.push(tag);
        self.bytes.extend_from_slice(rest);
    }

    /// A cell whose payload `write` appends.
    #[inline]
    pub(crate) fn payload<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.bytes.len();
        self.bytes.push(0);
        let written = write(&mut self.bytes);
        cell::close(start, &mut self.bytes);
        written
    }

    /// Takes back what was appended since the row had this length.
    #[inline]
    pub(crate) fn truncate(&mut self, length: usize) {
        self.bytes.truncate(length);
        self.arrays.retain(|&start| start < length);
    }
}
