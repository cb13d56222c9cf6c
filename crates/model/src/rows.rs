use bytes::Bytes;
use serde::{Deserialize, Serialize};

const HEADER_BYTES: usize = 8;
const DELETED: u32 = u32::MAX;

/// One change to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub key: &'a [u8],
    /// `None` deletes the row.
    pub value: Option<&'a [u8]>,
}

/// Changes in order, in one buffer: for each, the two lengths, the key and the value.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowBatch {
    bytes: Bytes,
    rows: u32,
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

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (key_len, tail) = rest.split_first_chunk()?;
            let (value_len, tail) = tail.split_first_chunk()?;
            let (key, tail) = tail.split_at_checked(u32::from_le_bytes(*key_len) as usize)?;
            let (value, tail) = match u32::from_le_bytes(*value_len) {
                DELETED => (None, tail),
                len => tail.split_at_checked(len as usize).map(|(value, tail)| (Some(value), tail))?,
            };
            rest = tail;
            Some(Row { key, value })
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
}

impl RowBatchBuilder {
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    pub fn push(&mut self, row: Row<'_>) {
        let value = row.value.unwrap_or_default();
        self.bytes.reserve(HEADER_BYTES + row.key.len() + value.len());
        self.bytes.extend_from_slice(&(row.key.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(&row.value.map_or(DELETED, |value| value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(row.key);
        self.bytes.extend_from_slice(value);
        self.rows += 1;
    }

    /// Moves all of `other`'s rows to the end of this one.
    pub fn append(&mut self, other: &mut Self) {
        self.bytes.append(&mut other.bytes);
        self.rows += std::mem::take(&mut other.rows);
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the rows so far and starts again.
    pub fn take(&mut self) -> RowBatch {
        let Self { bytes, rows } = std::mem::take(self);
        RowBatch { bytes: bytes.into(), rows }
    }
}

/// Row keys from `start`, inclusive, to `end`, exclusive. The default is every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Bytes,
    pub end: Option<Bytes>,
}
