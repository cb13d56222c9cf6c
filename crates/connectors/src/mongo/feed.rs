//! Turns change events into rows.

use async_trait::async_trait;
use bson::doc;
use tailwater_document::{Value, tag};
use tailwater_model::{Error, ErrorKind, Result, Row, SourcePosition, SourceTime};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Collection;
use super::change_cursor::{Batch, ChangeCursor};
use super::errors::{RELOAD, collection_gone, foreign_shard_key, malformed};
use super::fetcher::{Fetcher, stopped};
use super::reply::{Reply, Token, just_before};
use super::scan::key_of;
use crate::{Feed, FeedPage, PieceCutter};

/// Small batches that arrive during one commit share the next. Large ones are limited by the node's memory.
const PREFETCHED_BATCHES: usize = 8;

pub(super) struct ChangeFeed {
    collection: Collection,
    batches: mpsc::Receiver<Result<Batch>>,
    /// Aborts the fetching task on drop.
    _fetcher: JoinSet<()>,
    cutter: PieceCutter,
    /// The cluster time of a transaction that may have more events.
    open_at: Option<SourceTime>,
    last_token: String,
    key: Vec<u8>,
    /// Held back until the events before it have been handed over.
    failure: Option<Error>,
}

#[derive(Default)]
struct Event<'a> {
    token: Option<Value<'a>>,
    operation: &'a [u8],
    key: Option<Value<'a>>,
    document: Option<Value<'a>>,
    in_transaction: bool,
}

impl<'a> Event<'a> {
    fn parse(event: Value<'a>) -> Result<Self> {
        let mut parsed = Self::default();
        for field in event.fields() {
            let (name, value) = field.map_err(|_| malformed("event"))?;
            match name {
                b"_id" => parsed.token = Some(value),
                b"operationType" => parsed.operation = value.as_str_bytes().unwrap_or_default(),
                b"documentKey" => parsed.key = Some(value),
                b"fullDocument" if value.tag == tag::DOCUMENT => parsed.document = Some(value),
                b"txnNumber" => parsed.in_transaction = true,
                _ => {}
            }
        }
        Ok(parsed)
    }
}

impl ChangeFeed {
    pub async fn open(collection: &Collection, from: &SourcePosition) -> Result<Self> {
        // With its description, a large update would not fit into a reply.
        let needed = doc! { "$project": { "operationType": 1, "documentKey": 1, "fullDocument": 1, "txnNumber": 1 } };
        let stages = vec![needed];
        let cursor = ChangeCursor::open(collection, from, stages.clone()).await?;
        let (fetched, batches) = mpsc::channel(PREFETCHED_BATCHES);
        let mut fetcher = JoinSet::new();
        fetcher.spawn(Fetcher { collection: collection.clone(), stages, batches: fetched }.run(cursor));
        Ok(Self {
            collection: collection.clone(),
            batches,
            _fetcher: fetcher,
            cutter: PieceCutter::starting_at(from.clone()),
            open_at: None,
            last_token: String::new(),
            key: Vec::new(),
            failure: None,
        })
    }

    fn read_batch(&mut self, batch: &Batch) -> Result<()> {
        let reply = Reply::new(&batch.reply);
        for event in reply.documents()? {
            let event = Event::parse(event?)?;
            let token = Token::new(event.token)?;
            if batch.ends_slice && token.time > batch.whole_through {
                break;
            }
            self.read_event(event, token)?;
        }
        if batch.ends_slice {
            self.open_at = None;
            let end = SourcePosition { token: None, whole_through: batch.whole_through };
            self.cutter.end_transaction(|position| *position = end);
            return Ok(());
        }
        let token = reply.post_batch_token()?;
        if self.open_at.is_some_and(|time| time == token.time && !batch.ends_transaction) {
            return Ok(());
        }
        // A token that has not moved past anything may be one tick ahead of the source, and is not worth keeping.
        if self.open_at.is_some() || batch.whole_through > self.cutter.position().whole_through {
            token.data.clone_into(&mut self.last_token);
            self.end_transaction(batch.whole_through);
        }
        Ok(())
    }

    fn read_event(&mut self, event: Event<'_>, token: Token<'_>) -> Result<()> {
        if self.open_at.is_some_and(|time| time != token.time) {
            self.end_transaction(just_before(token.time));
        }
        let value = match event.operation {
            b"insert" | b"update" | b"replace" => Some(event.document.ok_or_else(|| self.image_missing())?.bytes),
            b"delete" => None,
            b"drop" | b"dropDatabase" => return Err(collection_gone("dropped")),
            b"rename" => return Err(collection_gone("renamed, or replaced by a rename")),
            b"invalidate" => return Err(collection_gone("dropped, renamed or replaced")),
            _ => return Err(malformed("operation type")),
        };
        let key = event.key.ok_or_else(|| malformed("document key"))?;
        if key.fields().nth(1).is_some() {
            return Err(foreign_shard_key(&self.collection.namespace()));
        }
        key_of(key, &mut self.key)?;
        self.cutter.push(Row { key: &self.key, value });
        token.data.clone_into(&mut self.last_token);
        // On a sharded source, other shards' events can fall between a transaction's.
        if event.in_transaction || self.open_at.is_some() {
            self.open_at = Some(token.time);
        } else {
            self.end_transaction(just_before(token.time));
        }
        Ok(())
    }

    fn end_transaction(&mut self, whole_through: SourceTime) {
        self.open_at = None;
        self.cutter.end_transaction(|position| {
            position.token.get_or_insert_default().clone_from(&self.last_token);
            position.whole_through = position.whole_through.max(whole_through);
        });
    }

    fn image_missing(&self) -> Error {
        let message = "history lost, an update has no post-image: images were off at the time, or have expired";
        let enable = self.collection.enable_images_command();
        Error::new(ErrorKind::HistoryLost, message).with_hint(format!("Turn them on with {enable}. {RELOAD}"))
    }
}

#[async_trait]
impl Feed for ChangeFeed {
    async fn next_page(&mut self) -> Result<FeedPage> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }

        let mut next = Some(self.batches.recv().await.ok_or_else(stopped)?);
        let (mut whole_as_of, mut memory, mut waiting) = (None, None, self.batches.len());
        while let Some(batch) = next.take() {
            let read = batch.and_then(|batch| match batch.memory {
                Some(_) => tokio::task::block_in_place(|| self.read_batch(&batch)).map(|()| batch),
                None => self.read_batch(&batch).map(|()| batch),
            });
            match read {
                Ok(batch) => (whole_as_of, memory) = (Some(batch.whole_as_of), batch.memory),
                Err(error) => (whole_as_of, self.failure) = (None, Some(error)),
            }
            if self.failure.is_none() && memory.is_none() && waiting > 0 {
                waiting -= 1;
                next = self.batches.try_recv().ok();
            }
        }
        Ok(FeedPage {
            pieces: self.cutter.take(whole_as_of),
            memory: memory.into_iter().map(Into::into).collect(),
            ..FeedPage::default()
        })
    }
}
