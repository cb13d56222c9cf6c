//! A node dies at each step of the statements that have several.

use anyhow::ensure;
use tailwater_client::Request;
use tailwater_client::RequestId;
use tailwater_cluster_tests::eventually;

use super::{answers, insert_each, stream};
use crate::fixtures::Pair;

const UNREAD: &str = "SELECT count(*) FROM READ_STREAM(STREAM s, consume => false)";

async fn crash_in(pair: &mut Pair, failpoint: &str, request: &Request) {
    pair.restart_with_failpoint(failpoint, 1).await;
    let client = pair.node.try_client().await.unwrap().with_retry_window(std::time::Duration::ZERO);
    assert!(client.execute(request.clone()).await.is_err(), "{failpoint}");
    pair.recover_from(failpoint).await;
}

#[tokio::test]
async fn create_table_as_makes_the_table_and_moves_the_stream_or_does_neither() {
    let mut pair = Pair::start().await;
    let source = stream(&pair.mongo, &pair.sql, "s").await;
    let steps = [("plain.after_reserve", false), ("plain.before_commit", false), ("plain.after_commit", true)];
    for (round, (failpoint, commits)) in (0..).zip(steps) {
        insert_each(&source, 3 * round..3 * round + 3).await;
        // Each row is an entry of its own.
        let create = "CREATE TABLE t AS SELECT _id, _id || repeat('x', 600000) AS text FROM READ_STREAM(STREAM s)";
        let request = Request::new(create).with_id(RequestId::random());
        crash_in(&mut pair, failpoint, &request).await;
        if commits {
            eventually("the table to appear unasked", async || {
                ensure!(pair.sql.try_value::<u64>("SELECT count(*) FROM t").await? == 3);
                Ok(())
            })
            .await;
        } else {
            pair.sql.refuses("SELECT * FROM t", &["does not exist"]).await;
        }
        answers(&pair.sql, &[(UNREAD, if commits { "0" } else { "3" })]).await;
        pair.node.try_client().await.unwrap().execute(request).await.unwrap();
        answers(&pair.sql, &[("SELECT count(*) FROM t", "3"), (UNREAD, "0"), ("DROP TABLE t", "")]).await;
    }
}

#[tokio::test]
async fn an_insert_that_is_sent_again_after_a_crash_applies_once() {
    let mut pair = Pair::start().await;
    pair.sql.run("CREATE TABLE t (n BIGINT, text TEXT)").await;
    let insert = "INSERT INTO t SELECT n, repeat('x', 3000) FROM generate_series(1, 1000) AS g(n)";
    for (failpoint, before, after) in [("plain.before_commit", 0, 1000), ("plain.after_commit", 2000, 2000)] {
        let request = Request::new(insert).with_id(RequestId::random());
        crash_in(&mut pair, failpoint, &request).await;
        assert_eq!(pair.sql.count("t").await, before);
        pair.node.try_client().await.unwrap().execute(request).await.unwrap();
        assert_eq!(pair.sql.count("t").await, after);
    }
}

#[tokio::test]
async fn attach_hands_the_consumed_position_over_wherever_it_is_cut_short() {
    let mut pair = Pair::start().await;
    insert_each(&stream(&pair.mongo, &pair.sql, "s").await, 0..4).await;
    pair.sql.run("CREATE TABLE t (id TEXT); CREATE CDC TABLE c (_id TEXT PRIMARY KEY NOT ENFORCED, doc JSON)").await;
    let consume = "INSERT INTO t SELECT _id FROM READ_STREAM(STREAM s, LIMIT => 1)";
    for failpoint in ["ddl.after_intent", "plain.after_take", "ddl.after_shard"] {
        pair.sql.run(consume).await;
        crash_in(&mut pair, failpoint, &Request::new("ALTER CDC TABLE c ATTACH STREAM s")).await;
        pair.sql.refuses(consume, &["attached"]).await;
        pair.sql.alter("c", "DETACH STREAM").await;
    }
    answers(&pair.sql, &[(consume, ""), ("SELECT id FROM t", "0; 1; 2; 3")]).await;
}
