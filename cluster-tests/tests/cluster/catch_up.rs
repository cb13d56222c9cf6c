//! A feed that is far behind reads slices of cluster time through several cursors.

use anyhow::ensure;
use bson::{Bson, doc};
use tailwater_cluster_tests::{Bank, CheckingReader, assert_equals_source, eventually};

use crate::fixtures::{Pair, insert_padded, namespace};

async fn cursors_opened(pair: &Pair) -> i64 {
    let status = pair.mongo.admin(doc! {"serverStatus": 1}).await;
    let commands = status.get_document("metrics").and_then(|metrics| metrics.get_document("commands"));
    commands.and_then(|commands| commands.get_document("aggregate")?.get_i64("total")).unwrap()
}

/// Slices are cut by cluster time, so a backlog must span some seconds of it, however fast it is written.
async fn next_second(pair: &Pair) {
    let second = async || {
        let note = pair.mongo.admin(doc! {"appendOplogNote": 1, "data": {"tick": 1}}).await;
        note.get_timestamp("operationTime").unwrap().time
    };
    let first = second().await;
    eventually("a second to end", async || {
        ensure!(second().await > first, "it has not");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn every_change_applies_once_and_in_order_across_slices_and_a_crash() {
    let mut pair = Pair::start().await;
    let items = pair.followed("items", 0).await;
    pair.sql.alter("items", "PAUSE").await;
    insert_padded(&items, (0..2000).map(Bson::from), 4000).await;
    let mut changes = 2000;
    for round in 0..10 {
        next_second(&pair).await;
        changes += items.update_many(doc! {}, doc! {"$set": {"round": round}}).await.unwrap().modified_count;
        changes += items.delete_many(doc! {"_id": {"$mod": [100, round]}}).await.unwrap().deleted_count;
    }

    pair.restart_with_failpoint("feed.after_slice", 2).await;
    pair.sql.alter("items", "RESUME").await;
    pair.recover_from("feed.after_slice").await;
    pair.assert_in_step("items").await;
    assert_eq!(pair.sql.ingest::<u64>("items", "changes_applied").await, changes);
}

#[tokio::test]
async fn no_slice_ends_inside_a_transaction() {
    let pair = Pair::start().await;
    let bank = Bank::open(&pair.mongo, &namespace("accounts"), 100, 100_000).await;
    pair.follow("accounts").await;
    pair.sql.alter("accounts", "PAUSE").await;
    for _ in 0..10 {
        next_second(&pair).await;
        let transfers = bank.start_transfers(1);
        transfers.wait_for_more(40).await;
        transfers.stop().await;
    }

    let mut reader = CheckingReader::new(&bank, "accounts");
    reader.watch(&pair.node);
    let before = cursors_opened(&pair).await;
    pair.sql.alter("accounts", "RESUME").await;
    pair.sql.sync("accounts").await;
    assert!(cursors_opened(&pair).await > before + 2, "the backlog was not cut into slices");
    assert!(reader.finish().await.checked > 0);
    assert_equals_source(&pair.sql, "accounts", &bank.collection).await;
}
