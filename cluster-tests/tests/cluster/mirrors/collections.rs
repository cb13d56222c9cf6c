//! Which collections get a table, and what becomes of it when they come, go or are unfit.

use bson::doc;
use tailwater_cluster_tests::eventually;

use super::{assert_mirrors, create_mirror, mirrored, states, table};
use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, fill_three_batches};

#[tokio::test]
async fn any_legal_name_gives_a_table_and_views_are_skipped() {
    let pair = Pair::start().await;
    let long = "n".repeat(240);
    let names =
        ["orders", "Orders", "fs.files", "a b", "it's \"x\"", "select", "1st", "größe/数", "a,b;--", " ", &long];
    for name in names.into_iter().chain(["log", "tmp1", "tmp2"]) {
        pair.create(name, 3).await;
    }
    pair.mongo.create_collection("other.orders").await;
    pair.mongo.create_collection_with("app.recent", doc! {"viewOn": "orders", "pipeline": []}).await;
    pair.mongo.create_collection_with("app.levels", doc! {"timeseries": {"timeField": "at"}}).await;
    mirrored(&pair, "EXCLUDE = 'app.tmp$, app.log'").await;

    for (n, name) in (1..).zip(names) {
        pair.source(name).update_many(doc! {}, doc! {"$set": {"n": n}}).await.unwrap();
    }
    assert_mirrors(&pair.sql, &pair.mongo, &names).await;
    let mut expected: Vec<_> = names.iter().map(|name| format!("{name}|streaming")).collect();
    expected.extend(["levels|skipped".to_owned(), "recent|skipped".to_owned()]);
    expected.sort_by_key(|line| line.rsplit_once('|').unwrap().0.to_owned());
    assert_eq!(states(&pair.sql).await, expected);
    assert!(pair.sql.ingest::<String>("recent", "last_error").await.contains("view"));
    assert_eq!(pair.sql.lines("SELECT sum(doc.n::INT) FROM m.orders").await, ["3"]);
}

#[tokio::test]
async fn a_later_collection_is_found_unasked_and_images_are_enabled_only_if_allowed() {
    let pair = Pair::start().await;
    pair.create("sound", 3).await;
    pair.source("bare").insert_one(doc! {"_id": 1}).await.unwrap();
    create_mirror(&pair.sql, &pair.mongo, "").await;
    pair.sql.refuses("SYNC MIRROR m", &["m.bare", "collMod", "ENABLE_IMAGES"]).await;
    pair.sql.wait_for_state("sound", "streaming").await;
    pair.assert_fails_with("bare", "images").await;

    pair.create("later", 3).await;
    pair.mongo.set_images("app.bare", true).await;
    for name in ["later", "bare"] {
        pair.sql.wait_for_state(name, "streaming").await;
    }

    pair.sql.run("ALTER MIRROR m SET (ENABLE_IMAGES = TRUE)").await;
    pair.source("implicit").insert_one(doc! {"_id": 1}).await.unwrap();
    pair.sql.run("SYNC MIRROR m").await;
    pair.source("implicit").update_many(doc! {}, doc! {"$set": {"n": 1}}).await.unwrap();
    assert_mirrors(&pair.sql, &pair.mongo, &["sound", "later", "bare", "implicit"]).await;
}

#[tokio::test]
async fn a_dropped_collection_keeps_its_rows_and_another_of_its_name_replaces_them() {
    let pair = Pair::start().await;
    let names = ["dropped", "recreated", "renamed", "target", "untouched"];
    for (documents, name) in (3..).zip(names) {
        pair.create(name, documents).await;
    }
    mirrored(&pair, "").await;
    pair.sql.refuses("DROP CDC TABLE m.dropped", &["mirror"]).await;

    pair.source("dropped").insert_one(doc! {"_id": "last"}).await.unwrap();
    pair.source("dropped").drop().await.unwrap();
    pair.source("recreated").drop().await.unwrap();
    pair.create("recreated", 1).await;
    pair.mongo.admin(doc! {"renameCollection": "app.renamed", "to": "app.target", "dropTarget": true}).await;
    pair.source("untouched").delete_one(doc! {}).await.unwrap();
    assert_mirrors(&pair.sql, &pair.mongo, &["recreated", "target", "untouched"]).await;

    for (name, rows) in [("dropped", 4), ("renamed", 5)] {
        pair.assert_fails_with(name, name).await;
        assert_eq!(pair.sql.count(&table(name)).await, rows);
    }
    pair.sql.run("DROP CDC TABLE m.dropped").await;

    pair.mongo.client().database("app").drop().await.unwrap();
    pair.create("untouched", 2).await;
    assert_mirrors(&pair.sql, &pair.mongo, &["untouched"]).await;
    pair.assert_fails_with("target", "dropped").await;
    assert_eq!(pair.sql.count("m.target").await, 5);
}

#[tokio::test]
async fn a_collection_that_is_replaced_in_mid_load_is_never_mixed_with_its_successor() {
    let pair = Pair::start().await;
    fill_three_batches(&pair.create("items", 0).await).await;
    pair.create("next", 0).await.insert_many((1000..1010).map(|id| doc! {"_id": id})).await.unwrap();
    let held = HeldScan::on(&pair.mongo, "app.items").await;
    create_mirror(&pair.sql, &pair.mongo, "EXCLUDE = 'app.next'").await;
    held.cursor().await;
    pair.mongo.admin(doc! {"renameCollection": "app.next", "to": "app.items", "dropTarget": true}).await;
    held.release().await;
    assert_mirrors(&pair.sql, &pair.mongo, &["items"]).await;
}

#[tokio::test]
async fn a_mirror_is_paused_resumed_narrowed_and_dropped_as_a_whole() {
    let mut pair = Pair::start().await;
    for name in ["a", "b"] {
        pair.create(name, 3).await;
    }
    mirrored(&pair, "").await;
    pair.sql.run("ALTER MIRROR m PAUSE").await;
    pair.source("a").delete_one(doc! {}).await.unwrap();
    pair.create("c", 1).await;
    pair.restart().await;
    pair.sql.refuses("SYNC MIRROR m", &["paused", "RESUME"]).await;
    assert_eq!(states(&pair.sql).await, ["a|paused", "b|paused"]);
    let scans = pair.mongo.scans_of("app.a").await;
    pair.sql.run("ALTER MIRROR m RESUME; SYNC MIRROR m").await;
    assert_eq!(pair.mongo.scans_of("app.a").await, scans);
    assert_mirrors(&pair.sql, &pair.mongo, &["a", "b", "c"]).await;

    pair.sql.refuses("ALTER CDC TABLE m.a DETACH STREAM", &["mirror"]).await;
    pair.sql.refuses("CREATE CDC TABLE m.own (_id TEXT PRIMARY KEY, doc JSON)", &["mirror"]).await;
    pair.sql.refuses("CREATE MIRROR n LOCATION = 'source' COLLECTIONS = 'app.$' COLOUR = 1", &["EXCLUDE"]).await;
    pair.sql.refuses("DROP LOCATION source", &["DROP MIRROR m"]).await;
    pair.sql.run("ALTER MIRROR m SET (EXCLUDE = 'app.b'); DROP CDC TABLE m.b; SYNC MIRROR m").await;
    assert_eq!(states(&pair.sql).await, ["a|streaming", "c|streaming"]);

    pair.restart_with_failpoint("ddl.after_intent", 1).await;
    pair.sql.try_rows("DROP MIRROR m").await.unwrap_err();
    pair.recover_from("ddl.after_intent").await;
    eventually("the drop to be finished", async || Ok(pair.sql.try_rows("DROP LOCATION source").await?)).await;
    assert_eq!(states(&pair.sql).await, [""; 0]);
}
