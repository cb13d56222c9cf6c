//! The tables of one database share a cursor, whatever each of them does.

use bson::{Bson, DateTime, doc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::{Mongo, eventually, literal};

use super::{DATABASE_CURSOR, assert_mirrors, mirrored, wait_for_cursors};
use crate::fixtures::{Pair, insert_padded, namespace};

#[tokio::test]
async fn a_mirror_and_single_tables_share_one_cursor_that_leaves_a_noisy_collection_out() {
    let mut pair = Pair::start().await;
    let names: Vec<_> = (0..40).map(|n| format!("c{n}")).collect();
    futures::future::join_all(names.iter().map(|name| pair.create(name, 2))).await;
    pair.followed("single", 2).await;
    mirrored(&pair, "EXCLUDE = 'app.single, app.noisy'").await;
    wait_for_cursors(&pair.mongo, DateTime::MIN, &[DATABASE_CURSOR]).await;

    insert_padded(&pair.source("noisy"), (0..30).map(Bson::from), 100_000).await;
    eventually("a cursor without the noisy collection", async || {
        let pipeline = [doc! {"$currentOp": {"idleCursors": true}}];
        let mut operations = pair.mongo.client().database("admin").aggregate(pipeline).await?;
        while operations.advance().await? {
            let operation = operations.deserialize_current()?.to_string();
            if operation.contains(r#""$nin": ["noisy"]"#) {
                return Ok(());
            }
        }
        anyhow::bail!("there is none")
    })
    .await;

    pair.node.kill();
    for name in names.iter().map(String::as_str).chain(["single"]) {
        pair.source(name).insert_one(doc! {"in": name}).await.unwrap();
    }
    let restarted = DateTime::now();
    pair.restart().await;
    assert_mirrors(&pair.sql, &pair.mongo, &names).await;
    pair.assert_in_step("single").await;
    wait_for_cursors(&pair.mongo, restarted, &[DATABASE_CURSOR]).await;
}

/// Every change must be counted once, so a repeat would show although it leaves the same rows.
#[tokio::test]
async fn tables_join_pause_and_leave_with_restarts_between() {
    const TABLES: usize = 5;
    let (mut pair, mut random) = (Pair::start().await, StdRng::seed_from_u64(18));
    let names: Vec<_> = (0..TABLES).map(|n| format!("t{n}")).collect();
    for name in &names {
        pair.followed(name, 0).await;
    }
    let (mut changes, mut next_id) = ([0_u64; TABLES], 0);
    let mut session = pair.mongo.client().start_session().await.unwrap();
    for step in 0..60 {
        let in_transaction = random.random_bool(0.5);
        if in_transaction {
            session.start_transaction().await.unwrap();
        }
        for _ in 0..4 {
            let (table, documents) = (random.random_range(0..TABLES), random.random_range(1..5));
            let (collection, ids) = (pair.source(&names[table]), next_id..next_id + documents);
            collection.insert_many(ids.map(|id| doc! {"_id": id})).session(&mut session).await.unwrap();
            collection.update_one(doc! {}, doc! {"$inc": {"n": 1}}).session(&mut session).await.unwrap();
            (changes[table], next_id) = (changes[table] + documents as u64 + 1, next_id + documents);
        }
        if in_transaction {
            session.commit_transaction().await.unwrap();
        }
        // The first table is never touched.
        let name = &names[random.random_range(1..TABLES)];
        match random.random_range(0..4) {
            _ if step % 15 == 7 => pair.restart().await,
            0 => pair.sql.alter(name, "PAUSE").await,
            1 => {
                pair.sql.alter(name, "DETACH STREAM").await;
                pair.sql.alter(name, &format!("ATTACH STREAM {name}_changes")).await;
            }
            _ => pair.sql.alter(name, "RESUME").await,
        }
        assert_eq!(pair.sql.ingest::<String>("t0", "state").await, "streaming");
    }
    pair.node.kill();
    let restarted = DateTime::now();
    pair.restart().await;
    for (name, changes) in names.iter().zip(changes) {
        pair.sql.alter(name, "RESUME").await;
        pair.assert_in_step(name).await;
        assert_eq!(pair.sql.ingest::<u64>(name, "changes_applied").await, changes, "{name}");
    }
    wait_for_cursors(&pair.mongo, restarted, &[DATABASE_CURSOR]).await;
}

#[tokio::test]
async fn a_role_on_collections_alone_gets_a_cursor_for_each_over_scram_and_tls() {
    let pair = Pair::with(Mongo::setup().authentication().tls()).await;
    for name in ["a", "b", "secret"] {
        pair.create(name, 3).await;
    }
    let on = |name| doc! {"resource": {"db": "app", "collection": name}, "actions": ["find", "changeStream"]};
    pair.mongo.admin(doc! {"createRole": "reader", "privileges": [on("a"), on("b")], "roles": []}).await;
    pair.mongo.admin(doc! {"createUser": "reader", "pwd": "pw", "roles": ["reader"]}).await;
    let url = literal(pair.mongo.url());
    pair.sql
        .run(&format!("CREATE LOCATION source WITH (SOURCE = MONGODB, URL = {url}, USER = reader, PASSWORD = pw)"))
        .await;
    let consistent = "CREATE MIRROR c LOCATION = 'source' COLLECTIONS = 'app.$' CONSISTENT = TRUE";
    pair.sql.refuses(consistent, &["whole database"]).await;
    mirrored(&pair, "").await;

    for name in ["a", "b"] {
        pair.source(name).update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    }
    assert_mirrors(&pair.sql, &pair.mongo, &["a", "b"]).await;
    assert_eq!(super::states(&pair.sql).await, ["a|streaming", "b|streaming"]);
    wait_for_cursors(&pair.mongo, DateTime::MIN, &[&namespace("a"), &namespace("b")]).await;

    // Such a role cannot see a collection's UUID.
    pair.source("a").drop().await.unwrap();
    pair.create("a", 1).await;
    pair.source("b").drop().await.unwrap();
    assert_mirrors(&pair.sql, &pair.mongo, &["a"]).await;
    pair.assert_fails_with("b", "dropped").await;
    assert_eq!(pair.sql.count("m.b").await, 3);
}
