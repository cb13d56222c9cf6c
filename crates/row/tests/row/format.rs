//! Stored bytes. A change here makes existing data unreadable.

use tailwater_model::ColumnType::*;
use tailwater_row::{Cell, RowWriter, cells, fill_unchanged, has_unchanged};

use crate::{array, key, row};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn cells_and_keys_keep_their_bytes() {
    for (column_type, text, cell, part) in [
        (Boolean, "t", "0301", "8101"),
        (Integer, "0", "02", "80"),
        (Integer, "-129", "047fff", "7dff7f"),
        (Double, "1", "0a000000000000f03f", "883ff0000000000000"),
        (Numeric(None), "-1.50", "072d312e3530", "027efececaff"),
        (Text, "a\0", "046100", "6100ff0000"),
        (Date, "1970-01-03", "0302", "8102"),
        (Timestamp, "1970-01-01 00:00:01", "0540420f", "830f4240"),
        (Interval, "1 mon -30 days 00:00:00.000002", "1201000000e2ffffff0200000000000000", "8102"),
        (Json, "true", "040801", "01690000"),
        (array(SmallInt), "{1,NULL}", "0601030100", "010181010200"),
    ] {
        let row = row(&column_type, text);
        assert_eq!([hex(&row), hex(&key(&[column_type], &row))], [cell, part], "{text}");
    }
}

#[test]
fn a_cell_has_one_encoding_however_it_was_written() {
    for length in [0, 123, 124, 125, 126, 127, 16_380, 16_381, 16_382] {
        let text = "x".repeat(length);
        let mut written = RowWriter::default();
        written.begin_array();
        written.text(&text);
        written.end_array();
        assert_eq!(written.bytes(), row(&array(Text), &format!("{{\"{text}\"}}")));

        let mut copied = RowWriter::default();
        cells(written.bytes()).for_each(|cell| copied.cell(cell));
        assert_eq!(copied.bytes(), written.bytes());
        assert_eq!(row(&Bytea, &text), row(&Text, &text));
    }
}

#[test]
fn unchanged_cells_are_filled_from_an_older_row() {
    let row = |cells: [Cell; 4]| {
        let mut row = RowWriter::default();
        cells.into_iter().for_each(|cell| row.cell(cell));
        row.bytes().to_vec()
    };
    let (long, new) = (Cell::Value(&[7; 10_000]), Cell::Value(b"new"));
    let update = row([new, Cell::Unchanged, Cell::Null, Cell::Unchanged]);
    let mut filled = Vec::new();
    fill_unchanged(&update, &row([long, long, long, Cell::Null]), &mut filled);
    assert_eq!(filled, row([new, long, Cell::Null, Cell::Null]));
    assert!(has_unchanged(&update) && !has_unchanged(&filled));

    filled.clear();
    fill_unchanged(&update, &[], &mut filled);
    assert_eq!(filled, update);
}
