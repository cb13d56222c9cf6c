//! Reads one range of the `_id` index.
//!
//! Index bounds cover ids of every type, where `$gt` would match one type only. The exception is the id
//! `MaxKey`: given a lower bound alone, the server makes that the upper one, exclusive. So it is read by itself.

use async_trait::async_trait;
use bson::{RawBson, RawDocument, RawDocumentBuf, cstr, doc, rawdoc};
use bytes::Bytes;
use futures::StreamExt;
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use tailwater_document::{Value, tag, write_key};
use tailwater_model::{Error, ErrorKind, Result, Row, RowBatchBuilder, ScanRange, SourcePosition, SourceTime};

use super::Collection;
use super::change_cursor::ChangeCursor;
use super::errors::{classify, collection_gone, foreign_shard_key, malformed};
use super::reply::{Reply, Token, timestamp};
use crate::{Scan, ScanPage};

pub(crate) struct IndexScan {
    namespace: String,
    cursor: RawBatchCursor,
    first_batch: Option<RawBatch>,
    unread: ScanRange,
    /// The reply to the query for the id `MaxKey`, if the range has that id and the cursor does not.
    greatest: Option<RawDocumentBuf>,
}

impl IndexScan {
    pub async fn open(collection: &Collection, unread: ScanRange, feed: &SourcePosition) -> Result<Self> {
        let now = collection.time_at("majority").await?;
        let feed_time = feed.token.as_deref().map(Token::parse).transpose()?.map(|token| token.time);
        if Some(now) < feed_time.max(Some(feed.whole_through)) {
            return Err(Error::new(ErrorKind::SourceUnreachable, "the primary is behind what the table already holds"));
        }
        let mut command = collection.find_command();
        command.append(cstr!("hint"), rawdoc! { "_id": 1 });
        command.append(cstr!("readConcern"), rawdoc! { "level": "majority", "afterClusterTime": timestamp(now) });
        let mut greatest = None;
        if unread.start.is_some() && unread.end.is_none() {
            let mut command = command.clone();
            command.append(cstr!("filter"), rawdoc! { "_id": RawBson::MaxKey });
            greatest = Some(collection.run(command, collection.deployment.reads.clone()).await?);
        }
        command.append(cstr!("batchSize"), i32::MAX);
        // A router merges its shards' cursors in order only if told to.
        command.append(cstr!("sort"), rawdoc! { "_id": 1 });
        for (name, bound) in [(cstr!("min"), &unread.start), (cstr!("max"), &unread.end)] {
            if let Some(bound) = bound {
                command.append(name, RawDocument::from_bytes(bound).map_err(|_| malformed("_id"))?);
            }
        }
        let find = collection.database.run_raw_cursor_command(command);
        let mut cursor =
            find.selection_criteria(collection.deployment.reads.clone()).batch().await.map_err(classify)?;
        let first_batch = next_batch(&mut cursor).await?;
        if collection.uuid.is_none() {
            let opened_by = Reply::new(first_batch.as_raw_document()).operation_time()?;
            ensure_same_collection(collection, feed.whole_through, opened_by).await?;
        }
        Ok(Self { namespace: collection.namespace(), cursor, first_batch: Some(first_batch), unread, greatest })
    }

    /// A cursor that resumes a range begins with the last row that was loaded.
    fn read(&mut self, batch: &RawDocument, opens_cursor: bool) -> Result<ScanPage> {
        let reply = Reply::new(batch);
        let (mut rows, mut key, mut last_id) = (RowBatchBuilder::default(), Vec::new(), None);
        rows.reserve(batch.as_bytes().len() + batch.as_bytes().len() / 16);
        let mut previous = Vec::new();
        if let Some(start) = self.unread.start.as_ref().filter(|_| self.unread.start_loaded) {
            key_of(Value::document(start), &mut previous)?;
        }
        let is_last = reply.cursor_id()? == 0;
        let greatest = self.greatest.as_deref().filter(|_| is_last).map(Reply::new);
        for document in reply.documents()?.chain(greatest.map(Reply::documents).transpose()?.into_iter().flatten()) {
            let document = document?;
            let id = key_of(document, &mut key)?;
            let is_first = last_id.replace(id).is_none() && opens_cursor;
            // On a clustered collection the cursor has `MaxKey` too.
            let may_repeat = is_first || id.tag == tag::MAX_KEY;
            if key != previous {
                rows.push(Row { key: &key, value: Some(document.bytes) });
            } else if !may_repeat {
                return Err(foreign_shard_key(&self.namespace).context("an _id occurs twice"));
            }
            std::mem::swap(&mut key, &mut previous);
        }
        if let Some(id) = last_id {
            (self.unread.start, self.unread.start_loaded) = (Some(id_document(id)), true);
        }
        let has_more = !is_last && last_id.is_none_or(|id| id.tag != tag::MAX_KEY);
        let scanned_at =
            reply.operation_time()?.max(greatest.map(Reply::operation_time).transpose()?.unwrap_or_default());
        Ok(ScanPage { rows: rows.take(), unread: has_more.then(|| self.unread.clone()), scanned_at })
    }
}

#[async_trait]
impl Scan for IndexScan {
    async fn next_page(&mut self) -> Result<ScanPage> {
        let opens_cursor = self.first_batch.is_some();
        let batch = match self.first_batch.take() {
            Some(batch) => batch,
            None => next_batch(&mut self.cursor).await?,
        };
        tokio::task::block_in_place(|| self.read(batch.as_raw_document(), opens_cursor))
    }
}

/// Only a reply with no cursor ends a scan. Any other end is an error.
async fn next_batch(cursor: &mut RawBatchCursor) -> Result<RawBatch> {
    let ended = || Error::new(ErrorKind::SourceUnreachable, "a scan's cursor was lost");
    cursor.next().await.ok_or_else(ended)?.map_err(classify)
}

/// Replaces `key` with that of the document's `_id`, and returns the `_id`.
pub(crate) fn key_of<'a>(document: Value<'a>, key: &mut Vec<u8>) -> Result<Value<'a>> {
    key.clear();
    document.get("_id").filter(|id| write_key(*id, key).is_ok()).ok_or_else(|| malformed("_id"))
}

fn id_document(id: Value<'_>) -> Bytes {
    let length = (id.bytes.len() + 10) as i32;
    [&length.to_le_bytes()[..], &[id.tag], b"_id\0", id.bytes, &[0]].concat().into()
}

/// Without a UUID to insist on, the oplog shows whether a cursor opened by `until` is on the feed's collection.
async fn ensure_same_collection(collection: &Collection, after: SourceTime, until: SourceTime) -> Result<()> {
    let endings = doc! { "$match": { "operationType": { "$in": ["drop", "rename", "dropDatabase", "invalidate"] } } };
    let from = SourcePosition { token: None, whole_through: after };
    let mut cursor = ChangeCursor::open(collection, &from, vec![endings]).await?;
    loop {
        let batch = cursor.next_batch().await?;
        if !batch.is_empty {
            return Err(collection_gone("dropped, renamed or replaced"));
        }
        if batch.whole_through >= until {
            return Ok(());
        }
    }
}
