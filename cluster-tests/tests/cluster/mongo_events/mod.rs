//! `READ_STREAM` and `READ_SNAPSHOT` on MongoDB.

mod endings;
mod examples;
mod large;
mod limits;

use bson::Document;
use mongodb::Collection;
use tailwater_cluster_tests::{Mongo, MongoSetup};

use crate::fixtures::Pair;

/// The collection `app.orders` with so many documents, and then the stream `orders_changes`.
async fn streamed(documents: i32) -> (Pair, Collection<Document>) {
    streamed_with(Mongo::setup(), documents).await
}

async fn streamed_with(setup: MongoSetup, documents: i32) -> (Pair, Collection<Document>) {
    let pair = Pair::with(setup).await;
    let orders = pair.create("orders", documents).await;
    pair.sql.create_location(pair.mongo.url()).await;
    pair.sql.run("CREATE STREAM orders_changes LOCATION = 'source' COLLECTION = 'app.orders'").await;
    (pair, orders)
}

/// `options` starts with a comma.
fn peeking(columns: &str, options: &str) -> String {
    format!("SELECT {columns} FROM READ_STREAM(STREAM orders_changes, consume => false{options})")
}

fn consuming(columns: &str, options: &str) -> String {
    let read = format!("READ_STREAM(STREAM orders_changes{options})");
    format!(r#"CREATE TABLE taken AS SELECT concat_ws('|', {columns}) AS line, "$stream_row_number" AS n FROM {read}"#)
}

/// One consuming read, as lines in the order of delivery.
async fn take(pair: &Pair, columns: &str, options: &str) -> Vec<String> {
    pair.sql.run(&consuming(columns, options)).await;
    pair.sql.lines("SELECT line FROM taken ORDER BY n; DROP TABLE taken").await
}

const OP_AND_ID: &str = r#""$op", _id"#;
