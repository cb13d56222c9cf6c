//! Reads a collection in the order of `_id`, which puts the two documents of a repeated id side by side.
//!
//! Cosmos DB does not document index bounds, and `$gte` matches one family of types only. So a scan that resumes
//! reads the rest of its last id's family, and then the ids of the types that it has not met. That assumes nothing of
//! how the service orders the families. A range's start is `{_id, types}`: the last id, and the types so far.

use async_trait::async_trait;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, cstr, rawdoc};
use tailwater_document::Value;
use tailwater_model::{Result, RowBatch, ScanRange};

use super::collection::Collection;
use super::cursor::{Cursor, EMPTY_PAGE_PAUSE};
use super::errors::{malformed, repeated_id};
use super::{clock, raw};
use crate::mongo::reply::Reply;
use crate::mongo::sorted_rows::SortedRows;
use crate::{Scan, ScanPage};

pub(super) struct SortedScan {
    collection: Collection,
    unread: ScanRange,
    types: Vec<u8>,
    /// Whether the last id's family may have more.
    is_in_family: bool,
    cursor: Option<Cursor>,
    /// Whether the cursor reads only the rest of one family.
    ends_with_family: bool,
    /// Whether the next document is its cursor's first, and so may be the last one loaded.
    may_repeat: bool,
    is_checked: bool,
}

impl SortedScan {
    pub fn new(collection: Collection, unread: ScanRange) -> Result<Self> {
        let types = match &unread.start {
            Some(start) => Value::document(start).get("types").and_then(Value::as_binary).map(|(_, types)| types),
            None => Some(&[][..]),
        };
        let (types, is_in_family) = (types.ok_or_else(|| malformed("range"))?.to_vec(), unread.start.is_some());
        Ok(Self {
            collection,
            unread,
            types,
            is_in_family,
            cursor: None,
            ends_with_family: false,
            may_repeat: false,
            is_checked: false,
        })
    }

    /// What the ids that are left have in common, if any have been read.
    fn bound(&self) -> Option<RawDocumentBuf> {
        let last = Value::document(self.unread.start.as_ref()?).get("_id")?;
        Some(if !self.is_in_family {
            let met: Vec<_> =
                self.types.iter().map(|tag| rawdoc! { "_id": { "$type": i32::from(*tag as i8) } }).collect();
            raw::list("$nor", met.iter().map(|condition| Value::document(condition.as_bytes())))
        } else if last.as_f64().is_some_and(f64::is_nan) {
            // It sorts before all numbers, and compares with none.
            rawdoc! { "_id": { "$gte": f64::NEG_INFINITY } }
        } else {
            rawdoc! { "_id": raw::document([("$gte", last)]) }
        })
    }

    async fn attempt(&mut self) -> Result<(Cursor, RawDocumentBuf)> {
        let size = self.collection.fetch_size();
        if let Some(mut cursor) = self.cursor.take() {
            let reply = cursor.more(size, None).await?;
            return Ok((cursor, reply));
        }
        let bound = self.bound();
        let conditions = [bound.as_ref().map(|bound| bound.as_bytes()), self.collection.tuning.filter.as_deref()];
        let mut command = self.collection.find_command(conditions.into_iter().flatten());
        command.append(cstr!("sort"), rawdoc! { "_id": 1 });
        command.append(cstr!("batchSize"), size as i32);
        (self.may_repeat, self.ends_with_family) = (true, self.is_in_family);
        self.collection.open_cursor(&command).await
    }

    /// Returns the rows, and whether the page had any document.
    fn read(&mut self, reply: &RawDocumentBuf) -> Result<(RowBatch, bool)> {
        let mut rows = SortedRows::after(&self.unread, self.may_repeat, reply.as_bytes().len())?;
        let mut text = String::new();
        for document in Reply::new(reply).documents()? {
            let document = document?;
            let is_wanted = !self.collection.deletes.marks(document, &mut text);
            let id = rows.push(document, is_wanted)?.ok_or_else(|| repeated_id(&self.collection.namespace()))?;
            if !self.types.contains(&id.tag) {
                self.types.push(id.tag);
            }
        }
        let (rows, last_id) = rows.finish();
        if let Some(id) = last_id {
            let mut start = raw::document([("_id", id)]);
            start.append(cstr!("types"), Binary { subtype: BinarySubtype::Generic, bytes: self.types.clone() });
            (self.unread.start, self.unread.start_loaded) = (Some(start.into_bytes().into()), true);
            (self.may_repeat, self.is_in_family) = (false, true);
        }
        Ok((rows, last_id.is_some()))
    }

    /// Asks for the greatest id, which is cheap, where looking for other types may read every id.
    async fn has_other_types(&self) -> Result<bool> {
        let name = self.collection.name.as_str();
        let command = rawdoc! { "find": name, "sort": { "_id": -1 }, "projection": { "_id": 1 }, "limit": 1 };
        let pages = self.collection.find_all(&command).await?;
        let greatest = pages.documents()?.first().and_then(|document| document.get("_id"));
        Ok(greatest.is_some_and(|id| !self.types.contains(&id.tag)))
    }
}

#[async_trait]
impl Scan for SortedScan {
    async fn next_page(&mut self) -> Result<ScanPage> {
        let mut backoff = self.collection.account.client.backoff();
        let (cursor, reply) = loop {
            match self.attempt().await {
                Ok(opened) => break opened,
                Err(error) => backoff.after(error).await?,
            }
        };
        let (rows, has_documents) = self.read(&reply)?;
        let mut has_more = cursor.is_open();
        if has_more {
            self.cursor = Some(cursor);
            if !has_documents {
                tokio::time::sleep(EMPTY_PAGE_PAUSE).await;
            }
        } else if self.ends_with_family {
            (has_more, self.is_in_family) = (self.has_other_types().await?, false);
        }
        // A query of a collection that is gone finds nothing, and one of its successor finds the wrong documents.
        if !std::mem::replace(&mut self.is_checked, true) || !has_more {
            self.collection.ensure_same().await?;
        }
        Ok(ScanPage { rows, unread: has_more.then(|| self.unread.clone()), scanned_at: clock::tick() })
    }
}
