//! Nodes that die, stop or freeze.

use tailwater_cluster_tests::{Bank, CheckingReader, Cluster, Mongo, assert_equals_source};

use super::{Drill, NAMESPACE, TABLE, THREE, Workload};
use crate::held_scan::HeldScan;

const CREATE_TABLE: &str = "CREATE CDC TABLE IF NOT EXISTS later (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)";

#[tokio::test]
async fn a_shard_leader_is_killed() {
    let drill = Drill::start(Cluster::new(&THREE, &[])).await;
    for _ in 0..2 {
        let leader = drill.cluster.leader_of(TABLE).await;
        drill.cluster[leader].kill();
        drill.progress().await;
        drill.cluster.wait_for_node_state(leader, "down").await;
        drill.recover().await;
    }
    drill.finish().await;
}

#[tokio::test]
async fn the_catalog_leader_is_killed() {
    let drill = Drill::start(Cluster::new(&THREE, &[])).await;
    let leader = drill.cluster.catalog_leader().await;
    drill.cluster[leader].kill();
    drill.cluster.sql().await.run(CREATE_TABLE).await;
    drill.progress().await;

    drill.recover().await;
    assert_eq!(drill.cluster[leader].sql().await.count("later").await, 0);
    drill.finish().await;
}

#[tokio::test]
async fn ingestion_failover_and_queries_go_on_without_any_coordinator() {
    let roles = ["worker", "worker", "worker", "coordinator", "coordinator", "coordinator"];
    let drill = Drill::start(Cluster::new(&roles, &[])).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    drill.cluster.nodes[3..].iter().for_each(|coordinator| coordinator.kill());
    drill.progress().await;

    drill.cluster[leader].kill();
    drill.progress().await;
    drill.cluster[leader].spawn();
    drill.progress().await;
    let sql = drill.cluster.sql().await;
    sql.run("SET statement_timeout = '1s'").await;
    sql.refuses(CREATE_TABLE, &[]).await;

    drill.recover().await;
    drill.cluster.sql().await.run(CREATE_TABLE).await;
    drill.finish().await;
}

#[tokio::test]
async fn every_node_is_killed_at_once() {
    let drill = Drill::start(Cluster::new(&THREE, &[])).await;
    for _ in 0..2 {
        drill.cluster.nodes.iter().for_each(|node| node.freeze());
        drill.cluster.nodes.iter().for_each(|node| node.kill());
        drill.transfers.wait_for_more(10).await;
        drill.recover().await;
    }
    drill.finish().await;
}

#[tokio::test]
async fn a_frozen_leader_wakes_after_its_successor_took_over() {
    let drill = Drill::start(Cluster::new(&THREE, &[])).await;
    let leader = drill.cluster.leader_of(TABLE).await;
    let (session, others) = (drill.cluster[leader].sql().await, drill.others_than(leader));
    drill.cluster[leader].freeze();
    drill.progress_through(&others).await;

    // This query is waiting in its socket when the old leader wakes, still believing that it leads.
    let clock = format!("SELECT sum(doc.moves::BIGINT) FROM {TABLE}");
    let newest: i64 = drill.cluster[others[0]].sql().await.value(&clock).await;
    let thaw = async {
        drill.transfers.wait_for_more(2).await;
        drill.cluster[leader].thaw();
    };
    let (answer, ()) = tokio::join!(session.value::<i64>(&clock), thaw);
    assert!(answer >= newest, "the old leader answered from {answer}, before {newest}");
    drill.recover().await;
    drill.finish().await;
}

#[tokio::test]
async fn a_rolling_restart_fails_no_query_on_the_nodes_that_stay() {
    let drill = Drill::with(Cluster::new(&THREE, &[]), Workload { tables: 3, ..Workload::default() }).await;
    for node in 0..3 {
        let mut staying = CheckingReader::over(&drill.bank, &drill.tables);
        drill.others_than(node).into_iter().for_each(|other| staying.watch(&drill.cluster[other]));
        assert!(drill.cluster[node].terminate().await.success());
        drill.progress().await;
        drill.recover().await;
        assert_eq!(staying.finish().await.failed, [].into());
    }
    drill.finish().await;
}

#[tokio::test]
async fn the_source_holds_an_election_during_ours() {
    let workload = Workload { source: Mongo::setup().members(3), ..Workload::default() };
    let drill = Drill::with(Cluster::new(&THREE, &[]), workload).await;
    for _ in 0..2 {
        drill.cluster[drill.cluster.leader_of(TABLE).await].kill();
        drill.mongo.change_primary().await;
        drill.progress().await;
        drill.recover().await;
    }
    drill.finish().await;
}

#[tokio::test]
async fn the_next_leader_finishes_a_load() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let bank = Bank::open(&mongo, NAMESPACE, 1_000, 36_000).await;
    let (transfers, mut reader) = (bank.start_transfers(1), CheckingReader::new(&bank, TABLE));
    cluster.nodes.iter().for_each(|node| reader.watch(node));
    let sql = cluster.sql().await;
    sql.attach(&mongo, NAMESPACE, TABLE).await;
    cluster.settle().await;
    let held = HeldScan::on(&mongo, NAMESPACE).await;
    sql.alter(TABLE, "RESUME").await;
    sql.wait_for_ingest(TABLE, "state = 'loading' AND rows_loaded > 0").await;
    let loaded: u64 = sql.ingest(TABLE, "rows_loaded").await;

    let leader = cluster.leader_of(TABLE).await;
    cluster[leader].kill();
    let successor = cluster.leader_of(TABLE).await;
    assert!(cluster[successor].sql().await.ingest::<u64>(TABLE, "rows_loaded").await >= loaded);
    held.release().await;
    cluster.start().await;
    reader.wait_for_progress_through(&cluster[leader]).await;

    transfers.stop().await;
    reader.finish().await;
    let sql = cluster[leader].sql().await;
    assert_equals_source(&sql, TABLE, &bank.collection).await;
}
