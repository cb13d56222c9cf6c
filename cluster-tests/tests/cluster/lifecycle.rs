//! `ATTACH`, `DETACH`, `PAUSE`, `RESUME`, `RELOAD` and the `DROP`s.

use bson::doc;
use tailwater_cluster_tests::assert_equals_source;

use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, THREE_BATCHES, fill_three_batches};

const IN_USE: &str = "2BP01";

async fn state(pair: &Pair, table: &str) -> String {
    pair.sql.ingest(table, "state").await
}

#[tokio::test]
async fn a_table_is_detached_then_paused_then_streaming() {
    let pair = Pair::start().await;
    pair.create("items", 5).await;
    pair.sql.create_location(pair.mongo.url()).await;
    pair.sql.run("CREATE STREAM s LOCATION = 'source' COLLECTION = 'app.items'").await;
    pair.sql.run("CREATE CDC TABLE items (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    assert_eq!(state(&pair, "items").await, "detached");
    pair.sql.refuses("ALTER CDC TABLE items RESUME", &["ATTACH"]).await;
    pair.sql.refuses("SYNC CDC TABLE items", &["ATTACH"]).await;
    pair.sql.refuses("ALTER CDC TABLE items ATTACH STREAM absent", &["absent"]).await;

    pair.sql.alter("items", "ATTACH STREAM s").await;
    assert_eq!(state(&pair, "items").await, "paused");
    assert_eq!(pair.sql.count("items").await, 0);

    pair.sql.alter("items", "RESUME").await;
    pair.sql.sync("items").await;
    assert_eq!(state(&pair, "items").await, "streaming");
    assert_eq!(pair.sql.ingest::<String>("items", "worker").await, pair.node.name());

    let scans = pair.mongo.scans_of("app.items").await;
    pair.sql.alter("items", "RESUME").await;
    pair.sql.sync("items").await;
    assert_eq!(pair.mongo.scans_of("app.items").await, scans, "RESUME does nothing on a running table");
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_stream_and_a_table_have_one_partner_each() {
    let pair = Pair::start().await;
    pair.create("items", 0).await;
    pair.attach("items").await;
    pair.sql.run("CREATE STREAM spare LOCATION = 'source' COLLECTION = 'app.items'").await;
    pair.sql.run("CREATE CDC TABLE copy (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    pair.sql.refuses("ALTER CDC TABLE copy ATTACH STREAM items_changes", &["items"]).await;
    pair.sql.refuses("ALTER CDC TABLE items ATTACH STREAM spare", &["DETACH"]).await;
}

/// Stops the table with `stop`, and checks that nothing arrives until `start`, and then all, with no load.
async fn assert_continues_where_it_stopped(stop: &str, stopped: &str, start: &[&str]) {
    let mut pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    let witness = pair.followed("witness", 0).await;
    let (before, scans) = (pair.documents("items").await, pair.mongo.scans_of("app.items").await);

    pair.sql.alter("items", stop).await;
    items.delete_one(doc! {"_id": 0}).await.unwrap();
    items.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    for _ in 0..2 {
        witness.insert_one(doc! {}).await.unwrap();
        pair.sql.sync("witness").await;
        assert_eq!(state(&pair, "items").await, stopped);
        assert_eq!(pair.documents("items").await, before);
        pair.sql.refuses("SYNC CDC TABLE items", &[stopped]).await;
        pair.restart().await;
    }

    for action in start {
        pair.sql.alter("items", action).await;
    }
    pair.sql.sync("items").await;
    assert_eq!(pair.mongo.scans_of("app.items").await, scans);
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_paused_table_stands_still_and_continues_without_a_reload() {
    assert_continues_where_it_stopped("PAUSE", "paused", &["RESUME"]).await;
}

#[tokio::test]
async fn a_detached_table_keeps_its_rows_and_continues_with_the_same_stream() {
    assert_continues_where_it_stopped("DETACH STREAM", "detached", &["ATTACH STREAM items_changes", "RESUME"]).await;
}

#[tokio::test]
async fn a_stream_that_moved_on_with_another_table_leaves_no_gap_in_the_first() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    pair.sql.alter("items", "DETACH STREAM").await;
    pair.sql.run("CREATE CDC TABLE copy (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    for (id, table) in [(0, "copy"), (1, "items")] {
        items.delete_one(doc! {"_id": id}).await.unwrap();
        pair.sql.alter(table, "ATTACH STREAM items_changes").await;
        pair.sql.alter(table, "RESUME").await;
        assert_equals_source(&pair.sql, table, &items).await;
        pair.sql.alter(table, "DETACH STREAM").await;
    }
}

#[tokio::test]
async fn a_new_stream_reloads_the_table_while_the_old_rows_serve() {
    let pair = Pair::start().await;
    pair.followed("items", 5).await;
    let before = pair.documents("items").await;
    let successor = pair.create("successor", 0).await;
    fill_three_batches(&successor).await;
    successor.delete_one(doc! {"_id": 0}).await.unwrap();
    pair.sql.alter("items", "DETACH STREAM").await;
    pair.sql.run("CREATE STREAM s LOCATION = 'source' COLLECTION = 'app.successor'").await;
    pair.sql.alter("items", "ATTACH STREAM s").await;

    let held = HeldScan::on(&pair.mongo, "app.successor").await;
    pair.sql.alter("items", "RESUME").await;
    held.cursor().await;
    pair.sql.wait_for_ingest("items", "state = 'loading' AND rows_loaded > 5").await;
    assert_eq!(pair.documents("items").await, before);
    held.release().await;
    assert_equals_source(&pair.sql, "items", &successor).await;
}

#[tokio::test]
async fn reload_swaps_in_a_new_copy_once_it_has_caught_up() {
    let pair = Pair::start().await;
    let items = pair.create("items", 0).await;
    fill_three_batches(&items).await;
    pair.follow("items").await;

    let (scans, held) = (pair.mongo.scans_of("app.items").await, HeldScan::on(&pair.mongo, "app.items").await);
    pair.sql.alter("items", "RELOAD").await;
    held.cursor().await;
    assert!(pair.mongo.scans_of("app.items").await > scans);
    assert_eq!(state(&pair, "items").await, "loading");
    assert_eq!(pair.sql.count("items").await, THREE_BATCHES as u64);
    items.delete_one(doc! {"_id": 0}).await.unwrap();
    held.release().await;

    pair.sql.wait_for_state("items", "streaming").await;
    assert_eq!(pair.sql.count("items").await, THREE_BATCHES as u64 - 1);
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn a_load_can_be_paused_and_resumed() {
    let pair = Pair::start().await;
    let (held, items) = (HeldScan::loading_items(&pair).await, pair.source("items"));
    pair.sql.wait_for_ingest("items", "rows_loaded > 0").await;

    pair.sql.alter("items", "PAUSE").await;
    held.release().await;
    assert_eq!(state(&pair, "items").await, "paused");
    items.delete_many(doc! {"_id": {"$in": [0, THREE_BATCHES - 1]}}).await.unwrap();
    pair.sql.alter("items", "RESUME").await;
    pair.assert_in_step("items").await;
}

#[tokio::test]
async fn nothing_is_dropped_while_something_depends_on_it() {
    let pair = Pair::start().await;
    pair.followed("items", 5).await;
    for (statement, dependent) in [("DROP LOCATION source", "items_changes"), ("DROP STREAM items_changes", "items")] {
        assert_eq!(pair.sql.refuses(statement, &[dependent]).await.code.as_deref(), Some(IN_USE));
    }

    for object in ["CDC TABLE items", "STREAM items_changes", "LOCATION source"] {
        let (kind, name) = object.rsplit_once(' ').unwrap();
        pair.sql.run(&format!("DROP {object}")).await;
        pair.sql.refuses(&format!("DROP {object}"), &[name]).await;
        pair.sql.run(&format!("DROP {kind} IF EXISTS {name}")).await;
    }
    for view in ["cdc_ingests", "streams", "locations"] {
        assert_eq!(pair.sql.count(&format!("information_schema.{view}")).await, 0);
    }
    pair.sql.refuses("SELECT * FROM items", &["items"]).await;

    pair.attach("items").await;
    assert_eq!(pair.sql.count("items").await, 0, "a new table has none of its namesake's rows");
}

#[tokio::test]
async fn a_name_that_is_taken_is_refused() {
    let pair = Pair::start().await;
    pair.create("items", 0).await;
    pair.attach("items").await;
    let objects = [
        ("LOCATION", format!("source WITH (SOURCE = MONGODB, URL = '{}')", pair.mongo.url())),
        ("STREAM", "items_changes LOCATION = 'source' COLLECTION = 'app.items'".into()),
        ("CDC TABLE", "items (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)".into()),
    ];
    for (kind, definition) in objects {
        pair.sql.refuses(&format!("CREATE {kind} {definition}"), &["already exists"]).await;
        pair.sql.run(&format!("CREATE {kind} IF NOT EXISTS {definition}")).await;
    }
}
