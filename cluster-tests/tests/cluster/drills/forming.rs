//! How nodes find each other, and whom they keep out.

use anyhow::ensure;
use tailwater_cluster_tests::{Cluster, Node, eventually};

use super::{Drill, THREE, Workload};

fn create_table(name: &str) -> String {
    format!("CREATE CDC TABLE {name} (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)")
}

async fn listening(node: &Node) {
    eventually("a node to listen", async || node.probe("/healthz").await).await;
}

#[tokio::test]
async fn one_cluster_forms_in_any_start_order() {
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]] {
        let cluster = Cluster::new(&["all", "all", "all", "worker"], &[]);
        let mut peers_started = 0;
        for node in order {
            cluster[node].spawn();
            listening(&cluster[node]).await;
            peers_started += usize::from(node < 3);
            if peers_started < 3 {
                assert!(cluster[node].probe("/readyz").await.is_err(), "ready before every peer has answered");
            }
        }
        cluster.start().await;
        cluster[order[0]].sql().await.run(&create_table("shared")).await;
        for node in &cluster.nodes {
            let sql = node.sql().await;
            assert_eq!(sql.count("information_schema.nodes").await, 4, "{order:?}");
            assert_eq!(sql.count("shared").await, 0);
        }
    }
}

#[tokio::test]
async fn coordinators_lead_the_catalog_and_workers_hold_the_shards() {
    let cluster = Cluster::new(&["worker", "worker", "coordinator"], &[]);
    let drill = Drill::with(cluster, Workload { tables: 2, ..Workload::default() }).await;
    assert_eq!(drill.cluster.catalog_leader().await, 2);
    let shards = drill.cluster.wait_for_replicas(2).await;
    assert!(shards.iter().all(|shard| shard.replicas == [0, 1]), "{shards:?}");

    let (sql, status) = (drill.cluster.sql().await, drill.cluster[0].try_cli(&["cluster", "status"]).await.unwrap());
    for (node, role) in drill.cluster.nodes.iter().zip(["worker", "worker", "coordinator"]) {
        let row = format!("SELECT role, state FROM information_schema.nodes WHERE node = '{}'", node.name());
        assert_eq!(sql.lines(&row).await, [format!("{role}|up")]);
        assert!(status.lines().any(|line| line.contains(&node.name()) && line.contains(role)), "{status}");
    }
    drill.finish().await;
}

#[tokio::test]
async fn the_numbers_of_replicas_and_shards_are_those_given_at_creation() {
    let cluster = Cluster::new(&THREE, &["--replicas", "2", "--shards", "2"]);
    let drill = Drill::with(cluster, Workload { tables: 3, ..Workload::default() }).await;
    let shards = drill.cluster.wait_for_replicas(2).await;
    assert_eq!((shards.len(), shards.iter().map(|shard| shard.tables).sum::<u64>()), (2, 3));
    drill.finish().await;
}

#[tokio::test]
async fn a_node_of_another_cluster_is_kept_out() {
    let (ours, mut stranger) = tokio::join!(Node::started(), Node::started());
    ours.sql().await.run(&create_table("ours")).await;
    stranger.sql().await.run(&create_table("theirs")).await;
    stranger.kill();
    stranger.args(["--peers", &ours.name()]).spawn();

    eventually("the stranger to say why it cannot join", async || {
        ensure!(stranger.log().contains("another cluster"), "it has not");
        Ok(())
    })
    .await;
    let sql = ours.sql().await;
    assert_eq!(sql.lines("SELECT node FROM information_schema.nodes").await, [ours.name()]);
    assert_eq!(sql.lines("SELECT table_name FROM information_schema.cdc_ingests").await, ["ours"]);
}
