//! What the shard's leader clears away after statements that failed, were cancelled or died with their node.
//!
//! Statements run on the leader, so what is not running here has no owner. If this node is wrong about leading, its
//! entries never apply.

use std::convert::Infallible;
use std::time::Duration;

use tailwater_catalog::Command;
use tailwater_catalog::plain::PlainCommand;
use tailwater_ingest::Replica;
use tailwater_model::{Result, StreamId};
use tailwater_store::Activity;
use tailwater_store::plain::Operation;

use super::apply;
use crate::node::member::Member;

const ROUND: Duration = Duration::from_secs(1);

impl Member {
    pub async fn tidy_plain_tables(&self) -> Infallible {
        loop {
            tokio::time::sleep(ROUND).await;
            let replica = self.catalog.current().plain_shard().and_then(|shard| self.replica(shard).ok());
            if let Some(replica) = replica.filter(|replica| replica.group.is_leader())
                && let Err(error) = self.tidy_once(&replica).await
            {
                tracing::debug!(%error, "cannot tidy plain tables yet");
            }
        }
    }

    async fn tidy_once(&self, replica: &Replica) -> Result<()> {
        for (table, state) in replica.shard.tables() {
            let orphans: Vec<_> = state.open_attempts().filter(|&attempt| !self.plain.is_running(attempt)).collect();
            for attempt in orphans {
                apply(replica, table, Operation::Abandon(attempt)).await?;
            }
            let is_stream = state.plain.as_ref().is_some_and(|plain| plain.consumption.is_some());
            let is_gone = || self.catalog.current().stream_by_id(StreamId(table.0)).is_none();
            // This node's catalog may be from before the stream.
            if is_stream && is_gone() && self.latest_catalog(ROUND).await.is_ok() && is_gone() {
                apply(replica, table, Operation::Discard).await?;
            }
        }
        self.settle_orphans(replica).await
    }

    /// Decides each `CREATE TABLE AS` that is no longer running, and tells the catalog.
    pub(super) async fn settle_orphans(&self, replica: &Replica) -> Result<()> {
        let catalog = self.catalog.current();
        let orphans = catalog.reservations().filter(|reservation| !self.plain.is_running(reservation.attempt));
        for table in orphans.map(|reservation| reservation.table.id).collect::<Vec<_>>() {
            apply(replica, table, Operation::Settle).await?;
            let committed = replica.shard.table(table).activity != Activity::Dropped;
            self.propose(None, Command::Plain(PlainCommand::Settle { table, committed })).await?;
        }
        Ok(())
    }
}
