//! Disks that are lost or full, and crashes while a replica is being filled.

use anyhow::ensure;
use tailwater_cluster_tests::{Cluster, Node, eventually};

use super::{Drill, TABLE, THREE, Workload};

fn large_rows() -> Workload {
    Workload { padding_bytes: 40_000, ..Workload::default() }
}

async fn node_ids(drill: &Drill, node: usize) -> Vec<String> {
    let name = drill.cluster[node].name();
    let query = format!("SELECT node_id FROM information_schema.nodes WHERE node = '{name}' AND state = 'up'");
    drill.cluster.sql().await.lines(&query).await
}

/// After three wipes no first copy is left, so the rows and the catalog can only have come from peers.
#[tokio::test]
async fn each_node_in_turn_loses_its_disk_and_returns_as_a_new_one() {
    let drill = Drill::start(Cluster::new(&THREE, &[])).await;
    for node in 0..3 {
        let before = node_ids(&drill, node).await;
        drill.cluster[node].wipe();
        drill.progress().await;
        drill.recover().await;
        drill.cluster.wait_for_replicas(3).await;
        let after = node_ids(&drill, node).await;
        assert!(after.len() == 1 && after != before, "{before:?} became {after:?}");
    }
    drill.finish().await;
}

async fn assert_exits_for_lack_of_room(drill: &Drill, node: usize) {
    let node = &drill.cluster[node];
    let earlier = node.log().len();
    // The node has room reserved in its files, and frees more as it goes.
    eventually("the node to run out of room", async || {
        node.disk().fill();
        drill.bank.touch_every_account().await;
        ensure!(!node.is_running(), "it is running");
        Ok(())
    })
    .await;
    assert_eq!(node.exited().await.code(), Some(1));
    let log = node.log().split_off(earlier);
    assert!(log.contains("No space left"), "the cause is not in: {log}");
}

#[tokio::test]
async fn the_only_node_fills_its_disk_and_recovers_once_there_is_room() {
    let mut node = Node::default();
    node.use_small_disk().await;
    let drill = Drill::with(Cluster::around(node), large_rows()).await;
    assert_exits_for_lack_of_room(&drill, 0).await;
    drill.cluster[0].disk().make_room();
    drill.recover().await;
    drill.finish().await;
}

#[tokio::test]
async fn the_leader_fills_its_disk_and_the_others_go_on() {
    let mut cluster = Cluster::new(&THREE, &[]);
    for node in &mut cluster.nodes {
        node.use_small_disk().await;
    }
    let drill = Drill::with(cluster, large_rows()).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    assert_exits_for_lack_of_room(&drill, leader).await;
    drill.progress().await;
    drill.cluster[leader].disk().make_room();
    drill.recover().await;

    // Now the mended node is needed for a quorum.
    drill.cluster[drill.others_than(leader)[0]].kill();
    drill.finish().await;
}

/// Grows a cluster of one, with the first newcomer dying at `failpoint`, and then makes that one serve alone.
async fn assert_replica_is_filled_despite(failpoint: &str) {
    let mut drill = Drill::with(Cluster::around(Node::default()), large_rows()).await;
    // A shard that still has all of its log sends that instead. It purges after 64 MiB.
    for _ in 0..18 {
        drill.bank.touch_every_account().await;
    }
    drill.progress().await;
    drill.add("worker").spawn_with_failpoint(failpoint, 1);
    drill.cluster[1].died_at(failpoint).await;
    drill.recover().await;
    drill.cluster.wait_for_replicas(2).await;

    drill.operate("drain", 0).await;
    drill.cluster.wait_for_shards("the newcomer to be alone", |shards| shards[0].replicas == [1]).await;
    drill.finish().await;
}

#[tokio::test]
async fn a_node_dies_while_it_receives_a_replica() {
    assert_replica_is_filled_despite("snapshot.mid_transfer").await;
}

#[tokio::test]
async fn a_node_dies_while_it_installs_a_replica() {
    assert_replica_is_filled_despite("snapshot.mid_install").await;
}
