//! The cluster's nodes, and which of them hold each shard.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, NodeId, Peer, Result, Role, ShardId};

use crate::Catalog;
use crate::placement::Move;

/// What is fixed when a cluster is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterSpec {
    pub shards: u32,
    pub replicas: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub peer: Peer,
    pub role: Role,
    pub version: String,
    pub duty: Duty,
}

/// How much an operator lets a node do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duty {
    Full,
    /// It keeps its replicas and leads nothing.
    Follow,
    /// It gives up everything.
    Drain,
}

impl NodeRecord {
    pub fn takes_replicas(&self) -> bool {
        self.role.works() && self.duty != Duty::Drain
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardPlacement {
    /// The members that the shard's Raft group began with.
    pub founders: BTreeSet<NodeId>,
    /// The members that it should have.
    pub replicas: BTreeSet<NodeId>,
    /// Earlier members, which keep their copy until the shard has settled without them.
    pub retiring: BTreeSet<NodeId>,
    /// Who should lead. Once the shard has settled, a failover is not undone on this account.
    pub leader: NodeId,
    pub version: u64,
    pub settled: bool,
    pub tables: u64,
}

impl ShardPlacement {
    pub fn hosts(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.union(&self.retiring).copied()
    }

    pub fn is_hosted_by(&self, node: NodeId) -> bool {
        self.replicas.contains(&node) || self.retiring.contains(&node)
    }
}

impl Catalog {
    pub(crate) fn found(&mut self, spec: ClusterSpec, nodes: Vec<NodeRecord>) {
        if self.spec.is_none() {
            self.spec = Some(spec);
            self.nodes = nodes.into_iter().map(|node| (node.peer.id, node)).collect();
        }
    }

    pub(crate) fn register(&mut self, mut node: NodeRecord) -> Result<()> {
        let Peer { id, address } = node.peer.clone();
        if self.spec.is_none() {
            return Err(Error::new(ErrorKind::Unavailable, "the cluster is still being created"));
        }
        if self.removed_nodes.contains(&id) {
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("node {id} at {address} was removed from its cluster"),
            )
            .with_hint("Start it with an empty --data-dir to join as a new node"));
        }
        match self.nodes.get(&id) {
            Some(known) => node.duty = known.duty,
            // Only a new node takes another's place: two known ones may be swapping addresses.
            // The earlier one may come back, since its disk may only have been missing.
            None => self.nodes.retain(|_, known| known.peer.address != address),
        }
        self.nodes.insert(id, node);
        Ok(())
    }

    pub(crate) fn set_duty(&mut self, id: NodeId, duty: Duty) -> Result<()> {
        let node = self.node(id).ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no node {id}")))?;
        let another = |other: &NodeRecord| other.peer.id != id && other.role.works() && other.duty == Duty::Full;
        if duty != Duty::Full && node.role.works() && !self.nodes().any(another) {
            return Err(Error::new(ErrorKind::WrongState, format!("{} is the only worker in service", node.peer))
                .with_hint("Add a worker, or undrain one, to take over from it"));
        }
        self.nodes.entry(id).and_modify(|node| node.duty = duty);
        Ok(())
    }

    pub(crate) fn remove_node(&mut self, id: NodeId) {
        self.nodes.remove(&id);
        self.removed_nodes.insert(id);
    }

    /// A move that was planned against an older placement is dropped; placement will plan again.
    pub(crate) fn move_shard(&mut self, planned: Move) {
        let version = self.next_number();
        let Some(placement) = self.shards.get_mut(&planned.shard) else { return };
        if placement.version == planned.from_version {
            placement.retiring = placement.hosts().filter(|host| !planned.replicas.contains(host)).collect();
            placement.replicas = planned.replicas;
            placement.leader = planned.leader;
            placement.version = version;
            placement.settled = false;
        }
    }

    pub(crate) fn settle(&mut self, shard: ShardId, version: u64) {
        if let Some(placement) = self.shards.get_mut(&shard).filter(|placement| placement.version == version) {
            placement.retiring.clear();
            placement.settled = true;
        }
    }

    /// Gives a new table the shard with the fewest tables among those that can work, and starts it if need be.
    pub(crate) fn place_table(&mut self, down: &BTreeSet<NodeId>) -> Result<ShardId> {
        let spec = self.spec.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the cluster is still being created"))?;
        let has_quorum = |replicas: &BTreeSet<NodeId>| {
            let up = replicas.iter().filter(|id| self.nodes.contains_key(id) && !down.contains(id));
            2 * up.count() > replicas.len()
        };
        let started = self.shards().filter(|(_, placement)| has_quorum(&placement.replicas));
        let emptiest = started.map(|(id, placement)| (placement.tables, id)).min();
        let unstarted = (0..spec.shards).map(ShardId).find(|id| !self.shards.contains_key(id));
        let fresh = unstarted.zip(self.first_placement(spec, down).filter(|fresh| has_quorum(&fresh.replicas)));
        let shard = match (emptiest, fresh) {
            (Some((0, shard)), _) | (Some((_, shard)), None) => shard,
            (_, Some((shard, mut placement))) => {
                placement.version = self.next_number();
                self.shards.insert(shard, placement);
                shard
            }
            (None, None) => {
                return Err(Error::new(ErrorKind::WrongState, "too few workers are up to hold a new table")
                    .with_hint("Start the workers that `tailwater cluster status` shows as down, or add one"));
            }
        };
        self.count_table(shard);
        Ok(shard)
    }

    pub(crate) fn count_table(&mut self, shard: ShardId) {
        self.shards.get_mut(&shard).into_iter().for_each(|placement| placement.tables += 1);
    }

    pub(crate) fn uncount_table(&mut self, shard: ShardId) {
        self.shards.get_mut(&shard).into_iter().for_each(|placement| placement.tables -= 1);
    }

    fn first_placement(&self, spec: ClusterSpec, down: &BTreeSet<NodeId>) -> Option<ShardPlacement> {
        let held = |id| self.shards.values().filter(|placement| placement.replicas.contains(&id)).count();
        let led = |id| self.shards.values().filter(|placement| placement.leader == id).count();
        let mut workers: Vec<_> = self.nodes().filter(|node| node.takes_replicas()).collect();
        workers.sort_by_key(|node| (down.contains(&node.peer.id), held(node.peer.id), led(node.peer.id)));
        workers.truncate(spec.replicas);
        let leader = workers
            .iter()
            .min_by_key(|node| (down.contains(&node.peer.id), node.duty != Duty::Full, led(node.peer.id)))?;
        let replicas: BTreeSet<_> = workers.iter().map(|node| node.peer.id).collect();
        Some(ShardPlacement {
            founders: replicas.clone(),
            replicas,
            retiring: BTreeSet::new(),
            leader: leader.peer.id,
            version: 0,
            settled: false,
            tables: 0,
        })
    }
}
