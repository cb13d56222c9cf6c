//! A load ends with every document, whatever interrupts it.

use anyhow::ensure;
use bson::oid::ObjectId;
use bson::{Bson, DateTime, bson, doc};
use futures::TryStreamExt;
use mongodb::options::WriteConcern;
use tailwater_cluster_tests::{Mongo, eventually};

use crate::fixtures::{Pair, insert_padded};
use crate::held_scan::{HeldScan, THREE_BATCHES};

#[tokio::test]
async fn a_kill_among_string_ids_loses_none_of_the_object_ids() {
    let mut pair = Pair::start().await;
    let ids = (0..10_000).map(|n| bson!(format!("key {n}"))).chain((0..100).map(|_| bson!(ObjectId::new())));
    insert_padded(&pair.create("mixed", 0).await, ids, 2_000).await;
    pair.attach("mixed").await;

    let held = HeldScan::on(&pair.mongo, "app.mixed").await;
    pair.sql.alter("mixed", "RESUME").await;
    pair.sql.wait_for_ingest("mixed", "state = 'loading' AND rows_loaded BETWEEN 1 AND 9999").await;
    pair.node.kill();
    held.release().await;

    pair.restart().await;
    pair.assert_in_step("mixed").await;
}

/// Each collection is large enough to be split into ranges.
#[tokio::test]
async fn splitting_and_resuming_hold_for_any_order_that_the_server_keeps_ids_in() {
    let id = |n: i32| match n % 6 {
        0 => bson!(n),
        1 => bson!(f64::from(-n) + 0.5),
        2 => bson!(format!("a{n}")),
        3 => bson!(format!("B{n}")),
        4 => bson!({"part": format!("é{n}")}),
        _ => bson!(DateTime::from_millis(i64::from(n - 10_000))),
    };
    let orders = [
        ("plain", doc! {}),
        ("collated", doc! {"collation": {"locale": "en", "strength": 2, "numericOrdering": true}}),
        ("clustered", doc! {"clusteredIndex": {"key": {"_id": 1}, "unique": true}}),
    ];
    let mut pair = Pair::start().await;
    for (table, mut options) in orders {
        options.insert("changeStreamPreAndPostImages", doc! {"enabled": true});
        let collection = pair.mongo.create_collection_with(&format!("app.{table}"), options).await;
        insert_padded(&collection, (0..21_000).map(id).chain([Bson::MinKey, Bson::MaxKey]), 0).await;
        pair.attach(table).await;

        pair.restart_with_failpoint("load.after_chunk", 2).await;
        pair.sql.try_rows(&format!("ALTER CDC TABLE {table} RESUME")).await.ok();
        pair.recover_from("load.after_chunk").await;
        pair.assert_in_step(table).await;
    }
}

/// Holds a load after its first chunk, lets `interrupt` end its cursor, and checks that the chunk is not read again.
async fn assert_load_continues(pair: &Pair, members: usize, interrupt: impl AsyncFnOnce(i64)) {
    let held = HeldScan::loading_items(pair).await;
    pair.sql.wait_for_ingest("items", "rows_loaded > 0").await;
    let (cursor, committed) = (held.cursor().await, pair.sql.ingest::<i32>("items", "rows_loaded").await);
    let databases: Vec<_> = (0..members).map(|member| pair.mongo.member_client(member).database("app")).collect();
    for database in &databases {
        database.run_command(doc! {"profile": 2}).await.unwrap();
    }

    interrupt(cursor).await;
    held.release().await;
    pair.sql.sync("items").await;

    let mut read_again = 0;
    for database in &databases {
        let scans = doc! {"ns": "app.items", "nreturned": {"$gt": 0}, "command.limit": {"$ne": 1}, "command.getMore": {"$ne": cursor}};
        let scans: Vec<bson::Document> =
            database.collection("system.profile").find(scans).await.unwrap().try_collect().await.unwrap();
        read_again += scans.iter().map(|scan| scan.get_i32("nreturned").unwrap()).sum::<i32>();
    }
    // A scan that starts at the last committed id reads that document twice.
    assert!((1..=THREE_BATCHES - committed + 1).contains(&read_again), "{read_again} read after {committed}");
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_load_continues_after_its_cursor_is_killed() {
    let pair = Pair::start().await;
    assert_load_continues(&pair, 1, async |cursor| {
        let reply = pair.mongo.command("app", doc! {"killCursors": "items", "cursors": [cursor]}).await;
        assert_eq!(reply.get_array("cursorsKilled").unwrap(), &[bson!(cursor)]);
    })
    .await;
}

#[tokio::test]
async fn a_load_continues_after_an_election() {
    let pair = Pair::with(Mongo::setup().members(3)).await;
    assert_load_continues(&pair, 3, async |cursor| {
        let deposed = pair.mongo.member_client(pair.mongo.primary().await).database("app");
        pair.mongo.change_primary().await;
        // A cursor can outlive an election, and then the new primary would not be put to the test.
        deposed.run_command(doc! {"killCursors": "items", "cursors": [cursor]}).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn writes_behind_and_ahead_of_a_scan_all_arrive() {
    let pair = Pair::start().await;
    let (held, items) = (HeldScan::loading_items(&pair).await, pair.source("items"));
    held.cursor().await;

    for id in [0, THREE_BATCHES / 2, THREE_BATCHES - 2] {
        items.delete_one(doc! {"_id": id}).await.unwrap();
        items.replace_one(doc! {"_id": id + 1}, doc! {"replaced": true}).await.unwrap();
        items.insert_one(doc! {"_id": f64::from(id) + 0.5}).await.unwrap();
    }
    held.release().await;
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_url_that_prefers_a_lagging_secondary_misses_nothing() {
    let pair = Pair::with(Mongo::setup().members(3)).await;
    let items = pair.create("items", 10).await;
    let lagging = (pair.mongo.primary().await + 1) % 3;
    let mut config = pair.mongo.admin(doc! {"replSetGetConfig": 1}).await.get_document("config").unwrap().clone();
    config.insert("version", config.get_i32("version").unwrap() + 1);
    let member = config.get_array_mut("members").unwrap()[lagging].as_document_mut().unwrap();
    member.insert("tags", doc! {"lagging": "yes"});
    eventually("the tag to be set", async || {
        Ok(pair.mongo.client().database("admin").run_command(doc! {"replSetReconfig": &config}).await?)
    })
    .await;
    let url = format!("{}&readPreference=secondary&readPreferenceTags=lagging:yes", pair.mongo.url());
    pair.sql.create_location(&url).await;

    pair.mongo.set_failpoint(lagging, "stopReplProducer", Some(doc! {})).await;
    items.insert_one(doc! {"_id": "before the stream"}).await.unwrap();
    items.delete_one(doc! {"_id": 0}).await.unwrap();
    pair.attach("items").await;
    pair.sql.alter("items", "RESUME").await;
    wait_until_scanning(&pair, "items", lagging).await;
    pair.mongo.set_failpoint(lagging, "stopReplProducer", None).await;
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_write_that_is_rolled_back_is_kept_by_neither_load_nor_feed() {
    let pair = Pair::with(Mongo::setup().members(3)).await;
    let collections = [pair.create("loaded", 10).await, pair.followed("fed", 10).await];
    pair.attach("loaded").await;
    let primary = pair.mongo.primary().await;
    let secondaries = [(primary + 1) % 3, (primary + 2) % 3];

    for secondary in secondaries {
        pair.mongo.set_failpoint(secondary, "stopReplProducer", Some(doc! {})).await;
    }
    for collection in &collections {
        collection.insert_one(doc! {"_id": "doomed"}).write_concern(WriteConcern::nodes(1)).await.unwrap();
        collection.delete_one(doc! {"_id": 0}).write_concern(WriteConcern::nodes(1)).await.unwrap();
    }
    pair.sql.alter("loaded", "RESUME").await;
    wait_until_scanning(&pair, "loaded", primary).await;
    pair.mongo.process(primary).kill();
    for secondary in secondaries {
        pair.mongo.set_failpoint(secondary, "stopReplProducer", None).await;
    }
    pair.mongo.elect_any_of(&secondaries).await;

    for (table, collection) in ["loaded", "fed"].into_iter().zip(collections) {
        collection.insert_one(doc! {"_id": "kept"}).await.unwrap();
        assert_eq!(collection.count_documents(doc! {"_id": "doomed"}).await.unwrap(), 0);
        pair.assert_in_step(table).await;
    }
}

/// Waits until the load has rows, or is waiting for `member` to let it read.
async fn wait_until_scanning(pair: &Pair, table: &str, member: usize) {
    eventually("the load to scan", async || {
        let waiting = pair.mongo.admin_on(member, doc! {"currentOp": 1, "command.find": table}).await;
        let loaded: u64 = pair.sql.try_ingest(table, "rows_loaded").await?;
        ensure!(loaded > 0 || !waiting.get_array("inprog")?.is_empty(), "it has not begun");
        Ok(())
    })
    .await;
}
