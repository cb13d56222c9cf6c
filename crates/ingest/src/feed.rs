//! The feed: commits pages of changes as they come.

use std::time::{Duration, Instant};

use tailwater_connectors::Piece;
use tailwater_model::{Result, codec, failpoint};
use tailwater_store::{Changes, Write};

use crate::table_actor::Run;

/// A position that moves with no rows is committed this often, so that it stays inside the source's history.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(1);

impl Run {
    /// Between the rounds of a load this returns once it is past the last scan. Otherwise it goes on for ever.
    pub async fn follow(&mut self) -> Result<()> {
        let state = self.state();
        let between_rounds = state.load.as_ref().is_some_and(|load| !load.is_scanned());
        let mut catch_up_to = state.load.as_ref().map(|load| load.catch_up_to);
        let from = &self.committer.position().source;
        let mut feed = match catch_up_to {
            Some(time) => self.source.feed_during_load(from, (!between_rounds).then_some(time)).await?,
            None => self.source.feed(from).await?,
        };
        let (mut committed_at, mut staged_rows) = (Instant::now(), 0);
        loop {
            let page = feed.next_page().await?;
            let (mut reached, settles_at) = (None, page.read_at);
            if !between_rounds {
                catch_up_to = catch_up_to.map(|time| time.max(settles_at));
            }
            for piece in page.pieces {
                let (rows, to, whole_as_of) = match piece {
                    Piece::Part(rows) => {
                        staged_rows += rows.len();
                        self.committer.stage(codec::encode(&rows).into()).await?;
                        continue;
                    }
                    Piece::Commit { rows, to, whole_as_of } => (rows, to, whole_as_of),
                };
                reached = Some((to.whole_through, whole_as_of));
                let caught_up = catch_up_to.take_if(|time| to.whole_through >= *time).is_some();
                if caught_up && !between_rounds {
                    failpoint::pass("feed.before_swap");
                }
                let idle_commit_due =
                    to != self.committer.position().source && committed_at.elapsed() >= IDLE_COMMIT_INTERVAL;
                let staged = self.committer.take_staged();
                if staged.is_some() || !rows.is_empty() || caught_up || idle_commit_due {
                    let row_count = (std::mem::take(&mut staged_rows) + rows.len()) as u64;
                    let changes = Changes { staged, rows, row_count, to, whole_as_of, settles_at };
                    self.committer.send(Write::Changes(changes)).await?;
                    committed_at = Instant::now();
                }
            }
            self.committer.confirm().await?;
            feed.confirm(&self.committer.position().source);
            drop(page.memory);

            let serving = !between_rounds && catch_up_to.is_none();
            self.progress.send_modify(|progress| {
                let Some((whole_through, whole_as_of)) = reached else { return };
                // A page that ends in an error has no moment.
                if whole_as_of.is_some() {
                    progress.retrying = None;
                }
                if serving {
                    progress.whole_through = Some(whole_through);
                    progress.whole_as_of = progress.whole_as_of.max(whole_as_of);
                }
            });
            if between_rounds && catch_up_to.is_none() {
                return Ok(());
            }
        }
    }
}
