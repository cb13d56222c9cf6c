//! One collection: its load, then its feed.
//!
//! The feed's position is taken before any scan, and stands still while ranges are scanned. So a scan never brings an
//! older version than the feed has delivered, and the feed replays all that the scans may have missed. Between the
//! rounds of a long load the feed catches up, which keeps its position inside the source's history.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailwater_connectors::targets::{Namespace, Operation};
use tailwater_connectors::{Piece, ScanPage, Source};
use tailwater_model::events::Exception;
use tailwater_model::{ErrorKind, Result, RowBatch, ScanRange, UnixMillis, failpoint};
use tokio::task::JoinSet;

use crate::events;
use crate::ledger::Progress;
use crate::retry::{Retries, reworded};
use crate::run::join;
use crate::settings::Mode;
use crate::source::{End, Flow};

const ROUND: Duration = Duration::from_secs(20);
/// A position that moves with no events is committed this often, so that it stays inside the source's history.
const IDLE_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// A scan holds a page, the next reply and its rows, and a command with the driver's copy of it.
const COPIES_OF_A_PAGE: usize = 5;
/// What a scan is taken to need until it has seen a page.
pub(crate) const SCAN_MEMORY_MIB: usize = 16 * COPIES_OF_A_PAGE;

pub(crate) struct Collection {
    pub flow: Arc<Flow>,
    pub namespace: Namespace,
    pub progress: Arc<Mutex<Progress>>,
    source: Arc<dyn Source>,
}

pub(crate) async fn deliver(flow: Arc<Flow>, progress: Progress, mut is_new: bool) -> Result<End> {
    let (run, name, progress) = (&flow.run, progress.namespace.clone(), Arc::new(Mutex::new(progress)));
    let mut retries = Retries::new(run, Some(flow.reader.settings.retries));
    loop {
        if !is_new && !flow.reader.settings.follows() && !progress.lock().is_loading() {
            return Ok(End::Delivered);
        }
        let attempt = async { Collection::open(&flow, &progress).await?.deliver(&mut is_new, &mut retries).await };
        match attempt.await {
            Ok(()) => return Ok(End::Delivered),
            Err(error) if error.kind == ErrorKind::SourceObjectGone => {
                tracing::warn!(application = run.name, collection = name, "{}", error.message);
                let (origin, at, object) = (run.name.clone(), UnixMillis::now(), name.clone());
                let error = format!("{}, and the targets keep its documents", error.message);
                run.ledger.forget(
                    &progress.lock(),
                    &Exception { origin, at, object, position: String::new(), error, data: None },
                );
                return run.ledger.commit().await.map(|()| End::Gone(name));
            }
            Err(error) => retries.after(reworded(error, format!("collection {name}"))).await?,
        }
    }
}

impl Collection {
    async fn open(flow: &Arc<Flow>, progress: &Arc<Mutex<Progress>>) -> Result<Arc<Self>> {
        let Progress { namespace, identity, .. } = progress.lock().clone();
        let source = flow.reader.open(&namespace, identity)?;
        let (database, name) = namespace.split_once('.').unwrap_or_default();
        let mut namespace = Namespace { database: database.to_owned(), name: name.to_owned(), shard_key: Vec::new() };
        for outlet in &flow.outlets {
            outlet.target.check_covers(&namespace).map_err(|error| error.context(&outlet.name))?;
        }
        let shard_key = async {
            let _turn = flow.deliveries.acquire().await;
            flow.reader.server.0.shard_key(database, name).await
        };
        namespace.shard_key = flow.run.until_halted(shard_key).await??;
        Ok(Arc::new(Self { flow: flow.clone(), namespace, progress: progress.clone(), source }))
    }

    async fn deliver(self: Arc<Self>, is_new: &mut bool, retries: &mut Retries<'_>) -> Result<()> {
        let (run, follows) = (&self.flow.run, self.flow.reader.settings.follows());
        while *is_new || self.progress.lock().is_loading() {
            let turn = run.until_halted(self.flow.loads.acquire()).await?;
            if *is_new {
                let plan = run.until_halted(self.source.plan_load()).await??;
                let ranges: Vec<_> = plan.ranges.into_iter().map(Some).collect();
                *is_new = false;
                self.checkpoint(0, &[], |progress| (progress.position, progress.ranges) = (plan.position, ranges))
                    .await?;
            }
            self.scan_round(retries).await?;
            drop(turn);
            if follows && self.progress.lock().is_loading() {
                self.follow(true, retries).await?;
            }
        }
        if follows { self.follow(run.quiesces, retries).await } else { Ok(()) }
    }

    async fn scan_round(self: &Arc<Self>, retries: &mut Retries<'_>) -> Result<()> {
        let round =
            Arc::new(Round { started: Instant::now(), has_failed: false.into(), delivered: Default::default() });
        let ranges = self.progress.lock().ranges.clone();
        let mut scans = JoinSet::new();
        for (range, unread) in ranges.into_iter().enumerate().filter_map(|(range, unread)| Some((range, unread?))) {
            scans.spawn(self.clone().scan(range, unread, round.clone()));
        }
        let mut all = std::pin::pin!(join(&mut scans, Ok(()), || round.has_failed.store(true, Ordering::SeqCst)));
        loop {
            tokio::select! {
                biased;
                () = round.delivered.notified() => retries.worked(),
                outcome = &mut all => return outcome,
            }
        }
    }

    /// Delivers at least one page, and more until the range or the round ends.
    async fn scan(self: Arc<Self>, range: usize, unread: ScanRange, round: Arc<Round>) -> Result<()> {
        let (flow, settings) = (&self.flow, &self.flow.reader.settings);
        let _turn = flow.run.until_halted(flow.scans.acquire()).await?;
        let mut memory = flow.run.until_halted(flow.scan_memory_mib.acquire_many(SCAN_MEMORY_MIB as u32)).await?.ok();
        if round.has_failed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let position = self.progress.lock().position.clone();
        let mut scan = flow.run.until_halted(self.source.scan(unread, &position)).await??;
        let mut page = flow.run.until_halted(scan.next_page()).await??;
        let needed_mib = (page.rows.size_bytes() * COPIES_OF_A_PAGE).div_ceil(1 << 20).max(COPIES_OF_A_PAGE);
        drop(memory.as_mut().and_then(|memory| memory.split(SCAN_MEMORY_MIB.saturating_sub(needed_mib))));

        // To an `Incremental` source, what a new collection already holds has just been inserted.
        let operation = if settings.mode == Mode::Incremental { Operation::Insert } else { Operation::Select };
        loop {
            let ScanPage { rows, unread, .. } = page;
            // A scan may begin to hold larger documents. It then starts again, with a new share of the memory.
            let has_grown = rows.size_bytes() * COPIES_OF_A_PAGE > (2 * needed_mib) << 20;
            let is_over =
                settings.follows() && round.started.elapsed() > ROUND || round.has_failed.load(Ordering::SeqCst);
            let goes_on = unread.is_some() && !is_over && !has_grown;
            let (events, may_repeat) = (events::scanned(&rows, operation)?, self.progress.lock().may_repeat);
            let delivery = self.deliver_page(&events, may_repeat, |progress| {
                progress.ranges[range] = unread;
                progress.may_repeat |= settings.follows() && !goes_on;
            });
            let next = async { if goes_on { Some(flow.run.until_halted(scan.next_page()).await) } else { None } };
            let (next, delivered) = tokio::join!(next, delivery);
            delivered?;
            failpoint::pass("application.after_load_page");
            round.delivered.notify_one();
            let Some(next) = next else { return Ok(()) };
            page = next??;
        }
    }

    /// Goes on for ever, or with `ends` until it has delivered what the source holds now.
    async fn follow(&self, ends: bool, retries: &mut Retries<'_>) -> Result<()> {
        let run = &self.flow.run;
        let Progress { mut position, mut may_repeat, .. } = self.progress.lock().clone();
        let is_loading = self.progress.lock().is_loading();
        let needs_time = ends || may_repeat && self.flow.outlets.iter().any(|outlet| outlet.target.refuses_repeats());
        let mut feed = run.until_halted(self.source.feed(&position)).await??;
        let now = if needs_time { Some(run.until_halted(self.source.now()).await??) } else { None };
        now.into_iter().for_each(|now| feed.must_reach(now));
        let mut committed_at = Instant::now();
        loop {
            let page = run.until_halted(feed.next_page()).await??;
            let (mut batches, mut is_past_now, mut is_cut_short) = (Vec::<&RowBatch>::new(), false, false);
            for piece in &page.pieces {
                let (Piece::Part(rows) | Piece::Commit { rows, .. }) = piece;
                batches.push(rows);
                is_cut_short = matches!(piece, Piece::Part(_));
                if let Piece::Commit { to, whole_as_of, .. } = piece {
                    position.clone_from(to);
                    is_past_now = now.is_some_and(|now| to.whole_through >= now);
                    whole_as_of.iter().for_each(|_| retries.worked());
                }
            }
            let events = events::changed(&batches)?;
            let is_settling = may_repeat && is_past_now && !is_loading;
            let is_due =
                committed_at.elapsed() >= IDLE_CHECKPOINT_INTERVAL && position != self.progress.lock().position;
            if !events.is_empty() || is_settling || is_due || ends && is_past_now {
                // A transaction that is cut short comes again from its beginning.
                let may_repeat_after = may_repeat && !is_settling || is_cut_short;
                let advance = |progress: &mut Progress| {
                    (progress.position, progress.may_repeat) = (position.clone(), may_repeat_after);
                };
                self.deliver_page(&events, may_repeat, advance).await?;
                (may_repeat, committed_at) = (may_repeat && !is_settling, Instant::now());
                feed.confirm(&position);
                retries.worked();
            }
            if ends && is_past_now {
                return Ok(());
            }
        }
    }

    /// Commits what `advance` makes of the progress.
    pub async fn checkpoint(
        &self,
        events: usize,
        exceptions: &[Exception],
        advance: impl FnOnce(&mut Progress),
    ) -> Result<()> {
        {
            let mut progress = self.progress.lock();
            advance(&mut progress);
            self.flow.run.ledger.record(&progress, events, exceptions);
        }
        self.flow.run.ledger.commit().await
    }
}

struct Round {
    started: Instant,
    has_failed: AtomicBool,
    delivered: tokio::sync::Notify,
}
