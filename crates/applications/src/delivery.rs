//! Takes one page to every target, and then commits its checkpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::future::join_all;
use tailwater_connectors::targets::{Batch, Event, Fence, Ignored, Operation, Target};
use tailwater_document::{Value, write_json};
use tailwater_model::application::RetryPolicy;
use tailwater_model::events::Exception;
use tailwater_model::plain::KEPT_EXCEPTIONS;
use tailwater_model::{Error, ErrorKind, Result, UnixMillis, failpoint};

use crate::collection::Collection;
use crate::ledger::{Ledger, Progress};
use crate::repair::Repair;
use crate::retry::{Retries, is_deposed, reworded};

/// How much of a document or key an exception keeps.
const EXCEPTION_TEXT_BYTES: usize = 1024;
pub(crate) const LOOKUPS_AT_FIRST: usize = 1000;

#[derive(Clone)]
pub(crate) struct Outlet {
    pub name: String,
    pub channel: String,
    pub target: Arc<dyn Target>,
    pub retries: Option<RetryPolicy>,
}

/// The ledger's fence, which remembers whether it has let a write through.
struct Gate<'a> {
    ledger: &'a Ledger,
    has_opened: AtomicBool,
}

#[async_trait]
impl Fence for Gate<'_> {
    async fn confirm(&self) -> Result<()> {
        self.ledger.confirm().await?;
        failpoint::pass("application.before_write");
        self.has_opened.store(true, Ordering::SeqCst);
        Ok(())
    }
}

fn lacks_document(event: &Event<'_>) -> bool {
    event.operation != Operation::Delete && event.document.is_none()
}

impl Collection {
    pub async fn deliver_page(
        &self,
        events: &[Event<'_>],
        may_repeat: bool,
        advance: impl FnOnce(&mut Progress),
    ) -> Result<()> {
        let run = &self.flow.run;
        let gate = Gate { ledger: &run.ledger, has_opened: AtomicBool::new(false) };
        let written = self.write_page(events, may_repeat, &gate).await;
        let is_written = written.is_ok();
        let outcome = match written {
            Ok(exceptions) => {
                if !events.is_empty() {
                    failpoint::pass("application.before_checkpoint");
                }
                self.checkpoint(events.len(), &exceptions, advance).await
            }
            Err(error) => Err(error),
        };
        if let Err(error) = &outcome
            && gate.has_opened.load(Ordering::SeqCst)
        {
            run.is_dirty.store(true, Ordering::SeqCst);
            self.progress.lock().may_repeat = true;
            if is_deposed(error) || run.ledger.confirm().await.is_err() {
                Repair::start(self, events, is_written);
            }
        }
        outcome
    }

    /// An update of a collection that keeps no images is given the document as it is now. That is no older than the
    /// update, and any later change comes as an event of its own.
    async fn write_page(&self, mut events: &[Event<'_>], may_repeat: bool, gate: &Gate<'_>) -> Result<Vec<Exception>> {
        let (flow, mut exceptions, mut at_once) = (&self.flow, Vec::new(), LOOKUPS_AT_FIRST);
        if events.is_empty() {
            return Ok(exceptions);
        }
        let _turn = flow.run.until_halted(flow.deliveries.acquire()).await?;
        let ids: Vec<_> = events.iter().filter(|event| lacks_document(event)).map(|event| event.id).collect();
        let mut ids = &ids[..];
        while !ids.is_empty() {
            let reading = flow.reader.server.read_some(&self.namespace, ids, &mut at_once);
            let (read, documents) = flow.run.until_halted(reading).await??;
            let next_unread = events.iter().enumerate().filter(|(_, event)| lacks_document(event)).nth(read);
            let mut part = events[..next_unread.map_or(events.len(), |(index, _)| index)].to_vec();
            for event in part.iter_mut().filter(|event| lacks_document(event)) {
                event.document = documents.get(event.key).map(|document| Value::document(document));
            }
            (ids, events) = (&ids[read..], &events[part.len()..]);
            self.write_to_all(&part, may_repeat, gate, &mut exceptions).await?;
        }
        if !events.is_empty() {
            self.write_to_all(events, may_repeat, gate, &mut exceptions).await?;
        }
        Ok(exceptions)
    }

    async fn write_to_all(
        &self,
        events: &[Event<'_>],
        may_repeat: bool,
        gate: &Gate<'_>,
        exceptions: &mut Vec<Exception>,
    ) -> Result<()> {
        let batch = Batch { collection: &self.namespace, events, may_repeat };
        let outcomes = join_all(self.flow.outlets.iter().map(|outlet| self.write_to(outlet, batch, gate))).await;
        let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if let Some(cause) = errors.min_by_key(|error| error.kind == ErrorKind::Cancelled) {
            return Err(cause.clone());
        }
        let ignored: Vec<_> = outcomes.into_iter().flatten().flatten().collect();
        let kept = ignored.into_iter().rev().take(KEPT_EXCEPTIONS).rev();
        exceptions.extend(kept.map(|Ignored { event, error }| Exception {
            origin: self.flow.run.name.clone(),
            at: UnixMillis::now(),
            object: self.namespace.to_string(),
            position: shortened(events[event].id),
            error,
            data: events[event].document.map(shortened),
        }));
        exceptions.drain(..exceptions.len().saturating_sub(KEPT_EXCEPTIONS));
        Ok(())
    }

    /// While a target is out of reach, this holds the source back.
    async fn write_to(&self, outlet: &Outlet, mut batch: Batch<'_>, gate: &Gate<'_>) -> Result<Vec<Ignored>> {
        let run = &self.flow.run;
        let mut retries = Retries::new(run, outlet.retries);
        loop {
            let mut error = match outlet.target.write(&batch, gate).await {
                Ok(ignored) => return Ok(ignored),
                Err(error) if is_deposed(&error) => return Err(error),
                Err(error) => reworded(error, &outlet.name),
            };
            // A target that is out of request units is only slow.
            if error.kind == ErrorKind::LimitExceeded {
                error.kind = ErrorKind::SourceUnreachable;
            }
            batch.may_repeat |= gate.has_opened.load(Ordering::SeqCst);
            if let Err(error) = retries.after(error).await {
                // The other targets may be waiting for ever.
                run.halt();
                let kind = if error.kind == ErrorKind::Cancelled { error.kind } else { ErrorKind::SourceFailed };
                return Err(Error { kind, ..error });
            }
        }
    }
}

fn shortened(value: Value<'_>) -> String {
    let mut text = String::new();
    let _ = write_json(value, &mut text);
    text[..text.floor_char_boundary(EXCEPTION_TEXT_BYTES)].to_owned()
}
