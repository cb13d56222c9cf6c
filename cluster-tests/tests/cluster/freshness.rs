//! `SYNC`, `lag_seconds`, `max_staleness`, and a source that goes away.

use bson::doc;
use tailwater_cluster_tests::Mongo;

use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, fill_three_batches};

const TIMED_OUT: &str = "57014";

#[tokio::test]
async fn sync_returns_with_every_earlier_write() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 0).await;
    for count in 1..=50 {
        items.insert_one(doc! {}).await.unwrap();
        pair.sql.sync("items").await;
        assert_eq!(pair.sql.count("items").await, count);
    }
}

#[tokio::test]
async fn lag_stays_low_on_a_source_that_writes_nothing() {
    let pair = Pair::with(Mongo::setup().args(["--setParameter=writePeriodicNoops=false"])).await;
    pair.followed("idle", 1).await;
    pair.followed("paused", 1).await;
    pair.sql.alter("paused", "PAUSE").await;

    // The paused table measures how long the source has been idle.
    pair.sql.wait_for_ingest("paused", "lag_seconds > 5").await;
    pair.sql.wait_for_ingest("idle", "lag_seconds < 2").await;
    pair.sql.run("SET max_staleness = '5s'").await;
    pair.sql.take_notices();
    assert_eq!(pair.sql.count("idle").await, 1);
    assert_eq!(pair.sql.take_notices(), [""; 0]);
    pair.sql.refuses("SELECT * FROM paused", &["paused", "max_staleness"]).await;
}

#[tokio::test]
async fn an_unreachable_source_makes_a_table_stale_until_it_returns() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    pair.mongo.process(0).kill();

    pair.sql.wait_for_ingest("items", "lag_seconds > 3 AND state = 'retrying' AND last_error IS NOT NULL").await;
    pair.sql.take_notices();
    assert_eq!(pair.sql.count("items").await, 5);
    assert!(pair.sql.take_notices().concat().contains("retrying"));
    let strict = pair.node.sql().await;
    strict.run("SET max_staleness = '3s'; SET statement_timeout = '500ms'").await;
    strict.refuses("SELECT * FROM items", &["items", "max_staleness"]).await;
    assert_eq!(strict.refuses("SYNC CDC TABLE items", &[]).await.code.as_deref(), Some(TIMED_OUT));

    // Longer than any failure but this one may be retried.
    pair.sql.wait_for_ingest("items", "lag_seconds > 35 OR state = 'error'").await;
    assert_eq!(pair.sql.ingest::<String>("items", "state").await, "retrying");

    pair.mongo.start_member(0).await;
    items.insert_one(doc! {}).await.unwrap();
    pair.assert_in_step("items").await;
    pair.sql.wait_for_ingest("items", "lag_seconds < 3 AND state = 'streaming' AND last_error IS NULL").await;
}

#[tokio::test]
async fn lag_grows_while_the_source_hangs() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    pair.mongo.process(0).freeze();
    pair.sql.wait_for_ingest("items", "lag_seconds > 3").await;
    pair.mongo.process(0).thaw();
    items.insert_one(doc! {}).await.unwrap();
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_loading_table_answers_with_a_notice_or_is_refused() {
    let pair = Pair::start().await;
    fill_three_batches(&pair.create("items", 0).await).await;
    pair.attach("items").await;
    let held = HeldScan::on(&pair.mongo, "app.items").await;
    pair.sql.alter("items", "RESUME").await;
    pair.sql.wait_for_ingest("items", "state = 'loading' AND rows_loaded > 0 AND rows_estimated > rows_loaded").await;

    pair.sql.take_notices();
    pair.sql.count("items").await;
    assert!(pair.sql.take_notices().concat().contains("loading"));
    pair.sql.run("SET max_staleness = '1h'").await;
    pair.sql.refuses("SELECT * FROM items", &["items", "loading"]).await;

    let other = pair.node.sql().await;
    let pause = async {
        held.cursor().await;
        other.alter("items", "PAUSE").await;
    };
    tokio::join!(pair.sql.refuses("SYNC CDC TABLE items", &["paused"]), pause);
}

#[tokio::test]
async fn a_persistent_failure_ends_in_error_and_resume_tries_again() {
    const NOT_RETRYABLE: i32 = 8;
    let pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    let refusal = doc! {"failCommands": ["aggregate", "getMore"], "errorCode": NOT_RETRYABLE};
    pair.mongo.set_failpoint(0, "failCommand", Some(refusal)).await;

    pair.assert_fails_with("items", "failcommand").await;
    pair.sql.refuses("SYNC CDC TABLE items", &["failCommand"]).await;
    assert_eq!(pair.sql.count("items").await, 5);

    pair.mongo.set_failpoint(0, "failCommand", None).await;
    items.insert_one(doc! {}).await.unwrap();
    pair.sql.alter("items", "RESUME").await;
    pair.assert_in_step("items").await;
}
