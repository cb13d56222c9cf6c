//! One read of a change stream: from a position, to a limit or to where the source stood at the start.
//!
//! It ends only between transactions, and its position says exactly which events it has given. So an event that cannot
//! be given ends the read before it, and fails the read that has nothing else to give.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tailwater_document::Value;
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, Result, SourcePosition, SourceTime};
use tokio::sync::Semaphore;

use super::change::{Change, Fragments, watch};
use super::rows::{Content, Event, EventRows};
use crate::Events;
use crate::mongo::Collection;
use crate::mongo::change_cursor::{Batch, ChangeCursor};
use crate::mongo::errors::{collection_gone, foreign_shard_key, malformed};
use crate::mongo::fetcher::Batches;
use crate::mongo::reply::ending;
use crate::mongo::reply::{Token, just_before};
use crate::sources::FeedLimits;

/// Up to this limit, more would be fetched ahead than is wanted.
const SHORT_READ_ROWS: u64 = 50_000;
const GUESSED_EVENT_BYTES: usize = 1024;
/// One being fetched and one being read.
const LARGE_PAGES: usize = 2;

pub(super) async fn read(
    collection: Collection,
    from: &ReadPosition,
    request: &ReadRequest,
    rows: EventRows,
) -> Result<Events> {
    // With the UUID this would fail after a drop, and the events before that are still to be read.
    let horizon = Collection { uuid: None, ..collection.clone() }.time_at("local").await?;
    let (mut watch, after) = (watch(&collection, &rows), from.source.whole_through);
    if after >= horizon {
        return Ok(stream::iter([Ok(EventPage { end: Some(from.clone()), ..EventPage::default() })]).boxed());
    }
    let fetching = if request.limit.is_some_and(|limit| limit <= SHORT_READ_ROWS) {
        let mut cursor = ChangeCursor::open_after(&watch, after).await?;
        cursor.stop_after(horizon, GUESSED_EVENT_BYTES);
        Fetching::OnDemand(Box::new(cursor))
    } else {
        // A statement waits on its client, and must not hold the pages that the node's feeds need meanwhile.
        watch.limits =
            Arc::new(FeedLimits { large_pages: Arc::new(Semaphore::new(LARGE_PAGES)), catch_ups: Semaphore::new(1) });
        Fetching::Ahead(Batches::after(watch, after))
    };
    let reader = Reader {
        collection,
        rows,
        detailed_ops: request.detailed_ops,
        limit: request.limit.unwrap_or(u64::MAX),
        horizon,
        position: from.clone(),
        given: 0,
        open_at: None,
        fragments: Fragments::default(),
    };
    let next = |state: Option<(Reader, Fetching)>| async move {
        let Some((mut reader, mut fetching)) = state else { return Ok::<_, Error>(None) };
        let batch = match &mut fetching {
            Fetching::OnDemand(cursor) => cursor.next_batch().await?,
            Fetching::Ahead(batches) => batches.next().await?,
        };
        let has_ended = tokio::task::block_in_place(|| reader.take_batch(&batch))?;
        let mut pages = reader.rows.take();
        pages.extend(has_ended.then(|| EventPage { end: Some(reader.position.clone()), ..EventPage::default() }));
        Ok(Some((stream::iter(pages).map(Ok), (!has_ended).then_some((reader, fetching)))))
    };
    Ok(stream::try_unfold(Some((reader, fetching)), next).try_flatten().boxed())
}

enum Fetching {
    OnDemand(Box<ChangeCursor>),
    Ahead(Batches),
}

struct Reader {
    collection: Collection,
    rows: EventRows,
    detailed_ops: bool,
    limit: u64,
    horizon: SourceTime,
    /// Just after the events that have been given.
    position: ReadPosition,
    given: u64,
    /// The time of a transaction that may have more events.
    open_at: Option<SourceTime>,
    fragments: Fragments,
}

/// Each `take` returns whether the read has ended.
impl Reader {
    fn take_batch(&mut self, batch: &Batch) -> Result<bool> {
        for event in batch.events()? {
            let (event, token) = event?;
            let change = Change::parse(event, token)?;
            let has_ended = match change.split {
                None => self.take_event(&change, token, batch.through_router)?,
                Some(split) => match self.fragments.add(event, split, token)? {
                    Some((whole, token)) => {
                        let token = Token::parse(&token)?;
                        self.take_event(&Change::parse(Value::document(&whole), token)?, token, batch.through_router)?
                    }
                    None => false,
                },
            };
            if has_ended {
                return Ok(true);
            }
        }
        Ok(self.take_time(batch.whole_through))
    }

    /// Notes that every event up to this time has been taken.
    fn take_time(&mut self, whole_through: SourceTime) -> bool {
        if whole_through > self.position.source.whole_through {
            self.position.source = SourcePosition { token: None, whole_through };
        }
        self.open_at = self.open_at.filter(|time| *time > whole_through);
        self.open_at.is_none() && (self.given >= self.limit || whole_through >= self.horizon)
    }

    fn take_event(&mut self, change: &Change<'_>, token: Token<'_>, through_router: bool) -> Result<bool> {
        if self.take_time(just_before(token.time)) {
            return Ok(true);
        }
        let was_given = token.is_within(&self.position.source);
        let event = match ending(change.operation) {
            Some(how) if was_given || !self.detailed_ops => Err(collection_gone(how)),
            Some(_) => Ok(Event { op: "T", ..change.event }),
            None if was_given => return Ok(false),
            None => self.event_of(change, token, through_router),
        };
        let event = match event {
            Err(_) if self.given > 0 && self.open_at.is_none() => return Ok(true),
            other => other?,
        };
        self.rows.push(&event)?;
        self.given += 1;
        token.data.clone_into(self.position.source.token.get_or_insert_default());
        // On a sharded source, other shards' events can fall between a transaction's.
        self.open_at = self.open_at.or(change.in_transaction.then_some(token.time));
        Ok(event.op == "T" || self.open_at.is_none() && self.given >= self.limit)
    }

    fn event_of<'a>(&self, change: &Change<'a>, token: Token<'_>, through_router: bool) -> Result<Event<'a>> {
        let (op, has_before, has_after) = match change.operation {
            b"insert" if token.time <= self.position.snapshot_through => ("U", false, true),
            b"insert" => ("I", false, true),
            b"replace" if self.detailed_ops => ("R", true, true),
            b"update" | b"replace" => ("U", true, true),
            b"delete" => ("D", true, false),
            _ => return Err(malformed("operation type")),
        };
        let event = Event { op, ..change.event };
        // A deployment that was set up anew has no event for that. Resharding changes the UUID and nothing else.
        if self.given == 0 && !through_router && token.is_of_another(self.collection.uuid.as_deref()) {
            return Err(collection_gone("replaced"));
        }
        if event.key.ok_or_else(|| malformed("document key"))?.fields().nth(1).is_some() {
            return Err(foreign_shard_key(&self.collection.namespace()));
        }
        if has_after && event.document.is_none() && self.rows.wants(Content::Document) {
            return Err(image_missing("post"));
        }
        if has_before && event.before.is_none() && self.rows.wants(Content::Before) {
            return Err(image_missing("pre"));
        }
        Ok(event)
    }
}

fn image_missing(which: &str) -> Error {
    let message = format!("history lost, a change has no {which}-image: images were off at the time, or have expired");
    Error::new(ErrorKind::HistoryLost, message)
}
