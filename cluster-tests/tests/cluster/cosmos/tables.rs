use std::sync::atomic::{AtomicBool, Ordering};

use bson::doc;
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway, Throttle};
use tailwater_cluster_tests::literal;

use super::{Account, FOLLOWED_APIS, assert_in_step, insert, soft_delete};
use crate::fixtures::Pair;

#[tokio::test]
async fn a_table_is_loaded_followed_and_verified_on_every_api() {
    let pair = Pair::start().await;
    Account::for_each_api(&pair, FOLLOWED_APIS, async |account, sql| {
        let table = account.location.as_str();
        let collection = account.create(&pair, table, 0..1200).await;
        soft_delete(&collection, doc! {"_id": 0}).await;
        account.follow(&sql, table).await;
        assert_eq!(sql.count(table).await, 1199);

        insert(&collection, 1200..1700).await;
        collection.update_many(doc! {"_id": {"$lt": 300}}, doc! {"$inc": {"n": 1}}).await.unwrap();
        collection.replace_one(doc! {"_id": 301}, doc! {"region": 1, "IsDeleted": "no"}).await.unwrap();
        collection.update_one(doc! {"_id": 302}, doc! {"$set": {"IsDeleted": true}}).await.unwrap();
        soft_delete(&collection, doc! {"region": 3}).await;
        assert_in_step(&sql, table, &collection).await;
        sql.wait_for_ingest(table, "state = 'streaming' AND lag_seconds < 3").await;

        // Only a comparison can find a real delete.
        collection.delete_one(doc! {"_id": 5}).await.unwrap();
        let found = sql.client().query_one(&format!("VERIFY CDC TABLE {table}"), &[]).await.unwrap();
        assert_eq!(["missing", "extra", "different"].map(|name| found.get::<_, i64>(name)), [0, 1, 0]);
    })
    .await;
}

#[tokio::test]
async fn api_3_2_is_loaded_and_then_says_why_it_is_not_followed() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V3_2).await;
    account.create(&pair, "old", 0..1200).await;
    account.gateway.throttle(Throttle::heavy());
    account.attach(&pair.sql, "old").await;
    pair.sql.alter("old", "RESUME").await;
    pair.assert_fails_with("old", "initial loads only").await;
    assert_eq!(pair.sql.count("old").await, 1200);
    pair.sql.refuses("SYNC CDC TABLE old", &["3.2"]).await;
}

#[tokio::test]
async fn sync_does_not_trust_empty_pages() {
    let pair = Pair::start().await;
    Account::for_each_api(&pair, [Api::V3_6, Api::V4_2], async |account, sql| {
        let table = account.location.as_str();
        // An empty collection has no earlier page to probe with.
        let documents = if table == "v3_6" { 30 } else { 0 };
        let collection = account.create(&pair, table, 0..documents).await;
        account.follow(&sql, table).await;
        account.gateway.throttle(Throttle { empty_pages: 1.0, ..Throttle::default() });
        insert(&collection, 30..31).await;
        tokio::select! {
            () = sql.sync(table) => panic!("SYNC returned with a write unread"),
            // Three partitions and their probes need over five seconds for so many, which is past any quiet spell.
            () = account.wait_for_throttled(620) => {}
        }
        account.gateway.throttle(Throttle::default());
        sql.sync(table).await;
        assert_eq!(sql.count(table).await, documents as u64 + 1);
    })
    .await;
}

#[tokio::test]
async fn sync_returns_and_is_right_while_writes_go_on_under_throttling() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V4_0).await;
    let collection = account.create(&pair, "busy", 0..20).await;
    account.follow(&pair.sql, "busy").await;
    account.gateway.throttle(Throttle::heavy());
    account.gateway.limit_pages(40);
    let is_over = AtomicBool::new(false);
    let writes = async {
        while !is_over.load(Ordering::Relaxed) {
            collection.update_many(doc! {"_id": {"$lt": 20}}, doc! {"$inc": {"n": 1}}).await.unwrap();
        }
    };
    let syncs = async {
        for round in 1..=3 {
            insert(&collection, round * 1000..round * 1000 + 300).await;
            pair.sql.sync("busy").await;
            assert_eq!(pair.sql.count("busy").await, 20 + 300 * round as u64);
        }
        is_over.store(true, Ordering::Relaxed);
    };
    tokio::join!(writes, syncs);
    assert_in_step(&pair.sql, "busy", &collection).await;
}

#[tokio::test]
async fn an_outage_is_outlasted_and_a_location_can_move_within_its_account() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V4_2).await;
    let collection = account.create(&pair, "orders", 0..10).await;
    account.follow(&pair.sql, "orders").await;
    account.gateway.set_reachable(false);
    insert(&collection, 10..20).await;
    pair.sql.wait_for_ingest("orders", "state = 'retrying' AND last_error LIKE '%cannot reach Cosmos DB%'").await;
    account.gateway.set_reachable(true);
    assert_in_step(&pair.sql, "orders", &collection).await;

    let elsewhere = tailwater_cluster_tests::Mongo::start().await;
    elsewhere.create_collection("app.orders").await;
    let other = Gateway::start(&elsewhere, Api::V4_2).await;
    let alter = |url: String| format!("ALTER LOCATION v4_2 SET (URL = {})", literal(&url));
    pair.sql.refuses(&alter(other.url()), &["another deployment"]).await;
    pair.sql.run(&alter(account.gateway.url().replace("127.0.0.1", "localhost"))).await;
    insert(&collection, 20..30).await;
    assert_in_step(&pair.sql, "orders", &collection).await;
    assert_eq!(pair.sql.ingest::<u64>("orders", "rows_loaded").await, 10);
}
