//! The feed loses nothing and repeats nothing, and says so when it cannot go on.

use std::cell::Cell;

use anyhow::ensure;
use bson::doc;
use tailwater_cluster_tests::{Mongo, eventually};

use crate::fixtures::Pair;

#[tokio::test]
async fn an_idle_table_outlives_the_oplog_without_a_reload() {
    let mut pair = Pair::with(Mongo::setup().small_oplog()).await;
    let idle = pair.followed("idle", 10).await;
    let scans = pair.mongo.scans_of("app.idle").await;
    pair.mongo.roll_oplog_over().await;

    // SYNC would move the position itself. The second change is surely to a moment after the last filler.
    let position = "SELECT position FROM information_schema.streams";
    for _ in 0..2 {
        let before: String = pair.sql.value(position).await;
        eventually("the idle position to advance", async || {
            pair.source("other").insert_one(doc! {}).await?;
            ensure!(pair.sql.value::<String>(position).await != before, "it is still {before}");
            Ok(())
        })
        .await;
    }
    pair.restart().await;

    idle.insert_one(doc! {"_id": "after"}).await.unwrap();
    pair.sql.sync("idle").await;
    assert_eq!(pair.mongo.scans_of("app.idle").await, scans);
    pair.assert_in_step("idle").await;
}

/// Pauses two tables, lets `lose` make their history unusable, and resumes them beside a third that never paused.
async fn assert_gap_is_reported_or_reloaded(pair: &Pair, cause: &str, lose: impl AsyncFnOnce(&[&str])) {
    let paused = ["strict", "reloading"];
    pair.followed("strict", 10).await;
    pair.followed_with_reloads("reloading", 10).await;
    let neighbour = pair.followed("neighbour", 10).await;
    let before = pair.documents("strict").await;
    for table in paused {
        pair.sql.alter(table, "PAUSE").await;
    }
    lose(&paused).await;
    for table in paused {
        pair.source(table).delete_one(doc! {"_id": 9}).await.unwrap();
        pair.sql.alter(table, "RESUME").await;
    }

    neighbour.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    pair.assert_in_step("neighbour").await;
    pair.assert_in_step("reloading").await;
    pair.assert_fails_with("strict", cause).await;
    pair.sql.refuses("SYNC CDC TABLE strict", &[cause, "RELOAD"]).await;
    assert_eq!(pair.documents("strict").await, before, "nothing past the gap may be applied");

    pair.sql.alter("strict", "RELOAD").await;
    pair.assert_in_step("strict").await;
    pair.sql.wait_for_ingest("strict", "state = 'streaming' AND last_error IS NULL").await;
}

#[tokio::test]
async fn a_missing_image_is_reported_or_reloaded_and_never_skipped() {
    let pair = Pair::start().await;
    assert_gap_is_reported_or_reloaded(&pair, "image", async |tables| {
        for table in tables {
            pair.mongo.set_images(&format!("app.{table}"), false).await;
            pair.source(table).update_one(doc! {"_id": 0}, doc! {"$inc": {"n": 1}}).await.unwrap();
            pair.mongo.set_images(&format!("app.{table}"), true).await;
        }
    })
    .await;
}

#[tokio::test]
async fn history_that_left_the_oplog_is_reported_or_reloaded() {
    let pair = Pair::with(Mongo::setup().small_oplog()).await;
    assert_gap_is_reported_or_reloaded(&pair, "oplog", async |tables| {
        for table in tables {
            pair.source(table).update_one(doc! {"_id": 0}, doc! {"$inc": {"n": 1}}).await.unwrap();
        }
        pair.mongo.roll_oplog_over().await;
    })
    .await;
}

#[tokio::test]
async fn a_paused_table_catches_up_through_a_million_writes_to_other_collections() {
    let pair = Pair::start().await;
    let ours = pair.followed("ours", 4).await;
    pair.sql.alter("ours", "PAUSE").await;
    for part in 0..4 {
        let generate = [
            doc! {"$documents": [{"_id": {"$range": [0, 250_000]}}]},
            doc! {"$unwind": "$_id"},
            doc! {"$out": format!("other{part}")},
        ];
        pair.mongo.client().database("app").aggregate(generate).await.unwrap();
        ours.update_one(doc! {"_id": part}, doc! {"$inc": {"n": 1}}).await.unwrap();
    }
    let scans = pair.mongo.scans_of("app.ours").await;

    pair.sql.alter("ours", "RESUME").await;
    pair.sql.sync("ours").await;
    assert_eq!(pair.mongo.scans_of("app.ours").await, scans);
    pair.assert_in_step("ours").await;
}

#[tokio::test]
async fn elections_under_steady_writes_lose_and_repeat_nothing() {
    let pair = Pair::with(Mongo::setup().members(3)).await;
    let items = pair.followed("items", 0).await;
    let (written, finished) = (Cell::new(0), Cell::new(false));
    let write = async {
        while !finished.get() {
            written.set(written.get() + u64::from(items.insert_one(doc! {}).await.is_ok()));
        }
    };
    let elect = async {
        for election in 0..3 {
            let target = written.get() + 30;
            pair.sql.wait_for_ingest("items", &format!("changes_applied >= {target}")).await;
            if election < 2 {
                pair.mongo.change_primary().await;
            }
        }
        finished.set(true);
    };
    tokio::join!(write, elect);

    pair.assert_in_step("items").await;
    assert_eq!(pair.sql.ingest::<u64>("items", "changes_applied").await, pair.sql.count("items").await);
}
