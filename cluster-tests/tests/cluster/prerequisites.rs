//! A source that cannot be followed is refused at `CREATE`, with the cause and the way to mend it.

use bson::doc;
use tailwater_cluster_tests::{Mongo, Node, Sql, SqlError, assert_equals_source, literal};

use crate::fixtures::Pair;

fn create_stream(namespace: &str) -> String {
    format!("CREATE STREAM s LOCATION = 'source' COLLECTION = '{namespace}'")
}

/// Either statement may be the one that notices.
async fn refuses_location_or_stream(sql: &Sql, settings: &str, words: &[&str]) -> SqlError {
    let location = format!("CREATE LOCATION source WITH (SOURCE = 'MONGODB', {settings})");
    let error = sql.refuses(&format!("{location}; {}", create_stream("app.items")), words).await;
    assert_eq!(sql.count("information_schema.streams").await, 0);
    sql.run("DROP LOCATION IF EXISTS source").await;
    error
}

#[tokio::test]
async fn a_standalone_server_is_refused() {
    let pair = Pair::with(Mongo::setup().standalone()).await;
    pair.source("items").insert_one(doc! {}).await.unwrap();
    refuses_location_or_stream(&pair.sql, &format!("URL = '{}'", pair.mongo.url()), &["replica set", "--replSet"])
        .await;
}

#[tokio::test]
async fn version_5_is_refused() {
    let pair = Pair::with(Mongo::setup().version_5()).await;
    pair.source("items").insert_one(doc! {}).await.unwrap();
    refuses_location_or_stream(&pair.sql, &format!("URL = '{}'", pair.mongo.url()), &["6.0", "upgrade"]).await;
}

#[tokio::test]
async fn collections_without_a_usable_change_stream_are_refused() {
    let Pair { mongo, sql, node: _node } = Pair::start().await;
    mongo.create_collection_with("app.plain", doc! {}).await;
    mongo.create_collection_with("app.recent", doc! {"viewOn": "plain", "pipeline": []}).await;
    mongo.create_collection_with("app.levels", doc! {"timeseries": {"timeField": "at"}}).await;
    sql.create_location(mongo.url()).await;

    sql.refuses(&create_stream("app.plain"), &["collMod", "plain", "changeStreamPreAndPostImages"]).await;
    sql.refuses(&create_stream("app.recent"), &["app.recent", "view"]).await;
    sql.refuses(&create_stream("app.levels"), &["app.levels", "series"]).await;
    sql.refuses(&create_stream("app.absent"), &["app.absent", "exist"]).await;
    sql.refuses(&create_stream("plain"), &["database", "collection"]).await;
    assert_eq!(sql.count("information_schema.streams").await, 0);

    mongo.set_images("app.plain", true).await;
    sql.run(&create_stream("app.plain")).await;
}

#[tokio::test]
async fn a_sharded_collection_must_be_sharded_on_its_id() {
    let (mongo, node) = tokio::join!(Mongo::setup().start_sharded(), Node::started());
    let sql = node.sql().await;
    let by_id = mongo.create_collection("app.by_id").await;
    mongo.create_collection("app.by_region").await;
    mongo.admin(doc! {"shardCollection": "app.by_id", "key": {"_id": "hashed"}}).await;
    mongo.admin(doc! {"shardCollection": "app.by_region", "key": {"region": 1}}).await;
    sql.create_location(mongo.url()).await;

    sql.refuses(&create_stream("app.by_region"), &["region", "_id", "reshardCollection"]).await;

    by_id.insert_many((0..100).map(|id| doc! {"_id": id})).await.unwrap();
    sql.follow(&mongo, "app.by_id", "by_id").await;
    by_id.update_many(doc! {}, doc! {"$set": {"updated": true}}).await.unwrap();
    assert_equals_source(&sql, "by_id", &by_id).await;
}

#[tokio::test]
async fn a_password_in_the_url_is_refused_and_not_repeated() {
    let pair = Pair::start().await;
    let url = pair.mongo.url().replace("//", "//reader:s3cr3t-in-url@");
    let error = refuses_location_or_stream(&pair.sql, &format!("URL = '{url}'"), &["USER", "PASSWORD"]).await;
    assert!(!error.text.contains("s3cr3t") && !pair.node.log().contains("s3cr3t"), "{error}");
}

#[tokio::test]
async fn find_and_change_stream_on_the_collection_are_needed_and_enough() {
    const PASSWORD: &str = "p@ss:w/rd's é%41";
    let pair = Pair::with(Mongo::setup().authentication()).await;
    let items = pair.create("items", 10).await;
    let roles = [("finder", vec!["find"]), ("watcher", vec!["changeStream"]), ("reader", vec!["find", "changeStream"])];
    for (name, actions) in roles {
        let privilege = doc! {"resource": {"db": "app", "collection": "items"}, "actions": actions};
        pair.mongo.admin(doc! {"createRole": name, "privileges": [privilege], "roles": []}).await;
        pair.mongo.admin(doc! {"createUser": name, "pwd": PASSWORD, "roles": [name]}).await;
    }
    let url = format!("URL = '{}'", pair.mongo.url());
    let login = |user: &str, password: &str| format!("{url}, USER = '{user}', PASSWORD = {}", literal(password));

    refuses_location_or_stream(&pair.sql, &url, &["USER"]).await;
    refuses_location_or_stream(&pair.sql, &login("reader", "wrong"), &["PASSWORD"]).await;
    refuses_location_or_stream(&pair.sql, &login("finder", PASSWORD), &["changeStream", "grant"]).await;
    refuses_location_or_stream(&pair.sql, &login("watcher", PASSWORD), &["find", "grant"]).await;

    pair.sql.run(&format!("CREATE LOCATION source WITH (SOURCE = MONGODB, {})", login("reader", PASSWORD))).await;
    pair.follow("items").await;
    items.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    pair.assert_in_step("items").await;
    let shown = pair.sql.lines("SELECT * FROM information_schema.locations").await.concat();
    assert!(!shown.contains(PASSWORD) && !pair.node.log().contains(PASSWORD), "{shown}");
}

#[tokio::test]
async fn tls_to_the_source_is_verified() {
    let Pair { mongo, sql, node: _node } = Pair::with(Mongo::setup().tls()).await;
    let items = mongo.create_collection("app.items").await;
    items.insert_one(doc! {"by": "load"}).await.unwrap();

    let unknown_authority = format!("URL = 'mongodb://{}/?tls=true&serverSelectionTimeoutMS=2000'", mongo.address(0));
    refuses_location_or_stream(&sql, &unknown_authority, &["certificate"]).await;

    sql.follow(&mongo, "app.items", "items").await;
    items.insert_one(doc! {"by": "feed"}).await.unwrap();
    assert_equals_source(&sql, "items", &items).await;
}
