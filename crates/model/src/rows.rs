use bytes::Bytes;
use serde::{Deserialize, Serialize};

const HEADER_BYTES: usize = 8;
const DELETED: u32 = u32::MAX;
/// In place of a key's length. The record's key is empty.
const TRUNCATE: u32 = u32::MAX;
/// Set in a key's length. The record is only a key, of the row that the next record fills its unchanged cells from.
const BASE: u32 = 1 << 31;

/// One change to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub key: &'a [u8],
    /// `None` deletes the row.
    pub value: Option<&'a [u8]>,
}

/// A change to a table, which may depend on what the table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    Row(Row<'a>),
    /// Puts a typed row whose unchanged cells are those of the row at `base`. Without that row it does nothing.
    Patch {
        key: &'a [u8],
        value: &'a [u8],
        base: &'a [u8],
    },
    /// Deletes every row.
    Truncate,
}

/// Changes in order, in one buffer: for each, the two lengths, the key and the value.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowBatch {
    bytes: Bytes,
    rows: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_edits: bool,
}

impl RowBatch {
    pub fn len(&self) -> usize {
        self.rows as usize
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it has a patch or a truncate, which only [`Self::changes`] tells apart.
    pub fn has_edits(&self) -> bool {
        self.has_edits
    }

    /// The rows, with patches as they are and without truncates.
    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.records().filter(|(key_len, _)| key_len & BASE == 0).map(|(_, row)| row)
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let mut records = self.records();
        std::iter::from_fn(move || match records.next()? {
            (TRUNCATE, _) => Some(Change::Truncate),
            (key_len, row) if key_len & BASE == 0 => Some(Change::Row(row)),
            (_, base) => {
                let (_, Row { key, value }) = records.next()?;
                Some(Change::Patch { key, value: value?, base: base.key })
            }
        })
    }

    #[inline]
    fn records(&self) -> impl Iterator<Item = (u32, Row<'_>)> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (key_len, tail) = rest.split_first_chunk()?;
            let (value_len, tail) = tail.split_first_chunk()?;
            let key_len = u32::from_le_bytes(*key_len);
            let (key, tail) = tail.split_at_checked(if key_len == TRUNCATE { 0 } else { key_len & !BASE } as usize)?;
            let (value, tail) = match u32::from_le_bytes(*value_len) {
                DELETED => (None, tail),
                len => tail.split_at_checked(len as usize).map(|(value, tail)| (Some(value), tail))?,
            };
            rest = tail;
            Some((key_len, Row { key, value }))
        })
    }
}

impl std::fmt::Debug for RowBatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows in {} bytes", self.rows, self.bytes.len())
    }
}

impl<'a> FromIterator<Row<'a>> for RowBatch {
    fn from_iter<I: IntoIterator<Item = Row<'a>>>(rows: I) -> Self {
        let mut builder = RowBatchBuilder::default();
        rows.into_iter().for_each(|row| builder.push(row));
        builder.take()
    }
}

#[derive(Default)]
pub struct RowBatchBuilder {
    bytes: Vec<u8>,
    rows: u32,
    has_edits: bool,
}

impl RowBatchBuilder {
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    pub fn push(&mut self, row: Row<'_>) {
        self.record(row.key.len() as u32, row);
        self.rows += 1;
    }

    pub fn push_change(&mut self, change: Change<'_>) {
        match change {
            Change::Row(row) => return self.push(row),
            Change::Patch { key, value, base } => {
                self.record(base.len() as u32 | BASE, Row { key: base, value: None });
                self.push(Row { key, value: Some(value) });
            }
            Change::Truncate => {
                self.record(TRUNCATE, Row { key: &[], value: None });
                self.rows += 1;
            }
        }
        self.has_edits = true;
    }

    #[inline]
    fn record(&mut self, key_len: u32, row: Row<'_>) {
        let value = row.value.unwrap_or_default();
        self.bytes.reserve(HEADER_BYTES + row.key.len() + value.len());
        self.bytes.extend_from_slice(&key_len.to_le_bytes());
        self.bytes.extend_from_slice(&row.value.map_or(DELETED, |value| value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(row.key);
        self.bytes.extend_from_slice(value);
    }

    /// Moves all of `other`'s rows to the end of this one.
    pub fn append(&mut self, other: &mut Self) {
        self.bytes.append(&mut other.bytes);
        self.rows += std::mem::take(&mut other.rows);
        self.has_edits |= std::mem::take(&mut other.has_edits);
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the rows so far and starts again.
    pub fn take(&mut self) -> RowBatch {
        let Self { bytes, rows, has_edits } = std::mem::take(self);
        RowBatch { bytes: bytes.into(), rows, has_edits }
    }
}

/// Row keys from `start`, inclusive, to `end`, exclusive. The default is every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Bytes,
    pub end: Option<Bytes>,
}
