//! A collection is its UUID: a table never mixes it with another that takes its name.

use bson::doc;

use crate::fixtures::{Pair, namespace};
use crate::held_scan::{HeldScan, fill_three_batches};

/// Each is also the name of the table whose collection meets it.
const FATES: [&str; 4] = ["dropped", "renamed", "recreated", "overwritten"];

async fn befall(pair: &Pair, fate: &str) {
    let rename = async |from: &str, to: &str| {
        pair.mongo.admin(doc! {"renameCollection": namespace(from), "to": namespace(to), "dropTarget": true}).await;
    };
    let create_impostor = async |name: &str| {
        let documents = [doc! {"_id": 0, "impostor": true}, doc! {"_id": 1_000_000, "impostor": true}];
        pair.create(name, 0).await.insert_many(documents).await.unwrap();
    };
    match fate {
        "dropped" => pair.source(fate).drop().await.unwrap(),
        "renamed" => rename(fate, "elsewhere").await,
        "recreated" => {
            pair.source(fate).drop().await.unwrap();
            create_impostor(fate).await;
        }
        _ => {
            create_impostor("impostor").await;
            rename("impostor", fate).await;
            pair.source(fate).insert_one(doc! {"impostor": true}).await.unwrap();
        }
    }
}

async fn assert_stopped_without_impostors(pair: &Pair, table: &str) {
    pair.assert_fails_with(table, "collection").await;
    assert_eq!(pair.sql.count(&format!("{table} WHERE doc.impostor IS NOT NULL")).await, 0, "{table}");
}

#[tokio::test]
async fn the_feed_ends_with_the_collection_and_keeps_what_came_before() {
    let pair = Pair::start().await;
    for fate in FATES {
        pair.followed(fate, 3).await.insert_one(doc! {"_id": "last"}).await.unwrap();
        befall(&pair, fate).await;
    }
    for fate in FATES {
        assert_stopped_without_impostors(&pair, fate).await;
        assert_eq!(pair.sql.count(fate).await, 4, "{fate}");
        pair.sql.alter(fate, "RESUME").await;
    }
    for fate in FATES {
        pair.sql.refuses(&format!("SYNC CDC TABLE {fate}"), &["collection"]).await;
        assert_stopped_without_impostors(&pair, fate).await;
    }
}

#[tokio::test]
async fn a_change_of_collection_while_the_node_is_down_is_noticed() {
    let mut pair = Pair::start().await;
    for fate in FATES {
        pair.followed(fate, 3).await;
    }
    pair.node.kill();
    for fate in FATES {
        befall(&pair, fate).await;
    }
    pair.restart().await;
    for fate in FATES {
        assert_stopped_without_impostors(&pair, fate).await;
        assert_eq!(pair.sql.count(fate).await, 3, "{fate}");
    }
}

#[tokio::test]
async fn a_load_does_not_go_on_into_another_collection() {
    let pair = Pair::start().await;
    for fate in FATES {
        fill_three_batches(&pair.create(fate, 0).await).await;
        pair.attach(fate).await;
        let held = HeldScan::on(&pair.mongo, &namespace(fate)).await;
        pair.sql.alter(fate, "RESUME").await;
        held.cursor().await;
        befall(&pair, fate).await;
        held.release().await;
    }
    for fate in FATES {
        assert_stopped_without_impostors(&pair, fate).await;
    }
}

#[tokio::test]
async fn a_new_stream_follows_the_collection_that_took_the_name() {
    let pair = Pair::start().await;
    pair.followed("recreated", 3).await;
    befall(&pair, "recreated").await;
    pair.sql.wait_for_ingest("recreated", "last_error IS NOT NULL").await;

    pair.sql.alter("recreated", "DETACH STREAM").await;
    pair.sql.run("CREATE STREAM fresh LOCATION = 'source' COLLECTION = 'app.recreated'").await;
    pair.sql.alter("recreated", "ATTACH STREAM fresh").await;
    pair.sql.alter("recreated", "RESUME").await;
    pair.assert_in_step("recreated").await;
}
