//! One change as a CDC table's row and keys, in buffers that every change reuses.

use tailwater_model::{Change, Result, Row};
use tailwater_row::RowWriter;

use super::changes::Changes;
use super::source::TableSource;
use super::values::Datum;

#[derive(Default)]
pub(super) struct ChangedRow {
    pub row: RowWriter,
    pub key: Vec<u8>,
    pub old_key: Vec<u8>,
}

impl ChangedRow {
    pub fn write_new_row(&mut self, source: &TableSource, changes: &Changes) -> Result<()> {
        self.row.clear();
        for (place, column) in source.columns.iter().enumerate() {
            changes.after(place).write(column, &mut self.row)?;
        }
        self.key.clear();
        source.keys.write(self.row.bytes(), &mut self.key)
    }

    /// It overwrites the row.
    pub fn write_old_key(&mut self, source: &TableSource, changes: &Changes) -> Result<()> {
        self.row.clear();
        for (place, column) in source.columns.iter().enumerate() {
            match changes.before(place) {
                Datum::Null => self.row.null(),
                value => value.write(column, &mut self.row)?,
            }
        }
        self.old_key.clear();
        source.keys.write(self.row.bytes(), &mut self.old_key)
    }

    pub fn put(&self, lacks_values: bool, has_moved: bool) -> Change<'_> {
        let (key, value) = (&self.key[..], self.row.bytes());
        match lacks_values {
            true => Change::Patch { key, value, base: if has_moved { &self.old_key } else { key } },
            false => Change::Row(Row { key, value: Some(value) }),
        }
    }
}
