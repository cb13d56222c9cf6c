use tailwater_model::{ClusterStatus, Peer, Result};

use super::Kind::{BigInt, Boolean, Text};
use super::{Reading, Row, View};

#[rustfmt::skip]
pub(super) static VIEWS: &[View] = &[
    View {
        name: "nodes",
        columns: &[
            ("node", Text), ("node_id", Text), ("role", Text), ("state", Text), ("version", Text),
            ("leads_catalog", Boolean),
        ],
        live_columns: &[],
        rows: |reading| Box::pin(nodes(reading)),
    },
    View {
        name: "shards",
        columns: &[
            ("shard", BigInt), ("leader", Text), ("replicas", Text), ("tables", BigInt), ("bytes", BigInt),
            ("settled", Boolean),
        ],
        live_columns: &[],
        rows: |reading| Box::pin(shards(reading)),
    },
];

async fn status(reading: Reading) -> Result<ClusterStatus> {
    reading.node.on_host(|backend| async move { backend.cluster_status().await }).await
}

async fn nodes(reading: Reading) -> Result<Vec<Row>> {
    let rows = status(reading).await?.nodes.into_iter().map(|node| {
        let (role, state) = (node.role.as_str(), node.state.as_str());
        row![node.peer.address, node.peer.id.to_string(), role, state, node.version, node.leads_catalog]
    });
    Ok(rows.collect())
}

async fn shards(reading: Reading) -> Result<Vec<Row>> {
    let rows = status(reading).await?.shards.into_iter().map(|shard| {
        let leader = shard.leader.as_ref().map(|leader| leader.address.as_str());
        let replicas = shard.replicas.iter().map(Peer::to_string).collect::<Vec<_>>().join(",");
        row![i64::from(shard.shard.0), leader, replicas, shard.tables as i64, shard.bytes as i64, shard.settled]
    });
    Ok(rows.collect())
}
