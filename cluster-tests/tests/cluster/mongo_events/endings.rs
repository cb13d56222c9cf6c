//! Drops, renames and gaps.

use bson::doc;
use tailwater_cluster_tests::Mongo;

use super::{OP_AND_ID, consuming, peeking, streamed, streamed_with, take};

#[tokio::test]
async fn after_a_drop_one_read_gives_what_came_before_and_the_next_fails() {
    let (pair, orders) = streamed(0).await;
    orders.insert_one(doc! {"_id": 1}).await.unwrap();
    orders.drop().await.unwrap();
    pair.create("orders", 3).await;
    assert_eq!(take(&pair, OP_AND_ID, "").await, ["I|1"]);
    for options in ["", ", LIMIT => 0", ", snapshot => true"] {
        pair.sql.refuses(&consuming("_id", options), &["dropped", "new stream"]).await;
    }
}

#[tokio::test]
async fn with_detailed_ops_a_rename_is_the_last_row() {
    let (pair, orders) = streamed(0).await;
    orders.insert_one(doc! {"_id": 1}).await.unwrap();
    pair.mongo.admin(doc! {"renameCollection": "app.orders", "to": "app.old"}).await;
    let detailed = ", detailed_ops => true";
    let rows = pair.sql.lines(&peeking(r#""$op", _id, doc, "$ns""#, detailed)).await;
    assert_eq!(rows, [r#"I|1|{"_id":1}|app.orders"#, "T|NULL|NULL|app.orders"]);
    assert_eq!(take(&pair, r#""$op""#, detailed).await, ["I", "T"]);
    for options in [detailed, ""] {
        pair.sql.refuses(&consuming("_id", options), &["renamed"]).await;
    }
}

#[tokio::test]
async fn a_missing_image_stops_the_reads_that_need_it() {
    let (pair, orders) = streamed(1).await;
    orders.insert_one(doc! {"_id": 1}).await.unwrap();
    pair.mongo.set_images("app.orders", false).await;
    orders.update_one(doc! {"_id": 0}, doc! {"$set": {"n": 1}}).await.unwrap();
    pair.mongo.set_images("app.orders", true).await;

    assert_eq!(take(&pair, "doc::TEXT", "").await, [r#"{"_id":1}"#]);
    pair.sql.refuses(&consuming("doc::TEXT", ""), &["post-image", "collMod", "READ_SNAPSHOT"]).await;
    pair.sql.refuses(&peeking(r#""$before""#, ""), &["pre-image"]).await;
    assert_eq!(pair.sql.lines(&peeking(r#"_id, "$update_desc".updatedFields"#, "")).await, [r#"0|{"n":1}"#]);
}

#[tokio::test]
async fn lost_history_is_an_error_until_a_snapshot_moves_the_stream() {
    let (pair, orders) = streamed_with(Mongo::setup().small_oplog(), 0).await;
    orders.insert_one(doc! {"_id": 1}).await.unwrap();
    pair.mongo.roll_oplog_over().await;
    pair.sql.refuses(&consuming("_id", ""), &["history lost", "READ_SNAPSHOT"]).await;
    assert_eq!(take(&pair, OP_AND_ID, ", snapshot => true").await, ["I|1"]);
    orders.delete_one(doc! {"_id": 1}).await.unwrap();
    assert_eq!(take(&pair, OP_AND_ID, "").await, ["D|1"]);
}
