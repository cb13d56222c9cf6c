//! Partitions, links that work one way, and links that come and go.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::{Cluster, Flow, Links};

use super::{Drill, TABLE, THREE};

/// Applies `cut` between the leader and each other node. The others must go on, and all three after the healing.
async fn assert_majority_goes_on(cut: impl Fn(&Links, usize, usize)) {
    let drill = Drill::start(Cluster::with_links(&THREE, &[])).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    let others = drill.others_than(leader);
    others.iter().for_each(|&other| cut(drill.cluster.links(), leader, other));
    drill.progress_through(&others).await;

    let cut_off = drill.cluster[leader].sql().await;
    cut_off.run("SET statement_timeout = '1s'").await;
    cut_off.refuses(&format!("SELECT count(*) FROM {TABLE}"), &[]).await;

    drill.cluster.links().heal();
    drill.recover().await;
    drill.finish().await;
}

#[tokio::test]
async fn the_leader_is_partitioned_away() {
    assert_majority_goes_on(Links::separate).await;
}

#[tokio::test]
async fn the_leader_can_be_called_but_cannot_call() {
    assert_majority_goes_on(|links, leader, other| links.cut(leader, other, Flow::Requests)).await;
}

/// Its heartbeats still arrive, so the followers will not stand unless it gives up by itself.
#[tokio::test]
async fn the_leader_is_heard_but_hears_nothing() {
    assert_majority_goes_on(|links, leader, other| {
        links.cut(leader, other, Flow::Replies);
        links.cut(other, leader, Flow::Requests);
    })
    .await;
}

#[tokio::test]
async fn one_follower_loses_only_its_link_to_the_leader() {
    let drill = Drill::start(Cluster::with_links(&THREE, &[])).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    let others = drill.others_than(leader);
    drill.cluster.links().separate(leader, others[0]);
    // Long enough for several election timeouts.
    drill.transfers.wait_for_more(150).await;
    drill.progress_through(&others[1..]).await;
    drill.cluster.links().heal();
    drill.recover().await;
    drill.finish().await;
}

#[tokio::test]
async fn the_leaders_links_flap() {
    let drill = Drill::start(Cluster::with_links(&THREE, &[])).await;
    flap(drill.cluster.links(), drill.cluster.leader_of(TABLE).await, 8, &mut StdRng::seed_from_u64(3)).await;
    drill.recover().await;
    drill.finish().await;
}

/// The outages are from much shorter than an election timeout to longer.
pub async fn flap(links: &Links, node: usize, times: u32, random: &mut StdRng) {
    for _ in 0..times {
        links.isolate(node);
        tokio::time::sleep(Duration::from_millis(random.random_range(50..2_000))).await;
        links.heal();
        tokio::time::sleep(Duration::from_millis(random.random_range(20..500))).await;
    }
}
