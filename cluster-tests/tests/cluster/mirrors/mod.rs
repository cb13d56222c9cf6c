//! Mirrors and shared cursors.

mod collections;
mod consistent;
mod cursors;
mod history;
mod location;
mod sharded;

use anyhow::ensure;
use bson::{DateTime, Document, doc};
use futures::TryStreamExt;
use tailwater_cluster_tests::{Mongo, Sql, assert_equals_source, eventually};

use crate::fixtures::{Pair, namespace};

/// The mirror `m` of the database `app`.
async fn create_mirror(sql: &Sql, mongo: &Mongo, options: &str) {
    sql.create_location(mongo.url()).await;
    sql.run(&format!("CREATE MIRROR m LOCATION = 'source' COLLECTIONS = 'app.$' {options}")).await;
}

async fn mirrored(pair: &Pair, options: &str) {
    create_mirror(&pair.sql, &pair.mongo, options).await;
    pair.sql.run("SYNC MIRROR m").await;
}

fn table(collection: &str) -> String {
    format!("m.\"{}\"", collection.replace('"', "\"\""))
}

async fn assert_mirrors(sql: &Sql, mongo: &Mongo, collections: &[impl AsRef<str>]) {
    sql.run("SYNC MIRROR m").await;
    for name in collections.iter().map(AsRef::as_ref) {
        assert_equals_source(sql, &table(name), &mongo.collection(&namespace(name))).await;
    }
}

async fn states(sql: &Sql) -> Vec<String> {
    sql.lines("SELECT table_name, state FROM information_schema.cdc_ingests ORDER BY 1").await
}

/// Waits until these are the namespaces of the open change streams. A node that was killed leaves its own open, so
/// those from before `since` do not count.
async fn wait_for_cursors(mongo: &Mongo, since: DateTime, expected: &[&str]) {
    let streams = doc! {
        "cursor.originatingCommand.pipeline.0.$changeStream": {"$exists": true},
        "cursor.createdDate": {"$gte": since},
    };
    eventually(&format!("the cursors {expected:?}"), async || {
        let pipeline = [doc! {"$currentOp": {"allUsers": true, "idleCursors": true}}, doc! {"$match": &streams}];
        let found: Vec<Document> = mongo.client().database("admin").aggregate(pipeline).await?.try_collect().await?;
        let mut found: Vec<_> = found.iter().filter_map(|cursor| cursor.get_str("ns").ok()).collect();
        found.sort_unstable();
        ensure!(found == expected, "there are {found:?}");
        Ok(())
    })
    .await;
}

const DATABASE_CURSOR: &str = "app.$cmd.aggregate";
