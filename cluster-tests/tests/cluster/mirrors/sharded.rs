//! A source of two shards, through its router.

use std::cell::Cell;

use bson::{Bson, doc};
use tailwater_cluster_tests::{Mongo, Node};

use super::assert_mirrors;
use crate::fixtures::Pair;

/// Moves the documents from the hash of `id` on to each shard in turn.
async fn migrate(mongo: &Mongo, id: i32) {
    for shard in ["config", "shard1"] {
        let hash = doc! {"$documents": [{"hash": {"$toHashedIndexKey": id}}]};
        let mut hashed = mongo.client().database("app").aggregate([hash]).await.unwrap();
        hashed.advance().await.unwrap();
        let at = doc! {"_id": hashed.current().get_i64("hash").unwrap()};
        mongo.admin(doc! {"moveRange": "app.items", "min": at, "toShard": shard, "waitForDelete": true}).await;
    }
}

#[tokio::test]
async fn every_document_arrives_once_while_chunks_migrate_and_the_node_restarts() {
    let setup =
        Mongo::setup().args(["--setParameter=periodicNoopIntervalSecs=1", "--setParameter=orphanCleanupDelaySecs=0"]);
    let (mongo, node) = tokio::join!(setup.start_sharded(), Node::started());
    let mut pair = Pair { sql: node.sql().await, mongo, node };
    let (items, _unsharded) = (pair.create("items", 0).await, pair.create("unsharded", 5).await);
    pair.create("by_region", 0).await;
    pair.mongo.admin(doc! {"shardCollection": "app.items", "key": {"_id": "hashed"}}).await;
    pair.mongo.admin(doc! {"shardCollection": "app.by_region", "key": {"region": 1}}).await;
    let ids = (0..21_000).map(|id| if id % 3 == 0 { Bson::from(format!("s{id}")) } else { Bson::from(id) });
    // In order, a router would send them one by one.
    items.insert_many(ids.map(|id| doc! {"_id": id})).ordered(false).await.unwrap();

    pair.restart_with_failpoint("load.after_chunk", 2).await;
    let is_loaded = Cell::new(false);
    let Pair { mongo, node, sql } = &pair;
    let load = async {
        sql.create_location(mongo.url()).await;
        sql.try_rows("CREATE MIRROR m LOCATION = 'source' COLLECTIONS = 'app.items'").await.ok();
        node.died_at("load.after_chunk").await;
        node.restart().await;
        node.sql().await.wait_for_state("items", "streaming").await;
        is_loaded.set(true);
    };
    let migrations = async {
        for id in (1..).take_while(|_| !is_loaded.get()) {
            migrate(mongo, id).await;
        }
    };
    tokio::join!(load, migrations);

    pair.sql = pair.node.sql().await;
    pair.sql.run("ALTER MIRROR m SET (COLLECTIONS = 'app.$')").await;
    pair.assert_fails_with("by_region", "shard key").await;
    pair.sql.run("ALTER MIRROR m SET (EXCLUDE = 'app.by_region'); SYNC MIRROR m").await;
    migrate(&pair.mongo, 0).await;
    let updated = items.update_many(doc! {"_id": {"$lt": 300}}, doc! {"$set": {"n": 1}}).await.unwrap().modified_count;
    assert_mirrors(&pair.sql, &pair.mongo, &["items", "unsharded"]).await;
    assert_eq!(pair.sql.ingest::<u64>("items", "rows_loaded").await, 21_000);
    assert_eq!(pair.sql.ingest::<u64>("items", "changes_applied").await, updated, "a migration is no change");
}
