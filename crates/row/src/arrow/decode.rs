//! Rows into Arrow.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tailwater_model::{Column, ColumnType, Error, Identifier, Result};

use super::builders::{Builder, builder, printed};
use super::{data_type, decimal};
use crate::cell::{Cell, cells};
use crate::{bad_value, damaged};

/// How a column is given to Arrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As its [`data_type`].
    Typed,
    /// As Postgres would print it, which every value can be.
    Text,
}

/// Gathers rows into batches. After an error it is of no more use.
pub struct RowDecoder {
    /// In the order of their cells.
    outputs: Vec<Output>,
    schema: SchemaRef,
    rows: usize,
}

struct Output {
    cell: usize,
    place: usize,
    column: Column,
    builder: Box<dyn Builder>,
}

impl RowDecoder {
    pub fn new(columns: &[Column]) -> Self {
        Self::of(columns.iter().enumerate().map(|(cell, column)| (cell, column, Form::Typed)))
    }

    pub fn projected(columns: &[Column], projection: &[usize]) -> Self {
        Self::of(projection.iter().map(|&cell| (cell, &columns[cell], Form::Typed)))
    }

    /// Takes each column that is wanted, with the position of its cell.
    pub fn of<'a>(wanted: impl IntoIterator<Item = (usize, &'a Column, Form)>) -> Self {
        let (mut outputs, mut fields) = (Vec::new(), Vec::new());
        for (place, (cell, column, form)) in wanted.into_iter().enumerate() {
            let (data_type, builder) = match form {
                Form::Typed => (data_type(&column.column_type), builder(&column.column_type)),
                Form::Text => (DataType::Utf8, printed(&column.column_type)),
            };
            fields.push(Field::new(&column.name, data_type, true));
            outputs.push(Output { cell, place, column: column.clone(), builder });
        }
        outputs.sort_by_key(|output| output.cell);
        Self { outputs, schema: Arc::new(Schema::new(fields)), rows: 0 }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let (mut cells, mut taken, mut cell) = (cells(row), 0, Cell::Null);
        for output in &mut self.outputs {
            while taken <= output.cell {
                cell = cells.next().ok_or_else(damaged)?;
                taken += 1;
            }
            if output.builder.push(cell).is_none() {
                return Err(unreadable(&output.column, cell));
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Returns the rows so far and starts again.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let mut placed: Vec<_> =
            self.outputs.iter_mut().map(|output| (output.place, output.builder.finish())).collect();
        placed.sort_by_key(|(place, _)| *place);
        let arrays = placed.into_iter().map(|(_, array)| array.ok_or_else(damaged)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        RecordBatch::try_new_with_options(self.schema(), arrays, &options).map_err(|_| damaged())
    }
}

#[cold]
fn unreadable(column: &Column, cell: Cell<'_>) -> Error {
    let name = Identifier(&column.name);
    let what = match &column.column_type {
        _ if cell == Cell::Unchanged => return bad_value(format!("the source left out the value of column {name}")),
        ColumnType::Numeric(declared) => {
            let (precision, scale) = decimal(*declared);
            format!("NaN, an infinity or a number beyond NUMERIC({precision}, {scale})")
        }
        ColumnType::Json => {
            "JSON with a number of more than 34 digits, over 256 levels, or a name or string that is not text"
                .to_owned()
        }
        ColumnType::Array(_) => {
            "an array with other dimensions than its type, a first index other than 1, or an element".to_owned()
                + " out of range"
        }
        ColumnType::Interval => "an infinite interval, or one with more than 292 years of hours".to_owned(),
        other => format!("a {other} too far from 1970"),
    };
    let hint = match column.column_type {
        ColumnType::Numeric(_) => {
            format!("Use {name}::TEXT, or cast it: {name}::DOUBLE PRECISION, {name}::NUMERIC(38, 20)")
        }
        _ => format!("Read it as {name}::TEXT"),
    };
    bad_value(format!("column {name} holds {what}, which is stored whole but cannot be computed with")).with_hint(hint)
}
