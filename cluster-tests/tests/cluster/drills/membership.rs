//! Clusters that grow, shrink and replace their dead.

use std::collections::BTreeSet;

use tailwater_cluster_tests::{Cluster, Node, Shard};

use super::{Drill, TABLE, THREE, Workload};

fn leaders(shards: &[Shard]) -> BTreeSet<usize> {
    shards.iter().filter_map(|shard| shard.leader).collect()
}

#[tokio::test]
async fn a_cluster_of_one_grows_to_three_and_outlives_its_founder() {
    let mut drill = Drill::start(Cluster::around(Node::default())).await;
    drill.add("all");
    drill.add("all");
    drill.recover().await;
    drill.cluster.wait_for_replicas(3).await;

    drill.cluster[0].kill();
    drill.progress().await;
    drill.cluster.sql().await.run("CREATE CDC TABLE later (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    drill.finish().await;
}

#[tokio::test]
async fn three_workers_become_five_and_three_again() {
    let mut drill = Drill::with(Cluster::new(&THREE, &[]), Workload { tables: 5, ..Workload::default() }).await;
    drill.add("worker");
    drill.add("worker");
    drill.recover().await;
    drill.cluster.wait_for_shards("each worker to lead a shard", |shards| leaders(shards).len() == 5).await;
    drill.cluster.settle().await;
    let spread = drill.cluster.wait_for_replicas(3).await;
    drill.transfers.wait_for_more(100).await;
    let members = |shards: &[Shard]| shards.iter().map(|shard| shard.replicas.clone()).collect::<Vec<_>>();
    assert_eq!(members(&drill.cluster.wait_for_replicas(3).await), members(&spread), "replicas keep moving");

    for node in [4, 3] {
        drill.operate("drain", node).await;
        drill.cluster.wait_for_node_state(node, "drained").await;
        let shards = drill.cluster.wait_for_replicas(3).await;
        assert!(shards.iter().all(|shard| !shard.replicas.contains(&node)), "{shards:?}");
        assert!(drill.cluster[node].terminate().await.success());
        drill.cluster.wait_for_node_state(node, "down").await;
        drill.operate("remove", node).await;
        drill.progress().await;
    }
    assert_eq!(drill.cluster.sql().await.count("information_schema.nodes").await, 3);
    drill.finish().await;
}

#[tokio::test]
async fn a_leader_dies_while_it_changes_its_members() {
    let mut drill = Drill::start(Cluster::around(Node::default())).await;
    drill.cluster[0].kill();
    drill.cluster[0].spawn_with_failpoint("shard.mid_move", 1);
    drill.add("worker").spawn();
    drill.add("worker").spawn();
    drill.cluster[0].died_at("shard.mid_move").await;
    drill.recover().await;
    drill.cluster.wait_for_replicas(3).await;
    drill.finish().await;
}

/// Three workers and a spare, each shard's replicas on three of them, and a coordinator apart.
async fn with_a_spare_worker(args: &[&str]) -> (Drill, usize) {
    let drill = Drill::start(Cluster::new(&["coordinator", "worker", "worker", "worker", "worker"], args)).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    (drill, leader)
}

#[tokio::test]
async fn the_replicas_of_a_node_that_stays_dead_are_rebuilt_elsewhere() {
    let (drill, leader) = with_a_spare_worker(&["--replace-after", "3s"]).await;
    drill.cluster[leader].kill();
    drill.cluster.wait_for_replicas(3).await;

    drill.cluster[drill.cluster.leader_of(TABLE).await].kill();
    drill.progress().await;
    drill.recover().await;
    drill.finish().await;
}

#[tokio::test]
async fn remove_forgets_a_dead_node_at_once_and_refuses_a_live_one() {
    let (drill, leader) = with_a_spare_worker(&[]).await;
    let name = drill.cluster[leader].name();
    let refusal = drill.cluster[0].try_cli(&["cluster", "remove", &name]).await.unwrap_err().to_string();
    assert!(refusal.contains("drain"), "{refusal}");

    drill.cluster[leader].kill();
    drill.progress().await;
    drill.cluster.wait_for_node_state(leader, "down").await;
    drill.operate("remove", leader).await;
    drill.cluster.wait_for_replicas(3).await;
    assert_eq!(drill.cluster.sql().await.count(&format!("information_schema.nodes WHERE node = '{name}'")).await, 0);
    drill.finish().await;
}
