use std::time::{Duration, Instant};

use bson::doc;
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway, Throttle};

use super::{Account, SOFT_DELETES, create_location};
use crate::fixtures::Pair;

#[tokio::test]
async fn a_stream_is_refused_with_the_cause() {
    let pair = Pair::start().await;
    let (account, sql) = (Account::open(&pair, Api::V4_2).await, &pair.sql);
    account.create(&pair, "orders", 0..1).await;
    pair.mongo.create_collection_with("app.view", doc! {"viewOn": "orders"}).await;
    for (name, options, cause) in [
        ("orders", "", "IGNORE_DELETES = TRUE"),
        ("orders", "SOFT_DELETE_FIELD = 'gone'", "both a field and a value"),
        ("orders", "SOFT_DELETE_FIELD = 'gone' SOFT_DELETE_VALUE = '1' IGNORE_DELETES = TRUE", "both soft and ignored"),
        ("orders", "IGNORE_DELETS = TRUE", "unknown option"),
        ("missing", SOFT_DELETES, "does not exist"),
        ("view", SOFT_DELETES, "is a view"),
    ] {
        sql.refuses(&account.create_stream(name, options), &[cause]).await;
    }

    let (url, address) = (account.gateway.url(), account.gateway.address());
    let stream =
        |location: &str| format!("CREATE STREAM s LOCATION = '{location}' COLLECTION = 'app.orders' {SOFT_DELETES}");
    for (name, location, cause) in [
        ("wrong", create_location("wrong", &url, "").replace(Gateway::PASSWORD, "hunter2"), "refused the login"),
        ("untrusted", create_location("untrusted", &format!("{address}/?tls=true"), ""), "certificate"),
        ("plain", create_location("plain", &address, ""), "tls=true"),
        ("mongod", create_location("mongod", &pair.mongo.address(0), ""), "'MONGODB'"),
    ] {
        sql.run(&location).await;
        assert!(!sql.refuses(&stream(name), &[cause]).await.text.contains("hunter2"));
    }

    sql.run(&create_location("impatient", &url, ", OVERLOAD_RETRY_INTERVAL_MS = 1, OVERLOAD_MAX_RETRIES = 2")).await;
    account.gateway.throttle(Throttle { refused: 1.0, retry_after_ms: 400, ..Throttle::default() });
    let began = Instant::now();
    sql.refuses(&stream("impatient"), &["throttled", "16500", "request units"]).await;
    assert!(began.elapsed() >= Duration::from_millis(800), "RetryAfterMs was not honoured");
    assert_eq!(account.gateway.counts().throttled, 3);
}

#[tokio::test]
async fn a_repeated_id_and_a_dropped_collection_stop_their_tables() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V4_0).await;
    let twin = doc! {"_id": 5.5, Gateway::SHOWN_ID: 5, "region": "another"};
    let (fed, loaded) = (account.create(&pair, "fed", 0..10).await, account.create(&pair, "loaded", 0..10).await);
    let replaced = account.create(&pair, "replaced", 0..10).await;
    account.follow(&pair.sql, "fed").await;
    account.follow(&pair.sql, "replaced").await;

    fed.insert_one(&twin).await.unwrap();
    loaded.insert_one(&twin).await.unwrap();
    // The two then fall into different pages.
    account.gateway.limit_pages(6);
    account.attach(&pair.sql, "loaded").await;
    pair.sql.alter("loaded", "RESUME").await;
    replaced.drop().await.unwrap();
    account.create(&pair, "replaced", 20..21).await;

    pair.assert_fails_with("fed", "two shard keys").await;
    pair.assert_fails_with("loaded", "two shard keys").await;
    pair.assert_fails_with("replaced", "dropped").await;
    assert_eq!(pair.sql.lines("SELECT doc.region FROM fed WHERE _id = '5'").await, ["5"]);
    assert_eq!(pair.sql.count("replaced").await, 10);

    fed.delete_one(doc! {"_id": 5.5}).await.unwrap();
    pair.sql.alter("fed", "RESUME").await;
    super::assert_in_step(&pair.sql, "fed", &fed).await;
}
