//! Several consumers of one stream, while nodes die.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::ensure;
use bson::doc;
use futures::future::join_all;
use tailwater_client::{Client, ClientOptions, Request};
use tailwater_client::{ErrorKind, RequestId};
use tailwater_cluster_tests::{Cluster, Mongo, eventually};

use super::{answers, stream};

const CONSUMERS: usize = 4;
const KILLS: usize = 4;

#[tokio::test]
async fn four_consumers_put_each_event_into_one_target_once_while_nodes_are_killed() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let sql = cluster.sql().await;
    let source = stream(&mongo, &sql, "s").await;
    for table in ["a", "b"] {
        sql.run(&format!("CREATE TABLE {table} (id BIGINT, read BIGINT, row BIGINT)")).await;
    }
    cluster.wait_for_replicas(3).await;
    let consume = |table: &str, limit: u32| {
        format!(
            r#"INSERT INTO {table} SELECT doc._id, "$stream_read_seq", "$stream_row_number"
               FROM READ_STREAM(STREAM s, LIMIT => {limit})"#
        )
    };
    let (stop, commits) = (AtomicBool::new(false), AtomicU64::new(0));

    let consumer = async |number: usize| {
        let servers = (0..3).map(|node| cluster[(node + number) % 3].name());
        let client = Client::connect(ClientOptions::new(servers)).await.unwrap();
        for table in ["a", "b"].iter().cycle().skip(number).take_while(|_| !stop.load(Ordering::SeqCst)) {
            // Each statement has new events to race for.
            let first = RequestId::random().0.as_u64_pair().0 as i64 >> 8 << 4;
            for id in first..first + 4 {
                source.insert_one(doc! {"_id": id}).await.unwrap();
            }
            match client.execute(Request::new(consume(table, 3))).await {
                Ok(_) => drop(commits.fetch_add(1, Ordering::SeqCst)),
                Err(error) => assert!(error.is_transient() || error.kind == ErrorKind::Fenced, "{error}"),
            }
        }
    };
    let progress = async || {
        let wanted = commits.load(Ordering::SeqCst) + 2 * CONSUMERS as u64;
        eventually("more commits", async || {
            ensure!(commits.load(Ordering::SeqCst) >= wanted);
            Ok(())
        })
        .await;
    };
    let killer = async {
        for kill in 0..KILLS {
            progress().await;
            let leader = cluster.wait_for_replicas(3).await[0].leader.unwrap();
            let victim = &cluster[if kill == 1 { (leader + 1) % 3 } else { leader }];
            victim.kill();
            progress().await;
            victim.start().await;
        }
        stop.store(true, Ordering::SeqCst);
    };
    tokio::join!(join_all((0..CONSUMERS).map(consumer)), killer);

    let sql = cluster.sql().await;
    sql.run(&consume("a", 0)).await;
    sql.run("CREATE VIEW both_tables AS SELECT 'a' AS target, * FROM a UNION ALL SELECT 'b', * FROM b").await;
    let ids = source.distinct("_id", doc! {}).await.unwrap();
    let mut ids: Vec<_> = ids.iter().map(|id| id.as_i64().unwrap()).collect();
    ids.sort_unstable();
    let stored = sql.lines("SELECT id FROM both_tables ORDER BY id").await;
    assert_eq!(stored, ids.iter().map(i64::to_string).collect::<Vec<_>>());
    let torn = "SELECT read FROM both_tables GROUP BY read HAVING min(target) <> max(target) OR count(*) <> max(row)";
    answers(&sql, &[(torn, ""), ("SELECT count(DISTINCT target) FROM both_tables", "2")]).await;
}

#[tokio::test]
async fn a_statement_that_fails_half_way_leaves_table_and_position_as_they_were() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let sql = cluster.sql().await;
    let source = stream(&mongo, &sql, "s").await;
    let padding = "p".repeat(20_000);
    for batch in 0..10 {
        let documents = (0..40).map(|n| doc! {"_id": batch * 40 + n, "padding": &padding});
        source.insert_many(documents).await.unwrap();
    }
    sql.run("CREATE TABLE t (n INT, doc JSON); INSERT INTO t VALUES (0)").await;
    let consume = |n: &str| format!("INSERT INTO t SELECT {n}, doc FROM READ_STREAM(STREAM s, LIMIT => 0)");
    let state = "SELECT (SELECT count(*) FROM t), position FROM information_schema.streams";
    let before = sql.lines(state).await;
    for node in &cluster.nodes {
        node.sql().await.refuses(&consume("1 / (399 - doc._id::INT)"), &["division by zero"]).await;
        assert_eq!(sql.lines(state).await, before);
    }
    sql.run(&consume("doc._id")).await;
    answers(&sql, &[("SELECT count(*), sum(n) FROM t", "401|79800")]).await;
}

#[tokio::test]
async fn any_node_writes_what_it_reads_from_shards_on_other_nodes() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let sql = cluster.sql().await;
    let source = stream(&mongo, &sql, "s").await;
    super::insert_each(&source, 0..3).await;
    for table in ["one", "two"] {
        sql.follow(&mongo, "app.s", table).await;
    }
    sql.run("CREATE TABLE t (n INT)").await;
    for node in &cluster.nodes {
        let joined = "SELECT one.doc.n FROM one JOIN two USING (_id) JOIN READ_STREAM";
        let sql = node.sql().await;
        assert_eq!(
            sql.lines(&format!("{joined}(STREAM s, consume => false, LIMIT => 1) ON s._id = one._id")).await.len(),
            1
        );
        sql.run(&format!("INSERT INTO t {joined}(STREAM s, LIMIT => 1) ON s._id = one._id")).await;
    }
    answers(&sql, &[("SELECT n FROM t", "0; 1; 2")]).await;
}
