use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use rocksdb::{ReadOptions, Snapshot};
use tailwater_consensus::storage_error;
use tailwater_model::{Error, ErrorKind, KeyRange, Result, Row, TableId};

use crate::database::Family;
use crate::keys::{self, ROW_PREFIX_BYTES, RowKeys};
use crate::{Activity, CopyId, TableState, Tables};

/// A scan is not worth a task of its own for less than this on disk.
const MIN_PART_BYTES: u64 = 1 << 20;
/// About what a seek into another block costs.
const STEPS_BEFORE_SEEK: usize = 16;

type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

self_cell::self_cell!(
    struct OwnedSnapshot {
        owner: Arc<Family>,
        #[covariant]
        dependent: Snapshot,
    }
);

/// A shard as it was between two entries. Reads block.
pub struct ShardView {
    snapshot: OwnedSnapshot,
    tables: Tables,
}

impl ShardView {
    pub(crate) fn new(family: Arc<Family>, tables: Tables) -> Self {
        Self { snapshot: OwnedSnapshot::new(family, |family| family.db().snapshot()), tables }
    }

    pub(crate) fn family(&self) -> &Family {
        self.snapshot.borrow_owner()
    }

    pub fn table(&self, table: TableId) -> Arc<TableState> {
        self.tables.get(&table).cloned().unwrap_or_default()
    }

    /// A query can still name a dropped table, through an old catalog. It must not take it for an empty one.
    fn copy(&self, table: TableId) -> Result<Option<CopyId>> {
        match self.tables.get(&table) {
            Some(state) if state.activity == Activity::Dropped => {
                Err(Error::new(ErrorKind::NotFound, "a table of this statement has just been dropped"))
            }
            state => Ok(state.and_then(|state| state.readable_copy())),
        }
    }

    pub fn get(&self, table: TableId, key: &[u8], visit: &mut Visitor<'_>) -> Result<()> {
        let Some(copy) = self.copy(table)? else { return Ok(()) };
        let snapshot = self.snapshot.borrow_dependent();
        let value = snapshot.get_pinned_cf(self.family().handle(), RowKeys::new(table, copy).of(key));
        if let Some(value) = value.map_err(storage_error)? {
            let _ = visit(key, &value);
        }
        Ok(())
    }

    /// Calls `visit` with each row of `rows` and the table's value for its key. Neighbouring keys cost little.
    pub fn get_each<'a>(
        &self,
        table: TableId,
        rows: impl Iterator<Item = Row<'a>>,
        mut visit: impl FnMut(Row<'a>, Option<&[u8]>),
    ) -> Result<()> {
        let Some(copy) = self.copy(table)? else {
            rows.for_each(|row| visit(row, None));
            return Ok(());
        };
        let mut sorted: Vec<_> = rows.collect();
        sorted.sort_unstable_by_key(|row| row.key);
        let (mut cursor, mut keys) =
            (self.cursor(keys::rows(table, copy, &KeyRange::default())), RowKeys::new(table, copy));
        for row in sorted {
            let key = keys.of(row.key);
            for _ in 0..STEPS_BEFORE_SEEK {
                if cursor.key().is_none_or(|found| found >= key) {
                    break;
                }
                cursor.next();
            }
            if cursor.key().is_none_or(|found| found < key) {
                cursor.status().map_err(storage_error)?;
                cursor.seek(key);
            }
            visit(row, cursor.item().filter(|(found, _)| *found == key).map(|(_, value)| value));
        }
        cursor.status().map_err(storage_error)
    }

    pub fn scan(&self, table: TableId, range: &KeyRange, visit: &mut Visitor<'_>) -> Result<()> {
        let Some(copy) = self.copy(table)? else { return Ok(()) };
        let mut flow = ControlFlow::Continue(());
        for visible in self.table(table).visible(range) {
            self.scan_keys(keys::rows(table, copy, &visible), &mut |key, value| {
                flow = visit(&key[ROW_PREFIX_BYTES..], value);
                flow
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn scan_keys(
        &self,
        range: Range<Vec<u8>>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut cursor = self.cursor(range);
        cursor.seek_to_first();
        while let Some((key, value)) = cursor.item() {
            if visit(key, value).is_break() {
                break;
            }
            cursor.next();
        }
        cursor.status().map_err(storage_error)
    }

    fn cursor(&self, range: Range<Vec<u8>>) -> rocksdb::DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(range);
        // A scan would push out the blocks that point lookups use.
        options.fill_cache(false);
        self.snapshot.borrow_dependent().raw_iterator_cf_opt(self.family().handle(), options)
    }

    /// The table's size on disk. Rows that are still in memory are not counted.
    pub fn file_bytes(&self, table: TableId) -> u64 {
        self.copy(table)
            .unwrap_or(None)
            .map_or(0, |copy| self.family().file_bytes(&keys::rows(table, copy, &KeyRange::default())))
    }

    /// Between one and `parts` ranges of similar size that cover every key.
    pub fn split(&self, table: TableId, parts: usize) -> Result<Vec<KeyRange>> {
        let total = self.file_bytes(table);
        let parts = (parts as u64).min(total / MIN_PART_BYTES);
        let mut cuts = Vec::new();
        if let Some(copy) = self.copy(table)?.filter(|_| parts > 1) {
            let mut cursor = self.cursor(keys::rows(table, copy, &KeyRange::default()));
            cursor.seek_to_first();
            let first = cursor.key().map(<[u8]>::to_vec);
            cursor.seek_to_last();
            cursor.status().map_err(storage_error)?;
            if let Some((first, last)) = first.zip(cursor.key()) {
                cuts.extend(
                    (1..parts).map(|part| self.key_after_bytes(&first, last, total * part / parts, total / parts / 16)),
                );
            }
        }
        cuts.sort();
        cuts.dedup();
        let starts = std::iter::once(Bytes::new()).chain(cuts.clone());
        let ends = cuts.into_iter().map(Some).chain([None]);
        Ok(starts.zip(ends).map(|(start, end)| KeyRange { start, end }).collect())
    }

    /// Bisects the 16 bytes after the keys' common prefix, for a row key that has about `bytes` before it.
    fn key_after_bytes(&self, first: &[u8], last: &[u8], bytes: u64, tolerance: u64) -> Bytes {
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let number = |key: &[u8]| (0..16).fold(0, |n, at| n << 8 | u128::from(*key.get(shared + at).unwrap_or(&0)));
        let (mut low, mut high) = (number(first), number(last));
        loop {
            let middle = u128::midpoint(low, high);
            let before = first.to_vec()..[&first[..shared], &middle.to_be_bytes()].concat();
            let size = if before.start < before.end { self.family().file_bytes(&before) } else { 0 };
            if middle == low || size.abs_diff(bytes) <= tolerance {
                return Bytes::from(before.end).slice(ROW_PREFIX_BYTES..);
            }
            *(if size < bytes { &mut low } else { &mut high }) = middle;
        }
    }
}
