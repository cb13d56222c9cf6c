//! Reads one physical partition's change stream.
//!
//! A page *looks like the end* if it has events but fewer than were asked for, or if it is empty while the service
//! answers a [`Probe`]. That is enough to measure lag by. `SYNC` needs a [`Proof`].

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailwater_model::{Result, SourceTime, UnixMillis};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};

use super::changes::Rigour;
use super::collection::Collection;
use super::cursor::Cursor;
use super::page::ChangePage;
use super::position::{Place, Witness};
use super::probe::Probe;
use super::proof::{Proof, QUIET_PAUSE, Survey};
use super::{Backoff, clock};

/// How long the service may wait for an event.
pub(super) const BRIEF_WAIT: Duration = Duration::from_millis(100);
/// Every empty page costs request units, so an idle partition is asked less and less often.
const MIN_IDLE_PAUSE: Duration = Duration::from_millis(5);
const MAX_IDLE_PAUSE: Duration = Duration::from_millis(400);
const LAG_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A partition that keeps up asks for no more than this, and needs no share of the node's memory.
const SMALL_PAGE_BYTES: usize = 512 << 10;
const LARGE_PAGE_BYTES: usize = 4 << 20;

/// A page that has been screened, and where it leaves its partition.
pub(super) struct Delivery {
    pub partition: usize,
    pub page: ChangePage,
    /// The keys of the documents that pass the filter, if there is one.
    pub matching: Option<HashSet<Vec<u8>>>,
    pub standing: Standing,
    pub memory: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Standing {
    pub place: Place,
    pub whole_through: SourceTime,
    pub whole_as_of: Option<UnixMillis>,
}

/// What the partitions of one feed share.
pub(super) struct Shared {
    pub collection: Collection,
    pub partitions: usize,
    /// The paths other than `_id`.
    pub shard_key: Vec<String>,
    pub rigour: Rigour,
    pub probe: Probe,
    pub surveys: watch::Sender<Option<Arc<Survey>>>,
    pub deliveries: mpsc::Sender<Result<Delivery>>,
}

pub(super) struct Partition {
    shared: Arc<Shared>,
    index: usize,
    standing: Standing,
    cursor: Option<Cursor>,
    /// The mean size of the latest events.
    event_bytes: usize,
    is_behind: bool,
    proof: Option<Proof>,
    probe_backoff: Backoff,
}

impl Partition {
    pub fn new(shared: Arc<Shared>, index: usize, standing: Standing) -> Self {
        let (probe_backoff, event_bytes) = (shared.collection.account.client.backoff(), SMALL_PAGE_BYTES / 128);
        Self { shared, index, standing, cursor: None, event_bytes, is_behind: false, proof: None, probe_backoff }
    }

    /// Returns only with an error, or when nobody listens.
    pub async fn run(mut self) -> Result<()> {
        let shared = self.shared.clone();
        let (collection, mut surveys) = (&shared.collection, shared.surveys.subscribe());
        let (mut idle_pause, mut probed_at) = (MIN_IDLE_PAUSE, None::<Instant>);
        loop {
            if self.proof.is_none() {
                let survey = surveys.borrow_and_update().clone();
                self.proof = survey.filter(|survey| survey.time > self.standing.whole_through).map(Proof::new);
            }
            let (before, asked_at, asked_as_of) = (self.standing.clone(), clock::tick(), UnixMillis::now());
            let (page, memory) = self.fetch().await?;
            self.move_past(&page);

            let mut looks_like_end = !page.is_empty() && !self.is_behind;
            if page.is_empty()
                && (self.proof.is_some() || probed_at.is_none_or(|at| at.elapsed() >= LAG_CHECK_INTERVAL))
            {
                (looks_like_end, probed_at) = (self.probe().await?, Some(Instant::now()));
            }
            if looks_like_end {
                self.standing.whole_as_of = Some(asked_as_of);
                if shared.rigour == Rigour::Lenient {
                    self.standing.whole_through = asked_at;
                }
            }
            self.advance_proof(&page, looks_like_end).await?;

            let matching = collection.matching_keys(&page).await?;
            // Last, so that a later document of the same id in another partition cannot overtake this page.
            collection.ensure_unique_ids(&page, &shared.shard_key).await?;
            let is_idle = page.is_empty();
            if !is_idle || self.standing != before {
                let delivery =
                    Delivery { partition: self.index, page, matching, standing: self.standing.clone(), memory };
                if shared.deliveries.send(Ok(delivery)).await.is_err() {
                    return Ok(());
                }
            }
            idle_pause = if is_idle { (idle_pause * 2).min(MAX_IDLE_PAUSE) } else { MIN_IDLE_PAUSE };
            if is_idle && self.proof.is_some() {
                tokio::time::sleep(QUIET_PAUSE).await;
            } else if is_idle {
                let _ = tokio::time::timeout(idle_pause, surveys.changed()).await;
            }
        }
    }

    async fn fetch(&mut self) -> Result<(ChangePage, Option<OwnedSemaphorePermit>)> {
        let collection = &self.shared.collection;
        let mut backoff = collection.account.client.backoff();
        let page_bytes = if self.is_behind { LARGE_PAGE_BYTES } else { SMALL_PAGE_BYTES };
        let events = (page_bytes / self.event_bytes).clamp(1, collection.fetch_size());
        loop {
            let mut memory = None;
            if events * self.event_bytes > SMALL_PAGE_BYTES {
                memory = collection.large_pages.clone().acquire_owned().await.ok();
            }
            let fetched = match self.cursor.take().filter(Cursor::is_open) {
                Some(mut cursor) => {
                    let reply = cursor.more(events, (!self.is_behind).then_some(BRIEF_WAIT)).await;
                    reply.and_then(ChangePage::parse).map(|page| (cursor, page))
                }
                None => collection.watch(&self.standing.place.token, events).await,
            };
            match fetched {
                Ok((cursor, page)) => {
                    self.is_behind = page.len() >= events || page.size_bytes() >= LARGE_PAGE_BYTES / 2;
                    self.event_bytes = page.size_bytes().checked_div(page.len()).unwrap_or(self.event_bytes);
                    self.cursor = Some(cursor);
                    let memory = memory.filter(|_| page.size_bytes() > SMALL_PAGE_BYTES);
                    return Ok((page, memory));
                }
                Err(error) => {
                    drop(memory);
                    backoff.after(error).await?;
                }
            }
        }
    }

    fn move_past(&mut self, page: &ChangePage) {
        if !page.is_empty() {
            self.shared.probe.count_page();
        }
        let (Some(token), place) = (page.token(), &mut self.standing.place) else { return };
        let before = std::mem::replace(&mut place.token, token.clone());
        place.witness = Witness::of(before, page).or(place.witness.take());
    }

    async fn advance_proof(&mut self, page: &ChangePage, looks_like_end: bool) -> Result<()> {
        let Some(proof) = &mut self.proof else { return Ok(()) };
        if let Some(time) = proof.weigh(page, &self.standing.place, looks_like_end) {
            (self.standing.whole_through, self.proof) = (time, None);
        } else if looks_like_end && !page.is_empty() {
            proof.look_ahead(&self.shared.collection, page, (self.index, self.shared.partitions)).await?;
        } else if proof.wants_new_cursor() {
            self.cursor = None;
        }
        Ok(())
    }

    /// Whether the service answers reads of this partition just now.
    async fn probe(&mut self) -> Result<bool> {
        let Shared { collection, probe, .. } = &*self.shared;
        match probe.is_answered(collection, self.index, &mut self.standing.place.witness).await {
            Ok(is_answered) => {
                self.probe_backoff = collection.account.client.backoff();
                Ok(is_answered)
            }
            Err(error) => self.probe_backoff.after(error).await.map(|()| false),
        }
    }
}
