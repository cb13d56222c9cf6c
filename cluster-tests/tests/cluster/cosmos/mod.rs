//! Cosmos DB as a source, through the gateway that stands in for it.

mod crashes;
mod filters;
mod mirrors;
mod reads;
mod refusals;
mod tables;

use std::ops::Range;

use bson::{Document, doc};
use mongodb::Collection;
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway};
use tailwater_cluster_tests::{Sql, eventually, literal};

use crate::fixtures::{Pair, namespace};

const FOLLOWED_APIS: [Api; 3] = [Api::V3_6, Api::V4_0, Api::V4_2];
const SOFT_DELETES: &str = "SOFT_DELETE_FIELD = 'IsDeleted' SOFT_DELETE_VALUE = 'true'";

/// A gateway, and a location of the given name for it.
struct Account {
    gateway: Gateway,
    location: String,
}

impl Account {
    async fn open(pair: &Pair, api: Api) -> Self {
        let (gateway, location) = (Gateway::start(&pair.mongo, api).await, format!("{api:?}").to_lowercase());
        pair.sql.run(&create_location(&location, &gateway.url(), "")).await;
        Self { gateway, location }
    }

    async fn for_each_api<const N: usize>(pair: &Pair, apis: [Api; N], test: impl AsyncFn(Account, Sql)) {
        let mut tests = Vec::new();
        for api in apis {
            tests.push(test(Self::open(pair, api).await, pair.node.sql().await));
        }
        futures::future::join_all(tests).await;
    }

    /// A collection with documents of these ids, in three physical partitions.
    async fn create(&self, pair: &Pair, name: &str, ids: Range<i32>) -> Collection<Document> {
        self.gateway.shard(&namespace(name), "region", 3);
        let collection = pair.mongo.create_collection_with(&namespace(name), doc! {}).await;
        insert(&collection, ids).await;
        collection
    }

    /// The stream is `<name>_changes`.
    fn create_stream(&self, name: &str, options: &str) -> String {
        format!("CREATE STREAM {name}_changes LOCATION = '{}' COLLECTION = 'app.{name}' {options}", self.location)
    }

    async fn attach(&self, sql: &Sql, name: &str) {
        sql.run(&self.create_stream(name, SOFT_DELETES)).await;
        sql.run(&format!("CREATE CDC TABLE {name} (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)")).await;
        sql.alter(name, &format!("ATTACH STREAM {name}_changes")).await;
    }

    async fn follow(&self, sql: &Sql, name: &str) {
        self.attach(sql, name).await;
        sql.alter(name, "RESUME").await;
        sql.sync(name).await;
    }

    async fn wait_for_throttled(&self, more: u64) {
        let wanted = self.gateway.counts().throttled + more;
        eventually("requests to be throttled", async || {
            anyhow::ensure!(self.gateway.counts().throttled >= wanted, "{:?}", self.gateway.counts());
            Ok(())
        })
        .await;
    }
}

fn create_location(name: &str, url: &str, options: &str) -> String {
    let (url, user, password) = (literal(url), Gateway::USER, Gateway::PASSWORD);
    format!(
        "CREATE LOCATION {name} WITH (SOURCE = 'COSMOSDB', URL = {url}, USER = '{user}', PASSWORD = '{password}'{options})"
    )
}

async fn insert(collection: &Collection<Document>, ids: Range<i32>) {
    if !ids.is_empty() {
        collection.insert_many(ids.map(|id| doc! {"_id": id, "region": id % 10, "n": 0})).await.unwrap();
    }
}

async fn soft_delete(collection: &Collection<Document>, filter: Document) {
    collection.update_many(filter, doc! {"$set": {"IsDeleted": "True"}}).await.unwrap();
}

/// Once the table has seen the soft deletes, they expire, and the table must then equal the collection.
async fn assert_in_step(sql: &Sql, table: &str, collection: &Collection<Document>) {
    sql.sync(table).await;
    let rows = sql.count(table).await;
    collection.delete_many(doc! {"IsDeleted": {"$in": ["True", true]}}).await.unwrap();
    assert_eq!(rows, collection.count_documents(doc! {}).await.unwrap(), "{table}");
    tailwater_cluster_tests::assert_equals_source(sql, table, collection).await;
}
