//! What the log's database holds for a group, and the changes to it.

use std::ops::Range;

use serde::Serialize;
use tailwater_model::codec;

use crate::GroupId;
use crate::types::{Entry, size_of_entry};

pub(super) type Key = [u8; 13];

/// These tags are on disk.
#[derive(Clone, Copy)]
pub(crate) enum Record {
    Vote = 1,
    Committed = 2,
    Purged = 3,
    Tombstone = 4,
    Entry = 5,
}

impl Record {
    pub(super) fn key(self, group: GroupId, index: u64) -> Key {
        let mut key = [self as u8; 13];
        key[1..5].copy_from_slice(&group.number().to_be_bytes());
        key[5..].copy_from_slice(&index.to_be_bytes());
        key
    }
}

pub(super) fn entry_keys(group: GroupId, indexes: &Range<u64>) -> Range<Key> {
    Record::Entry.key(group, indexes.start)..Record::Entry.key(group, indexes.end)
}

pub(crate) enum Change {
    Put(Record, Vec<u8>),
    Delete(Record),
    Append(Vec<Entry>),
    DeleteEntries(Range<u64>),
}

impl Change {
    pub fn put(record: Record, value: &impl Serialize) -> Self {
        Self::Put(record, codec::encode(value))
    }

    pub(super) fn size_bytes(&self) -> usize {
        match self {
            Self::Append(entries) => entries.iter().map(size_of_entry).sum(),
            _ => 128,
        }
    }
}
