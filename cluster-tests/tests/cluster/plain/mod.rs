//! Plain tables, views and consuming reads.

mod consumers;
mod crashes;
mod reads;
mod tables;
mod views;

use bson::{Document, doc};
use mongodb::Collection;
use tailwater_cluster_tests::{Mongo, Sql};

/// Each statement gives these rows, which are separated by `; `.
async fn answers(sql: &Sql, cases: &[(&str, &str)]) {
    for (statement, expected) in cases {
        assert_eq!(sql.lines(statement).await.join("; "), *expected, "{statement}");
    }
}

async fn refusals(sql: &Sql, cases: &[(&str, &str)]) {
    for (statement, cause) in cases {
        sql.refuses(statement, &[cause]).await;
    }
}

/// How many rows the statement says that it wrote.
async fn written(sql: &Sql, statement: &str) -> u64 {
    sql.client().execute(statement, &[]).await.unwrap_or_else(|error| panic!("{statement}: {error:?}"))
}

/// A new collection, and a stream of the same name on it.
async fn stream(mongo: &Mongo, sql: &Sql, name: &str) -> Collection<Document> {
    let collection = mongo.create_collection(&format!("app.{name}")).await;
    sql.create_location(mongo.url()).await;
    sql.run(&format!("CREATE STREAM {name} LOCATION = 'source' COLLECTION = 'app.{name}'")).await;
    collection
}

/// Each in a transaction of its own, so that a read can end after any of them.
async fn insert_each(collection: &Collection<Document>, ids: std::ops::Range<i32>) {
    for id in ids {
        collection.insert_one(doc! {"_id": id, "n": id}).await.unwrap();
    }
}
