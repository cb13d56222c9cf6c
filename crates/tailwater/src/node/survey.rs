//! Asking every node how it is. Placement goes by this, and so does the status that users see.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tailwater_catalog::{Catalog, Duty, NodeRecord};
use tailwater_consensus::GroupId;
use tailwater_model::{ClusterStatus, NodeId, NodeState, NodeStatus, Peer, Result, ShardId, ShardStatus};

use super::calls::Call;
use super::member::Member;

const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub stopping: bool,
    /// The catalog's voters, from its leader.
    pub catalog_voters: Option<BTreeSet<NodeId>>,
    pub led_shards: BTreeMap<ShardId, ShardReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShardReport {
    pub voters: BTreeSet<NodeId>,
    pub bytes: u64,
    pub changes_applied: u64,
}

/// The reports of the nodes that answered.
pub struct Survey(pub BTreeMap<NodeId, Report>);

impl Survey {
    pub fn shard(&self, shard: ShardId) -> Option<(NodeId, &ShardReport)> {
        self.0.iter().find_map(|(node, report)| Some((*node, report.led_shards.get(&shard)?)))
    }

    /// Whether the node has given up all that its duty tells it to.
    pub fn is_drained(&self, catalog: &Catalog, node: &NodeRecord) -> bool {
        let id = node.peer.id;
        let hosts = catalog.shards().any(|(_, placement)| placement.is_hosted_by(id));
        let leads = self.0.get(&id).is_some_and(|report| !report.led_shards.is_empty());
        let voters = self.0.values().find_map(|report| report.catalog_voters.as_ref());
        let leads_catalog = self.0.get(&id).is_some_and(|report| report.catalog_voters.is_some());
        // The last coordinator has nobody to hand the catalog to.
        let has_successor = catalog.nodes().any(|other| other.role.coordinates() && other.duty == Duty::Full);
        match node.duty {
            Duty::Full => false,
            Duty::Follow => !(leads || has_successor && leads_catalog),
            Duty::Drain => !(hosts || has_successor && voters.is_none_or(|voters| voters.contains(&id))),
        }
    }
}

impl Member {
    pub fn report(&self) -> Report {
        let leads = |group| self.local_leader(group) == Some(self.id());
        let replicas: Vec<_> = self.replicas.read().values().cloned().collect();
        let led_shards = replicas.iter().filter(|replica| leads(replica.group.id())).map(|replica| {
            let changes_applied = replica.shard.tables().values().map(|table| table.changes_applied).sum();
            (
                replica.shard.id(),
                ShardReport { voters: replica.group.voters(), bytes: replica.shard.size_bytes(), changes_applied },
            )
        });
        let catalog = self.consensus.group(GroupId::Catalog).filter(|_| leads(GroupId::Catalog));
        Report {
            stopping: self.stopping.is_cancelled(),
            catalog_voters: catalog.map(|catalog| catalog.voters()),
            led_shards: led_shards.collect(),
        }
    }

    pub async fn survey(&self, catalog: &Catalog) -> Survey {
        let ask = |node: NodeId| async move {
            Some((node, tokio::time::timeout(REPORT_TIMEOUT, self.call(node, Call::Report)).await.ok()?.ok()?))
        };
        let nodes: Vec<_> = catalog.nodes().map(|node| node.peer.id).collect();
        Survey(join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect())
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        let catalog = self.catalog_for_statement().await?;
        let survey = self.survey(&catalog).await;
        let nodes = catalog.nodes().map(|node| {
            let report = survey.0.get(&node.peer.id);
            let state = match (report, node.duty) {
                (None, _) => NodeState::Down,
                (_, Duty::Full) => NodeState::Up,
                _ if survey.is_drained(&catalog, node) => NodeState::Drained,
                _ => NodeState::Draining,
            };
            let leads_catalog = report.is_some_and(|report| report.catalog_voters.is_some());
            NodeStatus { peer: node.peer.clone(), role: node.role, state, version: node.version.clone(), leads_catalog }
        });
        let peer = |id| {
            catalog.node(id).map_or_else(|| Peer { id, address: format!("removed:{id}") }, |node| node.peer.clone())
        };
        let shards = catalog.shards().map(|(shard, placement)| {
            let led = survey.shard(shard);
            let voters = led.map_or(&placement.replicas, |(_, report)| &report.voters);
            let mut replicas: Vec<_> = voters.iter().copied().map(peer).collect();
            replicas.sort_by(|a, b| a.address.cmp(&b.address));
            ShardStatus {
                shard,
                leader: led.map(|(leader, _)| peer(leader)),
                replicas,
                tables: placement.tables,
                bytes: led.map_or(0, |(_, report)| report.bytes),
                settled: placement.settled && led.is_some(),
            }
        });
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by(|a, b| a.peer.address.cmp(&b.peer.address));
        Ok(ClusterStatus { nodes, shards: shards.collect() })
    }
}
