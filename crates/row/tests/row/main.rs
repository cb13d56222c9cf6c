mod arrow;
mod format;
mod keys;
mod sample;
mod text;

use tailwater_model::{Column, ColumnType, Result};
use tailwater_row::{Cell, KeyCodec, RowWriter, cells, write_text};

fn array(element: ColumnType) -> ColumnType {
    ColumnType::Array(Box::new(element))
}

fn columns(types: &[ColumnType]) -> Vec<Column> {
    types.iter().enumerate().map(|(index, column_type)| Column::new(format!("c{index}"), column_type.clone())).collect()
}

/// A row of one cell.
fn try_row(column_type: &ColumnType, text: &str) -> Result<Vec<u8>> {
    let mut row = RowWriter::default();
    row.parse(column_type, text).map(|()| row.bytes().to_vec())
}

fn row(column_type: &ColumnType, text: &str) -> Vec<u8> {
    try_row(column_type, text).unwrap_or_else(|error| panic!("{text:.200} as {column_type}: {error}"))
}

fn printed(column_type: &ColumnType, row: &[u8]) -> String {
    let [Cell::Value(payload)] = cells(row).collect::<Vec<_>>()[..] else { panic!("{row:?} is not one value") };
    let mut text = String::new();
    write_text(column_type, payload, &mut text).unwrap();
    text
}

/// For a key of all the columns.
fn codec(types: &[ColumnType]) -> KeyCodec {
    let columns = columns(types);
    KeyCodec::new(&columns, &columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>()).unwrap()
}

fn key(types: &[ColumnType], row: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    codec(types).write(row, &mut key).unwrap();
    key
}
