//! Where a read ends.

use bson::doc;
use tailwater_cluster_tests::{Mongo, Node};

use super::{peeking, streamed, streamed_with, take};
use crate::fixtures::{Pair, insert_padded};

#[tokio::test]
async fn a_limit_is_exceeded_only_to_finish_a_transaction() {
    let (pair, orders) = streamed_with(Mongo::setup().args(["--setParameter=writePeriodicNoops=false"]), 0).await;
    let documents = |ids: std::ops::Range<i32>| ids.map(|id| doc! {"_id": id});
    let mut session = pair.mongo.client().start_session().await.unwrap();
    // These share a cluster time, and are no transaction.
    orders.insert_many(documents(0..5)).await.unwrap();
    for ids in [5..3000, 3000..3003, 3003..3006] {
        session.start_transaction().await.unwrap();
        orders.insert_many(documents(ids)).session(&mut session).await.unwrap();
        session.commit_transaction().await.unwrap();
    }
    for ids in [0..2, 2..4, 4..3000, 3000..3003, 3003..3006, 0..0] {
        assert_eq!(take(&pair, "_id", ", LIMIT => 2").await, ids.map(|id| id.to_string()).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_default_is_a_thousand_and_zero_reads_the_whole_backlog() {
    let (pair, orders) = streamed(0).await;
    insert_padded(&orders, (0..20_000).map(Into::into), 1000).await;
    assert_eq!(pair.sql.lines(&peeking("count(*)", "")).await, ["1000"]);
    assert_eq!(pair.sql.lines(&peeking("count(doc)", ", LIMIT => 60000")).await, ["20000"]);
    let mut ids = take(&pair, "doc._id::INT", "").await;
    ids.extend(take(&pair, "doc._id::INT", ", LIMIT => 0").await);
    assert_eq!(ids, (0..20_000).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn reads_under_steady_writes_end_and_miss_nothing() {
    let (pair, orders) = streamed(0).await;
    let (written, is_done) = (std::cell::Cell::new(0), std::cell::Cell::new(false));
    let write = async {
        while !is_done.get() {
            orders.insert_many((0..3).map(|offset| doc! {"_id": written.get() + offset})).await.unwrap();
            written.set(written.get() + 3);
        }
    };
    let read = async {
        let mut ids = Vec::new();
        for limit in [0, 4, 0, 1, 1000, 0] {
            let acknowledged = written.get();
            ids.extend(take(&pair, "_id", &format!(", LIMIT => {limit}")).await);
            assert!(limit > 0 || ids.len() as i32 >= acknowledged, "a read of everything left some out");
        }
        is_done.set(true);
        ids
    };
    let ((), mut ids) = tokio::join!(write, read);
    ids.extend(take(&pair, "_id", ", LIMIT => 0").await);
    assert_eq!(ids, (0..written.get()).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn reads_through_a_router_take_each_change_of_each_shard_once() {
    // A router learns that an idle shard has nothing more only from these writes.
    let mongo = Mongo::setup().args(["--setParameter=periodicNoopIntervalSecs=1"]).start_sharded().await;
    let node = Node::started().await;
    let pair = Pair { sql: node.sql().await, mongo, node };
    let orders = pair.create("orders", 0).await;
    pair.mongo.admin(doc! {"shardCollection": "app.orders", "key": {"_id": "hashed"}}).await;
    orders.insert_many((0..10).map(|id| doc! {"_id": id})).await.unwrap();
    pair.sql.create_location(pair.mongo.url()).await;
    pair.sql.run("CREATE STREAM orders_changes LOCATION = 'source' COLLECTION = 'app.orders'").await;

    let mut ids = take(&pair, "_id", ", snapshot => true").await;
    orders.insert_many((10..30).map(|id| doc! {"_id": id})).await.unwrap();
    for (limit, total) in [(7, 17), (7, 24), (0, 30)] {
        ids.extend(take(&pair, "_id", &format!(", LIMIT => {limit}")).await);
        assert_eq!(ids.len(), total);
    }
    ids.sort_by_key(|id| id.parse::<i32>().unwrap());
    assert_eq!(ids, (0..30).map(|id| id.to_string()).collect::<Vec<_>>());
}
