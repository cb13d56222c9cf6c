//! Finding a group's leader, and following it when it changes. This needs no coordinator.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use tailwater_consensus::GroupId;
use tailwater_model::{Error, ErrorKind, NodeId, Peer, Result};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::calls::Call;
use super::member::Member;

/// How long a statement goes without a leader before it fails: enough for several elections.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A leader that has been silent for this long is not worth calling.
const LIVE_WITHIN: Duration = Duration::from_millis(600);
const ASK_TIMEOUT: Duration = Duration::from_millis(400);
const RETRY_DELAY: Duration = Duration::from_millis(20);

impl Member {
    pub fn local_leader(&self, group: GroupId) -> Option<NodeId> {
        self.consensus.group(group)?.live_leader(LIVE_WITHIN)
    }

    pub fn forget_leader(&self, group: GroupId) {
        self.leaders.lock().remove(&group);
    }

    pub async fn leader(&self, group: GroupId, patience: Duration) -> Result<NodeId> {
        let remembered = || self.consensus.group(group).is_none().then(|| self.leaders.lock().get(&group).copied())?;
        if let Some(leader) = self.local_leader(group).or_else(remembered) {
            return Ok(leader);
        }
        timeout(patience, self.find_leader(group)).await.map_err(|_| leaderless(group))
    }

    async fn find_leader(&self, group: GroupId) -> NodeId {
        let from_own_replica = async {
            loop {
                match self.local_leader(group) {
                    Some(leader) => return leader,
                    None => sleep(RETRY_DELAY / 4).await,
                }
            }
        };
        let from_others = async {
            loop {
                match self.ask_for_leader(group).await {
                    Some(leader) => return leader,
                    None => sleep(2 * RETRY_DELAY).await,
                }
            }
        };
        tokio::select! {
            biased;
            leader = from_own_replica => leader,
            leader = from_others => leader,
        }
    }

    async fn ask_for_leader(&self, group: GroupId) -> Option<NodeId> {
        let hosts = match group {
            GroupId::Catalog => self.peers.known(),
            GroupId::Shard(shard) => self.catalog.current().shard(shard)?.hosts().collect(),
        };
        let ask = |host| timeout(ASK_TIMEOUT, self.call::<Option<Peer>>(host, Call::Leader(group)));
        let mut answers: FuturesUnordered<_> = hosts.into_iter().map(ask).collect();
        while let Some(answer) = answers.next().await {
            if let Ok(Ok(Some(leader))) = answer {
                self.peers.learn(leader.id, &leader.address);
                self.leaders.lock().insert(group, leader.id);
                return Some(leader.id);
            }
        }
        None
    }

    /// Calls the leader, and again whoever succeeds it, so the call must be safe to repeat. A leader that is alive
    /// may take as long as it needs; the call fails after `patience` without one.
    pub async fn call_leader<T: DeserializeOwned>(&self, group: GroupId, call: Call, patience: Duration) -> Result<T> {
        let mut deadline = Instant::now() + patience;
        loop {
            let leader = self.leader(group, deadline.saturating_duration_since(Instant::now())).await?;
            let error = tokio::select! {
                biased;
                outcome = self.call(leader, call.clone()) => match outcome {
                    Err(error) if error.is_transient() => error,
                    outcome => return outcome,
                },
                () = self.lose_leader(group, leader, patience, &mut deadline) => leaderless(group),
            };
            self.forget_leader(group);
            if Instant::now() >= deadline {
                return Err(Error { kind: ErrorKind::Unavailable, ..error });
            }
            sleep(RETRY_DELAY).await;
        }
    }

    /// Resolves when another node leads, or none has until the deadline, which moves on while `leader` is alive.
    async fn lose_leader(&self, group: GroupId, leader: NodeId, patience: Duration, deadline: &mut Instant) {
        sleep(LIVE_WITHIN / 2).await;
        while timeout_at(*deadline, self.find_leader(group)).await == Ok(leader) {
            sleep(LIVE_WITHIN / 2).await;
            // Only a call that lasts earns more time, so one that keeps failing does end.
            *deadline = Instant::now() + patience;
        }
    }
}

fn leaderless(group: GroupId) -> Error {
    let (what, who) = match group {
        GroupId::Catalog => ("the catalog".to_owned(), "the coordinators"),
        GroupId::Shard(shard) => (format!("shard {shard}"), "its replicas"),
    };
    Error::new(ErrorKind::Unavailable, format!("{what} has no leader"))
        .with_hint(format!("A majority of {who} must be up and in touch. See `tailwater cluster status`"))
}
