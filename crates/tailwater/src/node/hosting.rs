//! This node's shard replicas: starting and deleting them, and steering those that it leads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tailwater_catalog::{Command, ShardPlacement};
use tailwater_consensus::{GroupId, blocking};
use tailwater_ingest::Replica;
use tailwater_model::{Error, ErrorKind, Result, ShardId};
use tailwater_store::Shard;
use tokio::time::{Instant, timeout};

use super::formation::FOUNDER_HEAD_START;
use super::member::Member;

const RECHECK: Duration = Duration::from_secs(1);
const STEERING_STEP: Duration = Duration::from_millis(50);

impl Member {
    pub fn replica(&self, shard: ShardId) -> Result<Arc<Replica>> {
        let absent =
            || Error::new(ErrorKind::NotLeader, format!("{} has no replica of shard {shard}", self.record.peer));
        self.replicas.read().get(&shard).cloned().ok_or_else(absent)
    }

    pub async fn start_replica(self: &Arc<Self>, shard: Arc<Shard>) -> Result<()> {
        let group = self.consensus.start_group(GroupId::Shard(shard.id()), shard.clone()).await?;
        let replica = Replica::start(self.ingest.clone(), group, shard).await?;
        self.replicas.write().insert(replica.shard.id(), replica.clone());
        let member = self.clone();
        tokio::spawn(async move { replica.group.until_closed(member.steer_shard(&replica)).await });
        Ok(())
    }

    /// Keeps a replica of exactly those shards that the catalog puts here.
    pub async fn host_shards(self: &Arc<Self>) -> Error {
        let mut changes = self.catalog.watch();
        loop {
            if !self.stopping.is_cancelled()
                && let Err(error) = self.reconcile_replicas().await
            {
                return error;
            }
            let _ = timeout(RECHECK, changes.changed()).await;
        }
    }

    async fn reconcile_replicas(self: &Arc<Self>) -> Result<()> {
        let catalog = self.catalog.current();
        for (shard, placement) in catalog.shards() {
            match (placement.is_hosted_by(self.id()), self.replica(shard)) {
                (true, Err(_)) => {
                    let database = self.database.clone();
                    self.start_replica(blocking(move || database.create_shard(shard)).await?).await?;
                }
                (false, Ok(replica)) => self.delete_if_retired(replica).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// This node's copy of the catalog may be from before it was given the shard, so the coordinators must confirm.
    async fn delete_if_retired(&self, replica: Arc<Replica>) -> Result<()> {
        let shard = replica.shard.id();
        let Ok(catalog) = self.latest_catalog(RECHECK).await else { return Ok(()) };
        if catalog.shard(shard).is_some_and(|placement| !placement.is_hosted_by(self.id())) {
            tracing::info!(%shard, "deleting a replica that has moved");
            self.replicas.write().remove(&shard);
            replica.stop_ingesting();
            self.consensus.erase_group(GroupId::Shard(shard)).await?;
            blocking(move || replica.shard.delete()).await?;
        }
        Ok(())
    }

    async fn steer_shard(&self, replica: &Replica) {
        let (group, started) = (&replica.group, Instant::now());
        let (mut catalog_changes, mut leader_changes) = (self.catalog.watch(), group.watch_leader());
        loop {
            let mut pause = RECHECK;
            if let Some(placement) = self.catalog.current().shard(replica.shard.id()) {
                let may_stand = placement.leader == self.id() || started.elapsed() >= FOUNDER_HEAD_START;
                if group.leader().is_none() && may_stand {
                    group.found(&placement.founders).await;
                }
                if group.is_leader() && !(placement.settled && group.voters() == placement.replicas) {
                    pause = STEERING_STEP;
                    if let Err(error) = self.step_towards_placement(replica).await {
                        tracing::debug!(group = %group.id(), %error, "cannot move yet");
                    }
                }
            }
            let change = async {
                tokio::select! {
                    _ = catalog_changes.changed() => {}
                    _ = leader_changes.changed() => {}
                }
            };
            let _ = timeout(pause, change).await;
        }
    }

    /// An old placement could name replicas that have been deleted since, so each step starts from the latest.
    async fn step_towards_placement(&self, replica: &Replica) -> Result<()> {
        let (shard, catalog) = (replica.shard.id(), self.latest_catalog(RECHECK).await?);
        let Some(ShardPlacement { replicas, leader, version, settled, .. }) = catalog.shard(shard) else {
            return Ok(());
        };
        let leaders = if *settled { replicas.clone() } else { [*leader].into() };
        if replica.group.steer(replicas, &BTreeSet::new(), &leaders).await? {
            // Replicas are deleted on this word, so it must be a leader's.
            replica.group.read_index().await?;
            self.propose(None, Command::Settle { shard, version: *version }).await?;
        }
        Ok(())
    }
}
