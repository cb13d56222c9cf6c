//! Documents as rows under the keys of their ids.

use bytes::Bytes;
use tailwater_document::{Value, tag, write_key};
use tailwater_model::{Result, Row, RowBatch, RowBatchBuilder, ScanRange};

use super::errors::malformed;

/// Makes rows of one page of documents that come in the order of their ids.
pub(crate) struct SortedRows<'a> {
    rows: RowBatchBuilder,
    key: Vec<u8>,
    previous_key: Vec<u8>,
    last_id: Option<Value<'a>>,
    opens_cursor: bool,
    pub allows_repeated_ids: bool,
}

impl<'a> SortedRows<'a> {
    /// A cursor that resumes a range begins with the last row that was loaded.
    pub fn after(unread: &ScanRange, opens_cursor: bool, page_bytes: usize) -> Result<Self> {
        let (mut rows, mut previous_key) = (RowBatchBuilder::default(), Vec::new());
        rows.reserve(page_bytes + page_bytes / 16);
        if let Some(start) = unread.start.as_ref().filter(|_| unread.start_loaded) {
            key_of(Value::document(start), &mut previous_key)?;
        }
        Ok(Self { rows, key: Vec::new(), previous_key, last_id: None, opens_cursor, allows_repeated_ids: false })
    }

    /// Returns the document's id, or `None` if another document has it too.
    #[inline]
    pub fn push(&mut self, document: Value<'a>, is_wanted: bool) -> Result<Option<Value<'a>>> {
        let id = key_of(document, &mut self.key)?;
        let is_first = self.last_id.replace(id).is_none() && self.opens_cursor;
        let is_repeat = self.key == self.previous_key;
        // On a clustered collection the cursor has `MaxKey` too.
        if is_repeat && (is_first || id.tag == tag::MAX_KEY) {
            return Ok(Some(id));
        }
        if is_repeat && !self.allows_repeated_ids {
            return Ok(None);
        }
        if is_wanted {
            self.rows.push(Row { key: &self.key, value: Some(document.bytes) });
        }
        std::mem::swap(&mut self.key, &mut self.previous_key);
        Ok(Some(id))
    }

    /// The rows, and the last document's id.
    pub fn finish(mut self) -> (RowBatch, Option<Value<'a>>) {
        (self.rows.take(), self.last_id)
    }
}

/// Replaces `key` with that of the document's `_id`, and returns the `_id`.
pub(crate) fn key_of<'a>(document: Value<'a>, key: &mut Vec<u8>) -> Result<Value<'a>> {
    key.clear();
    document.get("_id").filter(|id| write_key(*id, key).is_ok()).ok_or_else(|| malformed("_id"))
}

pub(crate) fn id_document(id: Value<'_>) -> Bytes {
    let length = (id.bytes.len() + 10) as i32;
    [&length.to_le_bytes()[..], &[id.tag], b"_id\0", id.bytes, &[0]].concat().into()
}
