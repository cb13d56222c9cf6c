use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::impls::ProgressResponder;
use openraft::{EmptyNode, Instant, ReadPolicy, ServerState};
use tailwater_model::{Error, ErrorKind, NodeId, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::GroupId;
use crate::retention::Checkpoints;
use crate::types::{Command, LogId, Raft, RaftTypes};

/// How long a leader waits for a quorum to confirm that it still leads.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

/// This node's replica of one Raft group.
pub struct Group {
    pub(crate) id: GroupId,
    pub(crate) node: NodeId,
    pub(crate) raft: Raft,
    pub(crate) checkpoints: Arc<Checkpoints>,
    /// See [`crate::GroupLog::erase`].
    pub(crate) tombstone: Option<Option<LogId>>,
    pub(crate) leader: watch::Sender<Option<NodeId>>,
    pub(crate) closed: CancellationToken,
}

impl Group {
    pub fn id(&self) -> GroupId {
        self.id
    }

    /// Starts the group with its first members, unless this replica has ever taken part. All founders may call it.
    pub async fn found(&self, founders: &BTreeSet<NodeId>) {
        if self.tombstone.is_none() && founders.contains(&self.node) && self.raft.is_initialized().await == Ok(false) {
            let members: BTreeMap<_, _> = founders.iter().map(|node| (node.0, EmptyNode {})).collect();
            if let Err(cause) = self.raft.initialize(members).await {
                tracing::debug!(group = %self.id, %cause, "another founder came first");
            }
        }
    }

    /// The leader as far as this replica knows.
    pub fn leader(&self) -> Option<NodeId> {
        *self.leader.borrow()
    }

    pub fn watch_leader(&self) -> watch::Receiver<Option<NodeId>> {
        self.leader.subscribe()
    }

    pub fn is_leader(&self) -> bool {
        self.leader() == Some(self.node)
    }

    /// The leader, if it has lately heard from a quorum, or this replica from it.
    pub fn live_leader(&self, within: Duration) -> Option<NodeId> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let leading = metrics.state == ServerState::Leader;
        let alone = leading && metrics.membership_config.voter_ids().eq([self.node.0]);
        let heard = if leading { metrics.last_quorum_acked } else { metrics.last_leader_contact };
        self.leader().filter(|_| alone || heard.is_some_and(|heard| heard.elapsed() < within))
    }

    /// Resolves some time after this node has stopped leading or hearing from a quorum. It never steps down for that.
    pub async fn loses_quorum(&self) {
        loop {
            tokio::time::sleep(CONFIRM_TIMEOUT / 4).await;
            if self.live_leader(CONFIRM_TIMEOUT) != Some(self.node) {
                return;
            }
        }
    }

    pub fn voters(&self) -> BTreeSet<NodeId> {
        self.raft.server_metrics().borrow_watched().membership_config.voter_ids().map(NodeId).collect()
    }

    /// Appends a command after those submitted before. The inner future gives its index and the machine's reply.
    pub async fn submit(&self, command: Bytes) -> Result<impl Future<Output = Result<(u64, Bytes)>> + use<>> {
        let (responder, reply) = ProgressResponder::complete_only();
        self.raft.client_write_ff(Command(command), Some(responder)).await.map_err(|cause| self.unavailable(cause))?;
        let (stopped, not_leader) = (self.unavailable("it has stopped"), self.not_leader());
        Ok(async move {
            let applied = reply.await.map_err(|_| stopped)?.map_err(|_| not_leader)?;
            Ok((applied.log_id.index, applied.data))
        })
    }

    /// Confirms with a quorum that this node leads. A replica that has applied the index misses no earlier write.
    pub async fn read_index(&self) -> Result<u64> {
        match tokio::time::timeout(CONFIRM_TIMEOUT, self.raft.get_read_linearizer(ReadPolicy::ReadIndex)).await {
            Ok(Ok(linearizer)) => Ok(linearizer.read_log_id().index()),
            Ok(Err(cause)) if cause.forward_to_leader().is_some() => Err(self.not_leader()),
            _ => Err(self.unavailable("its leader cannot reach a quorum")),
        }
    }

    pub async fn wait_until_applied(&self, index: u64) -> Result<()> {
        let mut progress = self.raft.watch_apply_progress();
        let reached = progress.wait_until(|applied| applied.is_some_and(|applied| applied.index >= index)).await;
        reached.map(drop).map_err(|_| self.unavailable("it has stopped"))
    }

    /// Returns once the machine holds every write acknowledged before the call. Only the leader passes.
    pub async fn read_barrier(&self) -> Result<()> {
        self.wait_until_applied(self.read_index().await?).await
    }

    /// Runs a task for as long as this replica does.
    pub async fn until_closed(&self, task: impl Future<Output = ()>) {
        self.closed.run_until_cancelled(task).await;
    }

    /// Flushes the machine soon, and purges what log the other replicas can spare.
    pub fn checkpoint_soon(&self) {
        self.checkpoints.request();
    }

    pub(crate) fn not_leader(&self) -> Error {
        Error::new(ErrorKind::NotLeader, format!("this node does not lead {}", self.id))
    }

    pub(crate) fn unavailable(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Unavailable, format!("{} is unavailable: {cause}", self.id))
    }

    /// Publishes changes of leader until Raft stops, and returns why it did.
    pub(crate) async fn follow_leader(&self, changed: &watch::Sender<()>) -> Option<Fatal<RaftTypes>> {
        let mut server = self.raft.server_metrics();
        loop {
            let leader = {
                let server = server.borrow_and_update();
                // After a restart the stored vote can name this node before it has won again.
                server.current_leader.filter(|leader| *leader != server.id || server.state == ServerState::Leader)
            };
            let leader = leader.map(NodeId);
            if self.leader.send_if_modified(|known| std::mem::replace(known, leader) != leader) {
                if self.is_leader() {
                    tracing::info!(group = %self.id, "became leader");
                }
                changed.send_replace(());
            }
            if server.changed().await.is_err() {
                return self.raft.metrics().borrow_watched().running_state.clone().err();
            }
        }
    }
}
