//! The keys of a shard's column family. The tags are on disk and never change.

use std::ops::Range;

use tailwater_model::{KeyRange, StageId, TableId};

use crate::CopyId;

// Every flush holds the progress. With that after the rows, a flush of new rows with rising keys overlaps no old ones.
const ROW: u8 = 1;
const STAGED_PART: u8 = 2;
const TABLE_STATE: u8 = 3;
pub const PROGRESS: [u8; 1] = [4];
/// How many steps of the next entry are written. It exists only while that entry is half applied.
pub const STEPS_WRITTEN: [u8; 1] = [5];

pub const ROW_PREFIX_BYTES: usize = 13;
pub type RowPrefix = [u8; ROW_PREFIX_BYTES];

/// What a new replica is sent: all but the progress, which Raft sends itself.
pub fn replicated() -> Range<Vec<u8>> {
    vec![ROW]..PROGRESS.to_vec()
}

pub fn table_states() -> Range<Vec<u8>> {
    vec![TABLE_STATE]..vec![TABLE_STATE + 1]
}

pub fn table_state(table: TableId) -> Vec<u8> {
    [&[TABLE_STATE][..], &table.0.to_be_bytes()].concat()
}

pub fn table_of_state(key: &[u8]) -> Option<TableId> {
    Some(TableId(u64::from_be_bytes(key.get(1..)?.try_into().ok()?)))
}

pub fn staged_part(table: TableId, id: StageId, part: u32) -> Vec<u8> {
    [&[STAGED_PART][..], &table.0.to_be_bytes(), &id.0.to_be_bytes(), &part.to_be_bytes()].concat()
}

pub fn row_prefix(table: TableId, copy: CopyId) -> RowPrefix {
    let mut prefix = [ROW; ROW_PREFIX_BYTES];
    prefix[1..9].copy_from_slice(&table.0.to_be_bytes());
    prefix[9..].copy_from_slice(&copy.0.to_be_bytes());
    prefix
}

pub fn rows(table: TableId, copy: CopyId, range: &KeyRange) -> Range<Vec<u8>> {
    let prefix = row_prefix(table, copy);
    let end = match &range.end {
        Some(end) => [&prefix[..], end].concat(),
        None => row_prefix(table, CopyId(copy.0 + 1)).to_vec(),
    };
    [&prefix[..], &range.start].concat()..end
}

/// Builds the keys of one copy's rows in one buffer.
pub struct RowKeys(Vec<u8>);

impl RowKeys {
    pub fn new(table: TableId, copy: CopyId) -> Self {
        Self(row_prefix(table, copy).to_vec())
    }

    pub fn of(&mut self, key: &[u8]) -> &[u8] {
        self.0.truncate(ROW_PREFIX_BYTES);
        self.0.extend_from_slice(key);
        &self.0
    }
}
