//! Reads one range of the `_id` index.
//!
//! Index bounds cover ids of every type, where `$gt` would match one type only. The exception is the id
//! `MaxKey`: given a lower bound alone, the server makes that the upper one, exclusive. So it is read by itself.

use async_trait::async_trait;
use bson::{RawBson, RawDocument, RawDocumentBuf, cstr, doc, rawdoc};
use futures::StreamExt;
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use tailwater_document::tag;
use tailwater_model::{Error, ErrorKind, Result, ScanRange, SourcePosition, SourceTime};

use super::Collection;
use super::change_cursor::ChangeCursor;
use super::errors::{classify, collection_gone, foreign_shard_key, malformed};
use super::reply::{Reply, Token, timestamp};
use super::sorted_rows::{SortedRows, id_document};
use crate::{Scan, ScanPage};

pub(crate) struct IndexScan {
    namespace: String,
    cursor: RawBatchCursor,
    first_batch: Option<RawBatch>,
    unread: ScanRange,
    /// The reply to the query for the id `MaxKey`, if the range has that id and the cursor does not.
    greatest: Option<RawDocumentBuf>,
    /// An application passes documents on, and needs no key.
    allows_repeated_ids: bool,
    /// A standalone server, which only an application loads from, has no cluster time.
    has_times: bool,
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
        let has_times = now != SourceTime::default();
        if has_times {
            command.append(cstr!("readConcern"), rawdoc! { "level": "majority", "afterClusterTime": timestamp(now) });
        }
        let filter = collection.tuning.filter.as_ref().map(RawDocument::from_bytes).transpose();
        let filter = filter.map_err(|_| Error::new(ErrorKind::Invalid, "the filter is not a BSON document"))?;
        let mut greatest = None;
        if unread.start.is_some() && unread.end.is_none() {
            let (mut command, filter) = (command.clone(), filter.map(RawDocument::to_owned).unwrap_or_default());
            command.append(cstr!("filter"), rawdoc! { "_id": RawBson::MaxKey, "$and": [filter] });
            greatest = Some(collection.run(command, collection.deployment.reads.clone()).await?);
        }
        if let Some(filter) = filter {
            command.append(cstr!("filter"), filter);
        }
        let fetch_size = collection.tuning.fetch_size.map(|size| size.clamp(1, i32::MAX as usize) as u32);
        command.append(cstr!("batchSize"), fetch_size.map_or(i32::MAX, |size| size as i32));
        // A router merges its shards' cursors in order only if told to.
        command.append(cstr!("sort"), rawdoc! { "_id": 1 });
        for (name, bound) in [(cstr!("min"), &unread.start), (cstr!("max"), &unread.end)] {
            if let Some(bound) = bound {
                command.append(name, RawDocument::from_bytes(bound).map_err(|_| malformed("_id"))?);
            }
        }
        let mut find = collection.database.run_raw_cursor_command(command);
        if let Some(size) = fetch_size {
            find = find.batch_size(size);
        }
        let mut cursor =
            find.selection_criteria(collection.deployment.reads.clone()).batch().await.map_err(classify)?;
        let first_batch = next_batch(&mut cursor).await?;
        if has_times && collection.uuid.is_none() {
            let opened_by = Reply::new(first_batch.as_raw_document()).operation_time()?;
            ensure_same_collection(collection, feed.whole_through, opened_by).await?;
        }
        let (namespace, allows_repeated_ids) = (collection.namespace(), collection.tuning.whole_events);
        Ok(Self { namespace, cursor, first_batch: Some(first_batch), unread, greatest, allows_repeated_ids, has_times })
    }

    fn read(&mut self, batch: &RawDocument, opens_cursor: bool) -> Result<ScanPage> {
        let reply = Reply::new(batch);
        let mut rows = SortedRows::after(&self.unread, opens_cursor, batch.as_bytes().len())?;
        rows.allows_repeated_ids = self.allows_repeated_ids;
        let is_last = reply.cursor_id()? == 0;
        let greatest = self.greatest.as_deref().filter(|_| is_last).map(Reply::new);
        for document in reply.documents()?.chain(greatest.map(Reply::documents).transpose()?.into_iter().flatten()) {
            let id = rows.push(document?, true)?;
            id.ok_or_else(|| foreign_shard_key(&self.namespace).context("an _id occurs twice"))?;
        }
        let (rows, last_id) = rows.finish();
        if let Some(id) = last_id {
            (self.unread.start, self.unread.start_loaded) = (Some(id_document(id)), true);
        }
        let has_more = !is_last && last_id.is_none_or(|id| id.tag != tag::MAX_KEY);
        let mut scanned_at = SourceTime::default();
        for reply in [reply].into_iter().chain(greatest).filter(|_| self.has_times) {
            scanned_at = scanned_at.max(reply.operation_time()?);
        }
        Ok(ScanPage { rows, unread: has_more.then(|| self.unread.clone()), scanned_at })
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
