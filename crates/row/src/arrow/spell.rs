//! Arrow arrays to and from their text as Postgres spells it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use tailwater_model::{Column, ColumnType, Result};

use super::{Form, RowDecoder, RowEncoder, column_type};
use crate::damaged;

pub fn to_text(values: &ArrayRef) -> Result<ArrayRef> {
    through_rows(values, column_type(values.data_type())?, Form::Text)
}

pub fn from_text(texts: &ArrayRef, wanted: ColumnType) -> Result<ArrayRef> {
    through_rows(texts, wanted, Form::Typed)
}

fn through_rows(values: &ArrayRef, column_type: ColumnType, form: Form) -> Result<ArrayRef> {
    let column = [Column::new("value", column_type)];
    let mut decoder = RowDecoder::of([(0, &column[0], form)]);
    let batch = RecordBatch::try_from_iter([("value", Arc::clone(values))]).map_err(|_| damaged())?;
    RowEncoder::new(&column).encode(&batch, |row| decoder.push(row))?;
    Ok(Arc::clone(decoder.finish()?.column(0)))
}
