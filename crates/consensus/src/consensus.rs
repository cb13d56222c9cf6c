use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Config, SnapshotPolicy};
use parking_lot::RwLock;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_proto::MAX_PEER_MESSAGE_BYTES;
use tailwater_proto::node::raft_service_server::{RaftService, RaftServiceServer};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::network::Network;
use crate::service::Service;
use crate::types::Raft;
use crate::{Group, GroupId, GroupLog, LogDb, Machine, Peers, StateMachine};

pub struct ConsensusOptions {
    pub log_dir: PathBuf,
    /// For replicas on their way in. It must be on the machines' file system.
    pub scratch_dir: PathBuf,
    pub memory_bytes: usize,
}

/// All the Raft groups that have a replica on this node.
pub struct Consensus {
    peers: Arc<Peers>,
    log_db: Arc<LogDb>,
    pub(crate) scratch_dir: PathBuf,
    groups: RwLock<BTreeMap<GroupId, Arc<Group>>>,
    changed: watch::Sender<()>,
    failure: watch::Sender<Option<Error>>,
}

impl Consensus {
    pub fn open(options: ConsensusOptions, peers: Arc<Peers>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            peers,
            log_db: LogDb::open(&options.log_dir, options.memory_bytes)?,
            scratch_dir: options.scratch_dir,
            groups: RwLock::default(),
            changed: watch::Sender::new(()),
            failure: watch::Sender::new(None),
        }))
    }

    pub fn service(self: &Arc<Self>) -> RaftServiceServer<impl RaftService> {
        RaftServiceServer::new(Service(self.clone())).max_decoding_message_size(MAX_PEER_MESSAGE_BYTES)
    }

    /// Starts this node's replica, after replaying what it knows to be committed.
    pub async fn start_group(self: &Arc<Self>, id: GroupId, machine: Arc<dyn Machine>) -> Result<Arc<Group>> {
        let log = GroupLog::open(self.log_db.clone(), id)?;
        let tombstone = log.tombstone()?;
        let state_machine = StateMachine::open(machine, log.clone())?;
        let checkpoints = state_machine.checkpoints.clone();
        let node = self.peers.me().id;
        let network = Network { group: id, peers: self.peers.clone() };
        // Half refilled, a replica could take an early membership for the present one, and elect itself.
        let may_stand = log.last() >= tombstone.flatten();
        let config = Config { enable_elect: may_stand, enable_leader_restore: Some(may_stand), ..raft_config(id) };
        let raft = Raft::new(node.0, Arc::new(config), network, log.clone(), state_machine).await;
        let raft = raft.map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot start {id}: {cause}")))?;
        let (leader, closed) = (watch::Sender::new(None), CancellationToken::new());
        let group = Arc::new(Group { id, node, raft, checkpoints, tombstone, leader, closed });
        self.groups.write().insert(id, group.clone());
        self.changed.send_replace(());
        tokio::spawn(self.clone().attend(group.clone()));
        if !may_stand {
            tokio::spawn(group.closed.clone().run_until_cancelled_owned(stand_once_refilled(group.clone(), log)));
        }
        Ok(group)
    }

    async fn attend(self: Arc<Self>, group: Arc<Group>) {
        let cause = tokio::select! {
            biased;
            () = group.closed.cancelled() => return,
            cause = group.follow_leader(&self.changed) => cause.unwrap_or(Fatal::Panicked),
            () = group.keep_log_short() => return,
        };
        // It can be closed and shut down between the polls of the first two branches.
        if !group.closed.is_cancelled() {
            self.fail(Error::new(ErrorKind::Storage, format!("{} stopped: {cause}", group.id)));
        }
    }

    pub async fn stop_group(&self, id: GroupId) {
        let Some(group) = self.groups.write().remove(&id) else { return };
        group.closed.cancel();
        group.leader.send_replace(None);
        self.changed.send_replace(());
        if let Err(cause) = group.raft.shutdown().await {
            tracing::warn!(group = %id, %cause, "Raft did not stop cleanly");
        }
    }

    /// Stops a replica that is no longer a member, and deletes its log. Its machine must be deleted after this.
    pub async fn erase_group(&self, id: GroupId) -> Result<()> {
        self.stop_group(id).await;
        self.log_db.write(id, Vec::new()).await?;
        GroupLog::open(self.log_db.clone(), id)?.erase().await
    }

    pub fn group(&self, id: GroupId) -> Option<Arc<Group>> {
        self.groups.read().get(&id).cloned()
    }

    pub fn groups(&self) -> Vec<Arc<Group>> {
        self.groups.read().values().cloned().collect()
    }

    pub fn log_bytes(&self) -> u64 {
        self.log_db.size_bytes()
    }

    pub async fn wait_for_group(&self, id: GroupId) -> Arc<Group> {
        let mut changes = self.watch();
        loop {
            if let Some(group) = self.group(id) {
                return group;
            }
            let _ = changes.changed().await;
        }
    }

    /// Signals when a group starts, stops or changes its leader.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Reports an error that the node cannot go on after. The first one counts.
    pub fn fail(&self, error: Error) {
        self.failure.send_modify(|failure| *failure = failure.take().or(Some(error)));
    }

    pub async fn failed(&self) -> Error {
        let mut failure = self.failure.subscribe();
        loop {
            if let Some(error) = failure.borrow_and_update().clone() {
                return error;
            }
            let _ = failure.changed().await;
        }
    }
}

async fn stand_once_refilled(group: Arc<Group>, log: GroupLog) {
    let mut metrics = group.raft.metrics();
    while log.last() < group.tombstone.flatten() {
        if metrics.changed().await.is_err() {
            return;
        }
    }
    group.raft.runtime_config().elect(true);
}

fn raft_config(id: GroupId) -> Config {
    Config {
        cluster_name: id.to_string(),
        // A follower waits the maximum plus a random timeout, so a dead leader is replaced after 1.3 to 1.6 s.
        heartbeat_interval: 100,
        election_timeout_min: 500,
        election_timeout_max: 800,
        enable_pre_vote: Some(true),
        // A leader that hears no quorum falls silent, so that followers which still hear it can elect another.
        quorum_loss_probe_interval: Some(2000),
        backoff: Some("50ms 100ms 200ms ...400ms".to_owned()),
        broadcast_submitted_on_append: Some(true),
        // A long apply must not keep the core from sending and answering heartbeats.
        enable_unbounded_state_machine_buffer: Some(true),
        // Reads and retention go by bytes, in `log` and `retention`.
        max_payload_entries: 4096,
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        ..Config::default()
    }
}
