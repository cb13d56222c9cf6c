//! Lost history under a mirror, and loads that outlast the oplog.

use std::cell::Cell;

use bson::doc;
use tailwater_cluster_tests::Mongo;

use super::{assert_mirrors, mirrored};
use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, THREE_BATCHES};

#[tokio::test]
async fn lost_history_is_reloaded_while_the_old_rows_serve() {
    let pair = Pair::with(Mongo::setup().small_oplog()).await;
    let items = pair.create("items", 30_000).await;
    pair.create("other", 3).await;
    mirrored(&pair, "").await;
    pair.sql.run("ALTER MIRROR m PAUSE").await;
    items.delete_many(doc! {"_id": {"$lt": 100}}).await.unwrap();
    pair.mongo.roll_oplog_over().await;

    let (reader, finished) = (pair.node.sql().await, Cell::new(false));
    let read = async {
        let mut counts = vec![reader.count("m.items").await];
        while !finished.get() {
            counts.push(reader.count("m.items").await);
        }
        counts.push(reader.count("m.items").await);
        counts.dedup();
        counts
    };
    let resume = async {
        assert_eq!(pair.sql.count("m.items").await, 30_000);
        pair.sql.run("ALTER MIRROR m RESUME; SYNC MIRROR m").await;
        finished.set(true);
    };
    let (counts, ()) = tokio::join!(read, resume);
    assert!(counts == [30_000, 29_900] || counts == [29_900], "{counts:?}");
    assert_eq!(pair.sql.ingest::<u64>("items", "rows_loaded").await, 29_900);
    assert_mirrors(&pair.sql, &pair.mongo, &["items", "other"]).await;
}

#[tokio::test]
async fn a_missing_image_reloads_its_own_table_and_no_other() {
    for options in ["", "CONSISTENT = TRUE"] {
        let pair = Pair::start().await;
        let (items, neighbour) = (pair.create("items", 10).await, pair.create("neighbour", 10).await);
        mirrored(&pair, options).await;
        pair.sql.run("ALTER MIRROR m PAUSE").await;
        for images in [false, true] {
            pair.mongo.set_images("app.items", images).await;
            for collection in [&items, &neighbour] {
                collection.update_one(doc! {"_id": i32::from(images)}, doc! {"$inc": {"n": 1}}).await.unwrap();
            }
        }
        let scans = pair.mongo.scans_of("app.neighbour").await;
        pair.sql.run("ALTER MIRROR m RESUME; SYNC MIRROR m").await;
        assert_eq!(pair.mongo.scans_of("app.neighbour").await, scans);
        assert_eq!(pair.sql.ingest::<u64>("neighbour", "changes_applied").await, 2);
        assert_mirrors(&pair.sql, &pair.mongo, &["items", "neighbour"]).await;
    }
}

/// The oplog keeps 18 s. Scans break off until it has lost all that it had when the load began.
#[tokio::test]
async fn a_load_that_outlasts_the_oplog_completes() {
    let pair = Pair::with(Mongo::setup().small_oplog().args(["--oplogMinRetentionHours=0.005"])).await;
    let (held, items) = (HeldScan::loading_items(&pair).await, pair.source("items"));
    let cursor = held.cursor().await;
    let failing = doc! {"failCommands": ["find"], "namespace": "app.items", "errorCode": 43};
    pair.mongo.set_failpoint(0, "failCommand", Some(failing)).await;
    pair.mongo.command("app", doc! {"killCursors": "items", "cursors": [cursor]}).await;
    held.release().await;

    items.delete_one(doc! {"_id": 0}).await.unwrap();
    pair.mongo.roll_oplog_over().await;
    assert!(pair.sql.ingest::<i32>("items", "rows_loaded").await < THREE_BATCHES);
    pair.mongo.set_failpoint(0, "failCommand", None).await;
    pair.assert_in_step("items").await;
}
