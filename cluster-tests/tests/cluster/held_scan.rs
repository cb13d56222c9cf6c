//! Stops a load between two batches, by making the server keep a reply back.

use anyhow::Context;
use bson::{Bson, Document, doc};
use futures::TryStreamExt;
use mongodb::Collection;
use tailwater_cluster_tests::{Mongo, eventually};

use crate::fixtures::{Pair, insert_padded};

/// It waits after a command's work is done, so it holds no lock that would stop a drop or an election.
const FAILPOINT: &str = "waitAfterCommandFinishesExecution";

/// How many documents [`fill_three_batches`] inserts.
pub const THREE_BATCHES: i32 = 340;

/// One batch to commit, one to hold, and one for which the cursor stays open.
pub async fn fill_three_batches(collection: &Collection<Document>) {
    insert_padded(collection, (0..THREE_BATCHES).map(Bson::from), 100_000).await;
}

pub struct HeldScan<'a> {
    mongo: &'a Mongo,
    member: usize,
    namespace: String,
}

impl<'a> HeldScan<'a> {
    /// From now on, scans of the collection on the primary get only their first batch.
    pub async fn on(mongo: &'a Mongo, namespace: &str) -> Self {
        let member = mongo.primary().await;
        mongo.set_failpoint(member, FAILPOINT, Some(doc! {"ns": namespace, "commands": ["getMore"]})).await;
        Self { mongo, member, namespace: namespace.to_owned() }
    }

    /// Starts the load of a table `items` of three batches, which gets only the first.
    pub async fn loading_items(pair: &'a Pair) -> Self {
        fill_three_batches(&pair.create("items", 0).await).await;
        pair.attach("items").await;
        let held = Self::on(&pair.mongo, "app.items").await;
        pair.sql.alter("items", "RESUME").await;
        held
    }

    /// Waits until a scan is held, and returns its cursor.
    pub async fn cursor(&self) -> i64 {
        let admin = self.mongo.member_client(self.member).database("admin");
        let held = doc! {"op": "getmore", "ns": &self.namespace, "cursor.originatingCommand.find": {"$exists": true}};
        eventually("a scan to be held", async || {
            let mut found = admin.aggregate([doc! {"$currentOp": {}}, doc! {"$match": &held}]).await?;
            Ok(found.try_next().await?.context("none is")?.get_document("command")?.get_i64("getMore")?)
        })
        .await
    }

    pub async fn release(self) {
        self.mongo.set_failpoint(self.member, FAILPOINT, None).await;
    }
}
