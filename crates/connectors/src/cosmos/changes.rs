//! The pages of all of a collection's partitions, as they come, and the position that they lead to.

use std::sync::Arc;
use std::time::Duration;

use tailwater_document::{Value, write_key};
use tailwater_model::{Error, ErrorKind, Result, SourcePosition, SourceTime, UnixMillis};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;

use super::collection::Collection;
use super::deletes::Deletes;
use super::errors::{malformed, no_change_streams};
use super::page::Change;
use super::partition::{Delivery, Partition, Shared, Standing};
use super::probe::Probe;
use super::proof::Survey;
use super::{clock, position};

const PREFETCHED_PAGES: usize = 4;
/// A `SYNC` that asked another connector for the time, as just after `ALTER LOCATION`, waits no longer than this.
const IDLE_SURVEY_INTERVAL: Duration = Duration::from_secs(60);
const CONSTANT_SURVEY_INTERVAL: Duration = Duration::from_millis(250);

/// When a feed's `whole_through` moves. Proofs cost request units.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rigour {
    /// At any page that looks like the end. Between the rounds of a load nothing depends on it.
    Lenient,
    /// By a proof, at the start and whenever someone waits.
    OnDemand,
    /// By one proof after another.
    Constant,
}

pub(super) struct Changes {
    deliveries: mpsc::Receiver<Result<Delivery>>,
    standings: Vec<Standing>,
    survey_wanted: Arc<Notify>,
    /// Aborts them on drop.
    tasks: JoinSet<()>,
}

impl Changes {
    pub async fn open(collection: &Collection, from: &SourcePosition, rigour: Rigour) -> Result<Self> {
        if !collection.account.has_change_streams().await? {
            return Err(no_change_streams());
        }
        // The position's own time may be that of another node's clock.
        let unproven = |place| Standing { place, whole_through: SourceTime::default(), whole_as_of: None };
        let standings: Vec<_> = position::decode(from)?.into_iter().map(unproven).collect();
        collection.ensure_same().await?;
        let mut shard_key = collection.account.client.shard_key(&collection.database, &collection.name).await?;
        shard_key.retain(|path| path != "_id" && !path.starts_with("_id."));

        let (deliveries, delivered) = mpsc::channel(PREFETCHED_PAGES);
        let (collection, partitions, surveys) = (collection.clone(), standings.len(), watch::Sender::new(None));
        let shared = Arc::new(Shared {
            collection,
            partitions,
            shard_key,
            rigour,
            probe: Probe::default(),
            surveys,
            deliveries,
        });
        let (mut tasks, survey_wanted) = (JoinSet::new(), Arc::new(Notify::new()));
        for (index, standing) in standings.iter().enumerate() {
            tasks.spawn(report(shared.clone(), Partition::new(shared.clone(), index, standing.clone()).run()));
        }
        if rigour != Rigour::Lenient {
            tasks.spawn(report(shared.clone(), survey(shared, survey_wanted.clone())));
        }
        Ok(Self { deliveries: delivered, standings, survey_wanted, tasks })
    }

    /// The position is then past the page. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Delivery> {
        let delivery = tokio::select! {
            biased;
            Some(delivery) = self.deliveries.recv() => delivery?,
            _ = self.tasks.join_next() => return Err(Error::new(ErrorKind::Internal, "a partition's reader has ended")),
        };
        self.standings[delivery.partition].clone_from(&delivery.standing);
        Ok(delivery)
    }

    pub fn waiting(&self) -> usize {
        self.deliveries.len()
    }

    pub fn must_reach(&self, time: SourceTime) {
        clock::observe(time);
        self.survey_wanted.notify_one();
    }

    pub fn whole_through(&self) -> SourceTime {
        self.standings.iter().map(|standing| standing.whole_through).min().unwrap_or_default()
    }

    pub fn whole_as_of(&self) -> Option<UnixMillis> {
        self.standings.iter().map(|standing| standing.whole_as_of).min().flatten()
    }

    pub fn position(&self) -> SourcePosition {
        position::encode(self.standings.iter().map(|standing| &standing.place), self.whole_through())
    }
}

async fn report(shared: Arc<Shared>, task: impl Future<Output = Result<()>>) {
    if let Err(error) = task.await {
        let _ = shared.deliveries.send(Err(error)).await;
    }
}

async fn survey(shared: Arc<Shared>, wanted: Arc<Notify>) -> Result<()> {
    let mut wanted_of_all = shared.collection.account.proofs_wanted.subscribe();
    let interval = if shared.rigour == Rigour::Constant { CONSTANT_SURVEY_INTERVAL } else { IDLE_SURVEY_INTERVAL };
    loop {
        let time = clock::tick();
        let tokens = shared.collection.fresh_tokens().await?;
        shared.surveys.send_replace(Some(Arc::new(Survey { time, tokens })));
        tokio::select! {
            _ = wanted_of_all.changed() => {}
            () = wanted.notified() => {}
            () = tokio::time::sleep(interval) => {}
        }
    }
}

/// A change that its reader is to see.
pub(super) struct Visible<'a> {
    /// The canonical key of its `_id`.
    pub key: &'a [u8],
    pub document_key: Value<'a>,
    pub document: Value<'a>,
    pub is_delete: bool,
}

impl Delivery {
    pub fn visit(&self, deletes: &Deletes, mut visitor: impl FnMut(Visible<'_>) -> Result<()>) -> Result<()> {
        let (mut key, mut text) = (Vec::new(), String::new());
        for Change { id, key: document_key, document, .. } in self.page.changes() {
            let Some(document) = document else { continue };
            key.clear();
            write_key(id, &mut key).map_err(|_| malformed("_id"))?;
            let is_delete = deletes.marks(document, &mut text);
            if is_delete || self.matching.as_ref().is_none_or(|keys| keys.contains(&key)) {
                visitor(Visible { key: &key, document_key, document, is_delete })?;
            }
        }
        Ok(())
    }
}
