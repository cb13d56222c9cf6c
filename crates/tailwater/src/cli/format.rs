use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Schema, SchemaRef, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table};
use tailwater_client::{Event, write_json_lines};
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_row::{write_date, write_time, write_timestamp};

use super::terminal::{printable, remark, table};

/// A table's widths depend on all of its rows, so a long result is printed as several.
const TABLE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    Table,
    /// One object a line, with JSON columns nested
    Json,
    /// With a header, and safe to open in a spreadsheet
    Csv,
}

/// Turns the events of one request into text.
pub struct Printer {
    format: Format,
    schema: Option<SchemaRef>,
    rows: usize,
    held_rows: Vec<Vec<String>>,
    held_bytes: usize,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, schema: None, rows: 0, held_rows: Vec::new(), held_bytes: 0 }
    }

    pub fn render(&mut self, event: &Event) -> Result<String> {
        let mut out = String::new();
        match (event, self.format) {
            (Event::Notice(notice), _) => remark("notice", notice),
            (Event::Batch(batch), Format::Json) => write_json_lines(batch, &mut out)?,
            (Event::Schema(schema), Format::Csv) => write_csv_header(schema, &mut out),
            (Event::Batch(batch), Format::Csv) => for_each_cell(batch, |column, cell| {
                write_csv_cell(cell, &mut out);
                out.push(if column + 1 == batch.num_columns() { '\n' } else { ',' });
            })?,
            (Event::Schema(schema), Format::Table) => (self.schema, self.rows) = (Some(schema.clone()), 0),
            (Event::Batch(batch), Format::Table) => {
                if self.held_bytes >= TABLE_BYTES {
                    out = format!("{}\n", self.take_table(batch.schema_ref()));
                }
                self.hold(batch)?;
            }
            (Event::Done { tag, .. }, Format::Table) => {
                out = match (self.schema.take(), self.rows) {
                    (Some(schema), 1) => format!("{}\n(1 row)\n", self.take_table(&schema)),
                    (Some(schema), rows) => format!("{}\n({rows} rows)\n", self.take_table(&schema)),
                    (None, _) => format!("{tag}\n"),
                }
            }
            (Event::Schema(_) | Event::Done { .. }, _) => {}
        }
        Ok(out)
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let mut row = Vec::new();
        for_each_cell(batch, |column, cell| {
            let cell = printable(cell.unwrap_or("NULL")).into_owned();
            self.held_bytes += cell.len() + size_of::<String>();
            row.push(cell);
            if column + 1 == batch.num_columns() {
                self.held_rows.push(std::mem::take(&mut row));
            }
        })
    }

    fn take_table(&mut self, schema: &Schema) -> Table {
        let mut table = table(schema.fields().iter().map(|field| printable(field.name())));
        table.add_rows(self.held_rows.drain(..));
        self.held_bytes = 0;
        for (column, field) in table.column_iter_mut().zip(schema.fields()) {
            if field.data_type().is_numeric() || tailwater_client::is_numeric_text(field) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }
}

/// Visits the cells row by row, with the column's index and the text, which is `None` for NULL.
fn for_each_cell(batch: &RecordBatch, mut visit: impl FnMut(usize, Option<&str>)) -> Result<()> {
    let unprintable = |cause: ArrowError| Error::new(ErrorKind::BadValue, format!("cannot print a value: {cause}"));
    let options = FormatOptions::new().with_display_error(false).with_null("NULL");
    let columns =
        batch.columns().iter().map(|array| Ok((array.logical_nulls(), ArrayFormatter::try_new(array, &options)?)));
    let columns = columns.collect::<Result<Vec<_>, _>>().map_err(unprintable)?;
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        for (index, (nulls, values)) in columns.iter().enumerate() {
            text.clear();
            if let Err(cause) = values.value(row).write(&mut text) {
                text = far_time(batch.column(index), row).ok_or_else(|| unprintable(cause))?;
            }
            visit(index, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&text));
        }
    }
    Ok(())
}

/// What Postgres has and Arrow's calendar lacks: the infinities, the last years, and 24:00.
fn far_time(column: &dyn Array, row: usize) -> Option<String> {
    let mut text = String::new();
    match column.data_type() {
        DataType::Date32 => write_date(column.as_primitive::<Date32Type>().value(row), &mut text),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            write_timestamp(column.as_primitive::<TimestampMicrosecondType>().value(row), zone.is_some(), &mut text);
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            write_time(column.as_primitive::<Time64MicrosecondType>().value(row).try_into().ok()?, &mut text);
        }
        _ => return None,
    }
    Some(text)
}

fn write_csv_header(schema: &Schema, out: &mut String) {
    for (index, field) in schema.fields().iter().enumerate() {
        write_csv_cell(Some(field.name()), out);
        out.push(if index + 1 == schema.fields().len() { '\n' } else { ',' });
    }
}

/// NULL is nothing and empty text is `""`. Text that a spreadsheet would run as a formula gets an apostrophe.
fn write_csv_cell(cell: Option<&str>, out: &mut String) {
    let Some(text) = cell else { return };
    let is_number = || text.parse::<f64>().is_ok();
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number();
    // Some spreadsheets split at semicolons and tabs.
    if !is_formula && !text.is_empty() && !text.contains([',', ';', '"', '\n', '\r', '\t']) {
        return out.push_str(text);
    }
    out.push_str(if is_formula { "\"'" } else { "\"" });
    for piece in text.split_inclusive('"') {
        out.extend([piece, if piece.ends_with('"') { "\"" } else { "" }]);
    }
    out.push('"');
}
