//! Turns pages of changes into rows. Each page is a transaction, so its token is committed with all of it.

use std::time::Duration;

use async_trait::async_trait;
use tailwater_document::{Value, tag};
use tailwater_model::{Error, Result, Row, RowBatch, SourcePosition, SourceTime, failpoint};

use super::changes::{Changes, Visible};
use super::clock;
use super::collection::Collection;
use super::deletes::Deletes;
use super::errors::no_change_streams;
use super::partition::Delivery;
use crate::bson_builder::Builder;
use crate::{Feed, FeedPage, Piece, PieceCutter};

const IDLE_WAIT: Duration = Duration::from_millis(250);
const INSERT: Value<'static> = Value { tag: tag::STRING, bytes: b"\x07\0\0\0insert\0" };
const DELETE: Value<'static> = Value { tag: tag::STRING, bytes: b"\x07\0\0\0delete\0" };

pub(super) struct ChangeFeed {
    changes: Changes,
    deletes: Deletes,
    whole_events: bool,
    cutter: PieceCutter,
    /// Held back until the pages before it have been handed over.
    failure: Option<Error>,
}

impl ChangeFeed {
    pub fn new(collection: &Collection, changes: Changes) -> Self {
        Self {
            cutter: PieceCutter::starting_at(changes.position()),
            changes,
            deletes: collection.deletes.clone(),
            whole_events: collection.tuning.whole_events,
            failure: None,
        }
    }

    fn read(&mut self, delivery: &Delivery) -> Result<()> {
        let mut event = Builder::default();
        delivery.visit(&self.deletes, |Visible { key, document_key, document, is_delete }| {
            let value = if self.whole_events {
                let operation = if is_delete { DELETE } else { INSERT };
                event.restart().value("operationType", operation).value("documentKey", document_key);
                Some(event.value("fullDocument", document).close().as_bytes())
            } else {
                (!is_delete).then_some(document.bytes)
            };
            self.cutter.push(Row { key, value });
            failpoint::pass("cosmos.after_event");
            Ok(())
        })?;
        self.cutter.end_transaction(|position| *position = self.changes.position());
        Ok(())
    }
}

#[async_trait]
impl Feed for ChangeFeed {
    async fn next_page(&mut self) -> Result<FeedPage> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let Ok(first) = tokio::time::timeout(IDLE_WAIT, self.changes.next()).await else {
            return Ok(FeedPage::default());
        };
        let (mut next, mut waiting, mut memory) = (first, self.changes.waiting(), Vec::new());
        loop {
            match next.and_then(|delivery| self.read(&delivery).map(|()| delivery.memory)) {
                Ok(share) => memory.extend(share.map(Into::into)),
                Err(error) => self.failure = Some(error),
            }
            if waiting == 0 || self.failure.is_some() {
                break;
            }
            (next, waiting) = (self.changes.next().await, waiting - 1);
        }
        let whole_as_of = self.changes.whole_as_of().filter(|_| self.failure.is_none());
        Ok(FeedPage { pieces: self.cutter.take(whole_as_of), memory, ..FeedPage::default() })
    }

    fn must_reach(&mut self, time: SourceTime) {
        self.changes.must_reach(time);
    }
}

/// The feed of API 3.2. It lets a load go on or end, and then says that there is nothing to follow.
#[derive(Default)]
pub(super) struct EndOfLoad {
    has_ended: bool,
}

#[async_trait]
impl Feed for EndOfLoad {
    async fn next_page(&mut self) -> Result<FeedPage> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Err(no_change_streams());
        }
        let to = SourcePosition { token: None, whole_through: clock::tick() };
        let pieces = vec![Piece::Commit { rows: RowBatch::default(), to, whole_as_of: None }];
        Ok(FeedPage { pieces, ..FeedPage::default() })
    }

    fn must_reach(&mut self, time: SourceTime) {
        clock::observe(time);
    }
}
