//! The feed: commits pages of changes as they come.

use std::time::{Duration, Instant};

use tailwater_connectors::Piece;
use tailwater_model::{Result, RowBatch, SourcePosition, SourceTime, UnixMillis, codec, failpoint};
use tailwater_store::{Changes, Write};
use tokio::sync::watch;

use crate::Context;
use crate::committer::Committer;
use crate::progress::Progress;
use crate::table_actor::Run;

/// A position that moves with no rows is committed this often, so that it stays inside the source's history.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// With many tables it is less often, so that they cost no more than a few do.
const IDLE_COMMIT_INTERVAL_PER_TABLE: Duration = Duration::from_millis(10);
const MAX_IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(30);
const RECENT: Duration = Duration::from_secs(2);
/// A source whose clock is behind ours may never seem recent.
const MAX_WAIT_FOR_RECENT: Duration = Duration::from_secs(5);

/// The end of some whole transactions.
pub(crate) struct Cut {
    pub to: SourcePosition,
    pub whole_as_of: Option<UnixMillis>,
    /// A copy that is loading must not serve before the feed is past this time.
    pub settles_at: SourceTime,
    pub at: Instant,
}

/// Turns one table's share of a feed into writes.
pub(crate) struct Follower {
    pub committer: Committer,
    progress: watch::Sender<Progress>,
    /// Set while the table's copy is loading, and the feed is not past its last scan.
    pub catch_up_to: Option<SourceTime>,
    between_rounds: bool,
    started: Instant,
    staged_rows: usize,
    committed_at: Instant,
    idle_interval: Duration,
    reached: Option<(SourceTime, Option<UnixMillis>)>,
}

impl Follower {
    pub fn new(context: &Context, committer: Committer, progress: watch::Sender<Progress>) -> Self {
        let state = committer.state();
        let tables = context.options.catalog.borrow().table_count() as u32;
        Self {
            committer,
            progress,
            catch_up_to: state.load.as_ref().map(|load| load.catch_up_to),
            between_rounds: state.load.as_ref().is_some_and(|load| !load.is_scanned()),
            started: Instant::now(),
            staged_rows: 0,
            committed_at: Instant::now(),
            idle_interval: (IDLE_COMMIT_INTERVAL_PER_TABLE * tables)
                .clamp(IDLE_COMMIT_INTERVAL, MAX_IDLE_COMMIT_INTERVAL),
            reached: None,
        }
    }

    pub async fn stage(&mut self, rows: &RowBatch) -> Result<()> {
        self.staged_rows += rows.len();
        self.committer.stage(codec::encode(rows).into()).await
    }

    pub fn has_staged(&self) -> bool {
        self.staged_rows > 0
    }

    /// The write that brings the table to the cut, unless that is not worth one.
    pub fn write_for(&mut self, rows: RowBatch, cut: &Cut) -> Option<Write> {
        let Cut { to, whole_as_of, settles_at, at } = cut;
        self.reached = Some((to.whole_through, *whole_as_of));
        if !self.between_rounds {
            self.catch_up_to = self.catch_up_to.map(|time| time.max(*settles_at));
        }
        // The next round leaves the position as it is, so it should begin with a recent one.
        let may_stop = !self.between_rounds
            || whole_as_of.is_some_and(|moment| moment.age() < RECENT)
            || *at - self.started >= MAX_WAIT_FOR_RECENT;
        let caught_up = self.catch_up_to.take_if(|time| may_stop && to.whole_through >= *time).is_some();
        if caught_up && !self.between_rounds {
            failpoint::pass("feed.before_swap");
        }
        let is_due = *at - self.committed_at >= self.idle_interval && *to != self.committer.position().source;
        let staged = self.committer.take_staged();
        (staged.is_some() || !rows.is_empty() || caught_up || is_due).then(|| {
            self.committed_at = *at;
            let row_count = (std::mem::take(&mut self.staged_rows) + rows.len()) as u64;
            let (to, whole_as_of, settles_at) = (to.clone(), *whole_as_of, *settles_at);
            Write::Changes(Changes { staged, rows, row_count, to, whole_as_of, settles_at })
        })
    }

    /// Tells `SYNC` and the status how far the table is. All its writes must have been applied.
    pub fn publish(&mut self) {
        let Some((whole_through, whole_as_of)) = self.reached.take() else { return };
        let serving = !self.between_rounds && self.catch_up_to.is_none();
        self.progress.send_modify(|progress| {
            // A page that ends in an error has no moment, and a feed that works says nothing of a scan that fails.
            if whole_as_of.is_some() && !self.between_rounds {
                progress.retrying = None;
            }
            if serving {
                progress.whole_through = Some(whole_through);
                progress.whole_as_of = progress.whole_as_of.max(whole_as_of);
            }
        });
    }
}

impl Run {
    /// Goes on until the feed is past the last scan of a load, if there is one, and `wanted` has resolved.
    pub async fn follow_until<T>(&mut self, wanted: impl Future<Output = T>) -> Result<T> {
        let mut table = Follower::new(&self.replica.context, self.committer.fork(), self.progress.clone());
        let from = &self.committer.position().source;
        let mut feed = match table.catch_up_to {
            Some(time) => self.source.feed_during_load(from, (!table.between_rounds).then_some(time)).await?,
            None => self.source.feed(from).await?,
        };
        table.catch_up_to.into_iter().for_each(|time| feed.must_reach(time));
        let (mut settles_at, mut wanted) = (SourceTime::default(), std::pin::pin!(wanted));
        let outcome = loop {
            let page = tokio::select! {
                biased;
                outcome = &mut wanted, if table.catch_up_to.is_none() => break outcome,
                page = feed.next_page() => page?,
            };
            settles_at = settles_at.max(page.read_at);
            for piece in page.pieces {
                match piece {
                    Piece::Part(rows) => table.stage(&rows).await?,
                    Piece::Commit { rows, to, whole_as_of } => {
                        let cut = Cut { to, whole_as_of, settles_at, at: Instant::now() };
                        if let Some(write) = table.write_for(rows, &cut) {
                            table.committer.send(write).await?;
                        }
                    }
                }
            }
            table.committer.confirm().await?;
            feed.confirm(&table.committer.position().source);
            drop(page.memory);
            table.publish();
        };
        if table.has_staged() {
            table.committer.commit(Write::Abandon).await?;
        }
        self.committer = table.committer.fork();
        Ok(outcome)
    }
}
