//! Placement: a pure function from the catalog and what was observed to a list of moves.
//!
//! Repairs come first and never wait. Balancing uses only nodes that have been up for a while, and only makes moves
//! that leave the cluster strictly more even, by a margin, so it ends and does not flap.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tailwater_model::{NodeId, ShardId};

use crate::{Catalog, Duty, NodeRecord, ShardPlacement};

/// Balancing copies at most this many shards at once.
const CONCURRENT_TRANSFERS: usize = 4;
/// A shard that applies this many changes a second weighs as much as one more idle table.
const CHANGES_PER_TABLE_WEIGHT: f64 = 1000.0;
/// A leader moves only if the gap between the two workers exceeds its weight by this factor.
const LEADER_MARGIN: f64 = 1.25;
/// More voters make the catalog slower and hardly safer.
const MAX_CATALOG_VOTERS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// Up for long enough to be given more work.
    Steady,
    /// Up, but only just.
    Fresh,
    /// Down or stopping, and expected back.
    Down,
    /// Down for so long that its replicas are rebuilt elsewhere.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardLoad {
    pub leader: NodeId,
    pub changes_per_second: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub nodes: BTreeMap<NodeId, Health>,
    /// The shards that have a leader.
    pub shards: BTreeMap<ShardId, ShardLoad>,
}

impl Observations {
    fn health(&self, node: NodeId) -> Health {
        self.nodes.get(&node).copied().unwrap_or(Health::Down)
    }

    fn is_up(&self, node: NodeId) -> bool {
        self.health(node) <= Health::Fresh
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub shard: ShardId,
    pub from_version: u64,
    pub replicas: BTreeSet<NodeId>,
    pub leader: NodeId,
}

pub fn plan(catalog: &Catalog, seen: &Observations) -> Vec<Move> {
    let shards = catalog.shards().map(|(id, placement)| Shard::new(id, placement, seen.shards.get(&id))).collect();
    let mut plan = Plan { catalog, seen, shards };
    for index in 0..plan.shards.len() {
        // Without a leader a shard can change nothing, and its members are all it has.
        if plan.shards[index].has_leader {
            plan.repair_replicas(index);
            plan.repair_leader(index);
        }
    }
    while plan.balance_replicas() {}
    while plan.balance_leaders() {}
    plan.shards.into_iter().filter_map(Shard::into_move).collect()
}

/// Who should vote in the catalog's group, given who does.
pub fn catalog_voters(catalog: &Catalog, seen: &Observations, voters: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let mut wanted: Vec<_> = catalog
        .nodes()
        .filter(|node| node.role.coordinates() && node.duty != Duty::Drain)
        .map(|node| node.peer.id)
        .filter(|id| voters.contains(id) || seen.is_up(*id))
        .collect();
    wanted.sort_by_key(|id| (seen.health(*id) == Health::Gone, !voters.contains(id)));
    let not_gone = wanted.iter().filter(|id| seen.health(**id) != Health::Gone).count();
    // A voter that is gone stays until another can take its place.
    wanted.truncate(not_gone.max(voters.len().min(3)).min(MAX_CATALOG_VOTERS));
    if wanted.iter().filter(|id| seen.is_up(**id)).count() * 2 > wanted.len() {
        wanted.into_iter().collect()
    } else {
        voters.clone()
    }
}

struct Shard<'a> {
    id: ShardId,
    placement: &'a ShardPlacement,
    has_leader: bool,
    weight: f64,
    first_leader: NodeId,
    leader: NodeId,
    replicas: BTreeSet<NodeId>,
}

impl<'a> Shard<'a> {
    fn new(id: ShardId, placement: &'a ShardPlacement, load: Option<&ShardLoad>) -> Self {
        let leader = load.filter(|_| placement.settled).map_or(placement.leader, |load| load.leader);
        let busy = load.map_or(0.0, |load| load.changes_per_second / CHANGES_PER_TABLE_WEIGHT);
        Self {
            id,
            placement,
            has_leader: load.is_some(),
            weight: placement.tables as f64 + busy,
            first_leader: leader,
            leader,
            replicas: placement.replicas.clone(),
        }
    }

    fn is_copying(&self) -> bool {
        !self.placement.retiring.is_empty() || self.replicas != self.placement.replicas
    }

    fn is_at_rest(&self) -> bool {
        self.has_leader && self.placement.settled && !self.is_copying()
    }

    fn into_move(self) -> Option<Move> {
        (self.replicas != self.placement.replicas || self.leader != self.first_leader).then_some(Move {
            shard: self.id,
            from_version: self.placement.version,
            replicas: self.replicas,
            leader: self.leader,
        })
    }
}

struct Plan<'a> {
    catalog: &'a Catalog,
    seen: &'a Observations,
    shards: Vec<Shard<'a>>,
}

impl Plan<'_> {
    fn held_by(&self, node: NodeId) -> usize {
        self.shards.iter().filter(|shard| shard.replicas.contains(&node)).count()
    }

    fn led_by(&self, node: NodeId) -> f64 {
        self.shards.iter().filter(|shard| shard.leader == node).map(|shard| shard.weight).sum()
    }

    fn takes_replicas(&self, node: NodeId) -> bool {
        self.catalog.node(node).is_some_and(NodeRecord::takes_replicas)
    }

    fn may_lead(&self, node: NodeId) -> bool {
        self.seen.is_up(node)
            && self.catalog.node(node).is_some_and(|node| node.role.works() && node.duty == Duty::Full)
    }

    fn is_steady(&self, node: NodeId) -> bool {
        self.may_lead(node) && self.seen.health(node) == Health::Steady
    }

    fn lightest(&self, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        nodes.min_by(|a, b| self.led_by(*a).total_cmp(&self.led_by(*b)))
    }

    fn repair_replicas(&mut self, index: usize) {
        let wanted = self.catalog.spec().map_or(1, |spec| spec.replicas);
        let current = &self.shards[index].replicas;
        let (gone, mut replicas): (BTreeSet<_>, BTreeSet<_>) = current
            .iter()
            .filter(|node| self.takes_replicas(**node))
            .partition(|node| self.seen.health(**node) == Health::Gone);
        let nodes = self.catalog.nodes().map(|node| node.peer.id);
        let mut spares: Vec<_> = nodes
            .filter(|node| self.takes_replicas(*node) && self.seen.is_up(*node) && !current.contains(node))
            .collect();
        spares.sort_by_key(|node| self.held_by(*node));
        // With no spare, a replica that is gone may yet come back.
        replicas.extend(spares.into_iter().chain(gone).take(wanted.saturating_sub(replicas.len())).collect::<Vec<_>>());
        if 2 * replicas.iter().filter(|node| self.seen.is_up(**node)).count() > replicas.len() {
            self.shards[index].replicas = replicas;
        }
    }

    fn repair_leader(&mut self, index: usize) {
        let shard = &self.shards[index];
        if self.may_lead(shard.leader) && shard.replicas.contains(&shard.leader) {
            return;
        }
        let able = || shard.replicas.iter().copied().filter(|node| self.may_lead(*node));
        let actual = self.seen.shards.get(&shard.id).map(|load| load.leader);
        // A replica that already has the data can take over at once.
        let successor = able()
            .find(|node| Some(*node) == actual)
            .or_else(|| self.lightest(able().filter(|node| shard.placement.replicas.contains(node))))
            .or_else(|| self.lightest(able()))
            .or_else(|| shard.replicas.first().copied().filter(|_| !shard.replicas.contains(&shard.leader)));
        if let Some(successor) = successor {
            self.shards[index].leader = successor;
        }
    }

    fn balance_replicas(&mut self) -> bool {
        if self.shards.iter().filter(|shard| shard.is_copying()).count() >= CONCURRENT_TRANSFERS {
            return false;
        }
        let steady = || self.catalog.nodes().map(|node| node.peer.id).filter(|node| self.is_steady(*node));
        let fullest = steady().max_by_key(|node| self.held_by(*node));
        let (Some(from), Some(to)) = (fullest, steady().min_by_key(|node| self.held_by(*node))) else { return false };
        if self.held_by(from) < self.held_by(to) + 2 {
            return false;
        }
        let movable = self.shards.iter().enumerate().filter(|(_, shard)| {
            shard.is_at_rest()
                && shard.replicas.contains(&from)
                && !shard.replicas.contains(&to)
                && shard.replicas.iter().all(|node| self.seen.is_up(*node))
        });
        // The new replica is best placed where it can relieve a busy leader.
        let Some((index, _)) = movable.max_by(|(_, a), (_, b)| self.led_by(a.leader).total_cmp(&self.led_by(b.leader)))
        else {
            return false;
        };
        let shard = &mut self.shards[index];
        shard.replicas.remove(&from);
        shard.replicas.insert(to);
        if shard.leader == from {
            shard.leader = to;
        }
        true
    }

    fn balance_leaders(&mut self) -> bool {
        let options = self.shards.iter().enumerate().filter(|(_, shard)| shard.is_at_rest() && shard.weight > 0.0);
        let gains = options.filter_map(|(index, shard)| {
            let to = self.lightest(shard.replicas.iter().copied().filter(|node| self.is_steady(*node)))?;
            let gain = self.led_by(shard.leader) - self.led_by(to) - LEADER_MARGIN * shard.weight;
            (gain > 0.0).then_some((gain, index, to))
        });
        let Some((_, index, to)) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
        self.shards[index].leader = to;
        true
    }
}
