//! `MongoCosmosDBReader`, and Cosmos DB as a target, through the test gateway.

use bson::oid::ObjectId;
use serde_json::json;
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway, Throttle};

use super::valve::{Setting, Valve};
use super::*;
use crate::fixtures::Pair;

const SOFT_DELETES: &str = r#"CosmosDBConfig: '{\"Operations\": {\"SoftDelete\": {\"FieldName\" : \"IsDeleted\",\"FieldValue\" : \"true\"}}}'"#;

fn login() -> String {
    format!("Username: '{}', Password: '{}'", Gateway::USER, Gateway::PASSWORD)
}

fn cosmos_reader(gateway: &Gateway, properties: &str) -> String {
    format!("MongoCosmosDBReader (ConnectionURL: '{}', {}, {properties})", gateway.url(), login())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_application_replicates_with_soft_deletes() {
    let (mongo, target, node) = tokio::join!(Mongo::start(), Mongo::setup().authentication().start(), Node::started());
    target.command("targdb", doc! {"createUser": "myuser", "pwd": "secret", "roles": ["readWrite"]}).await;
    let source = mongo.create_collection_with("testDB.collection1", doc! {}).await;
    let (gateway, sql) = (Gateway::start_without_tls(&mongo, Api::V4_2).await, node.sql().await);
    let (user, password, from, to) = (Gateway::USER, Gateway::PASSWORD, gateway.address(), target.address(0));
    sql.run(&format!(
        "CREATE APPLICATION MongoCosmosToMongo;

        CREATE SOURCE MongoCosmosSrc USING MongoCosmosDBReader (
          {SOFT_DELETES},
          Mode: 'Incremental',
          Username: '{user}',
          ConnectionURL: '{from}',
          Collections: 'testDB.collection$',
          Password: '{password}'
        )
        OUTPUT TO cout;

        CREATE TARGET MongoTarget USING MongoDBWriter (
          collections: 'testDB.collection$,targdb.$',
          ConnectionURL: '{to}',
          Password: 'secret',
          Username: 'myuser',
          AuthDB: 'targdb',
          upsertMode: 'true'
        )
        INPUT FROM cout;

        END APPLICATION MongoCosmosToMongo;"
    ))
    .await;
    let history = sql.lines("SHOW admin.MongoCosmosToMongo CHECKPOINT HISTORY").await.concat();
    assert!(history.contains("testDB.collection1: ResumeToken[") && !history.contains("[null]"), "{history}");
    source.insert_many([doc! {"_id": 1001, "name": "Kim"}, doc! {"_id": 1002, "name": "Alex"}]).await.unwrap();
    sql.run("DEPLOY APPLICATION MongoCosmosToMongo; START APPLICATION MongoCosmosToMongo").await;
    wait_for(&sql, "mongocosmostomongo", "events = 2").await;
    assert_same(&source, &target.collection("targdb.collection1")).await;

    source.update_one(doc! {"_id": 1001}, doc! {"$set": {"IsDeleted": "true", "ttl": 5}}).await.unwrap();
    source.update_one(doc! {"_id": 1002}, doc! {"$set": {"IsDeleted": "no"}}).await.unwrap();
    let later = mongo.collection("testDB.collection2");
    later.insert_one(doc! {"_id": 1}).await.unwrap();
    quiesce(&sql, "mongocosmostomongo").await;
    source.delete_one(doc! {"_id": 1001}).await.unwrap();
    assert_same(&source, &target.collection("targdb.collection1")).await;
    assert_same(&later, &target.collection("targdb.collection2")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_documents_give_their_events() {
    let Pair { mongo, node, sql } = &Pair::start().await;
    let id = ObjectId::parse_str("620365482b7622580d9e6e43").unwrap();
    let willard = doc! {
        "_id": id, "state": 4, "name": "Willard", "last_name": "Valek", "email": "wvalek3@vk.com", "gender": "Male",
        "ip_address": "67.76.188.26", "ttl": -1,
    };
    mongo.collection("testDB.collection1").insert_one(willard).await.unwrap();
    let employee = mongo.create_collection_with("mydb.employee", doc! {}).await;
    let container = mongo.create_collection_with("testDB.container1", doc! {}).await;
    let (old, gateway) = (Gateway::start(mongo, Api::V3_2).await, Gateway::start(mongo, Api::V3_6).await);
    gateway.shard("testDB.container1", "type", 3);

    let follower = cosmos_reader(&old, "Collections: 'testDB.collection1', Mode: 'Incremental'");
    sql.refuses(&script("load", &follower, &[&file_writer("load")]), &["3.2"]).await;
    start(sql, "load", &cosmos_reader(&old, "Collections: 'testDB.collection1'"), &[&file_writer("load")]).await;
    let properties = format!("Collections: 'mydb.employee, testDB.container1', Mode: 'Incremental', {SOFT_DELETES}");
    start(sql, "feed", &cosmos_reader(&gateway, &properties), &[&file_writer("feed")]).await;
    let kim = doc! {"_id": 1001, "name": "Kim", "lastname": "Taylor", "email": "ktaylor@example.com"};
    employee.insert_one(kim).await.unwrap();
    wait_for(sql, "feed", "events = 1").await;
    employee.update_one(doc! {"_id": 1001}, doc! {"$set": {"IsDeleted": "true", "ttl": 5}}).await.unwrap();
    wait_for(sql, "feed", "events = 2").await;
    container.insert_one(doc! {"_id": "updated", "type": 2, "name": "Alex"}).await.unwrap();
    wait_for(sql, "feed", "events = 3").await;
    container.update_one(doc! {}, doc! {"$set": {"IsDeleted": true}}).await.unwrap();
    wait_for(sql, "feed", "events = 4").await;
    wait_for(sql, "load", "state = 'running' AND events = 1").await;

    let event = |database: &str, name: &str, operation: &str, data: Value| {
        let (partition, key) = match name {
            "container1" => (json!({"type": 2}), json!({"_id": "updated", "type": 2})),
            _ => (json!({}), json!({"_id": data["_id"]})),
        };
        json!({"data": data, "userdata": null, "removedfields": null, "metadata": {
            "CollectionName": name, "DatabaseName": database, "NameSpace": format!("{database}.{name}"),
            "OperationName": operation, "DocumentKey": key, "FullDocumentReceived": true,
            "Partitioned": name == "container1", "PartitionKeys": partition,
        }})
    };
    let willard = json!({
        "_id": {"$oid": "620365482b7622580d9e6e43"}, "state": 4, "name": "Willard", "last_name": "Valek",
        "email": "wvalek3@vk.com", "gender": "Male", "ip_address": "67.76.188.26", "ttl": -1,
    });
    assert_event(&events_in(node, "load")[0], event("testDB", "collection1", "SELECT", willard));
    let events = events_in(node, "feed");
    let mut kim = json!({"_id": 1001, "name": "Kim", "lastname": "Taylor", "email": "ktaylor@example.com"});
    assert_event(&events[0], event("mydb", "employee", "INSERT", kim.clone()));
    (kim["IsDeleted"], kim["ttl"]) = (json!("true"), json!(5));
    assert_event(&events[1], event("mydb", "employee", "DELETE", kim));
    let mut alex = json!({"_id": "updated", "type": 2, "name": "Alex"});
    assert_event(&events[2], event("testDB", "container1", "INSERT", alex.clone()));
    alex["IsDeleted"] = json!(true);
    assert_event(&events[3], event("testDB", "container1", "DELETE", alex));
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_under_heavy_throttling_lose_nothing() {
    let mut pair = Pair::start().await;
    let source = pair.mongo.create_collection_with("src.c", doc! {}).await;
    let gateway = Gateway::start(&pair.mongo, Api::V4_0).await;
    gateway.shard("src.c", "region", 3);
    gateway.limit_pages(20);
    gateway.throttle(Throttle::heavy());
    let insert = async |ids: std::ops::Range<i32>| {
        source.insert_many(ids.map(|id| doc! {"_id": id, "region": id % 5, "n": 0})).await.unwrap();
    };
    let application = |name: &str, mode: &str, mongo: &Mongo| {
        let policy = "OverloadRetryPolicy: 'retryInterval=0, maxRetries=1000'";
        let from = cosmos_reader(&gateway, &format!("Collections: 'src.c', Mode: '{mode}', {policy}, {SOFT_DELETES}"));
        script(name, &from, &[&upserter(mongo, &format!("src.c,{name}.c"))])
    };

    // Before the first event, and then with a page read and not written, and with one written and not committed.
    pair.sql.run(&format!("{} START APPLICATION fed", application("fed", "Incremental", &pair.mongo))).await;
    pair.node.kill();
    insert(0..200).await;
    pair.node.spawn_with_failpoint("application.before_write", 1);
    pair.node.died_at("application.before_write").await;
    pair.node.spawn_with_failpoint("application.before_checkpoint", 1);
    pair.recover_from("application.before_checkpoint").await;
    quiesce(&pair.sql, "fed").await;
    assert_same(&source, &pair.mongo.collection("fed.c")).await;

    // In mid-load, with changes on both sides of where it stands.
    pair.sql.run(&application("loaded", "InitialLoadAndIncremental", &pair.mongo)).await;
    pair.restart_with_failpoint("application.before_checkpoint", 4).await;
    let _ = pair.sql.try_rows("START APPLICATION loaded").await;
    pair.node.died_at("application.before_checkpoint").await;
    let held = pair.mongo.collection("loaded.c").count_documents(doc! {}).await.unwrap();
    assert!((1..200).contains(&held), "{held} documents were loaded");
    source.update_many(doc! {"region": 1}, doc! {"$inc": {"n": 1}}).await.unwrap();
    source.update_many(doc! {"region": 2}, doc! {"$set": {"IsDeleted": "TRUE"}}).await.unwrap();
    insert(-20..0).await;
    pair.restart().await;
    pair.sql.run("START APPLICATION fed").await;
    for name in ["fed", "loaded"] {
        quiesce(&pair.sql, name).await;
    }
    source.delete_many(doc! {"IsDeleted": "TRUE"}).await.unwrap();
    for name in ["fed.c", "loaded.c"] {
        assert_same(&source, &pair.mongo.collection(name)).await;
    }
    assert!(gateway.counts().throttled > 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_target_holds_the_reader_back_and_endless_throttling_stops_it() {
    let pair = Pair::start().await;
    let (source, Pair { mongo, node, sql }) = (pair.create("c", 2000).await, &pair);
    source.update_one(doc! {"_id": 0}, doc! {"$set": {"mark": "the first"}}).await.unwrap();
    let (gateway, valve) =
        tokio::join!(Gateway::start(mongo, Api::V4_2), Valve::before(mongo, Setting::Catching("the first")));
    let from = cosmos_reader(&gateway, "Collections: 'app.c', FetchSize: 50, QuiesceOnILCompletion: 'True'");
    start(sql, "slow", &from, &[&writer(&valve.url, "Collections: 'app.c,dst.c'"), &file_writer("out")]).await;
    valve.caught().await;

    // While that write is held, there is time for a whole application to give up on another account.
    let overloaded = Gateway::start(mongo, Api::V4_2).await;
    overloaded.throttle(Throttle { refused: 1.0, retry_after_ms: 300, ..Throttle::default() });
    let from = cosmos_reader(&overloaded, "Collections: 'app.c', OverloadRetryPolicy: 'retryInterval=1, maxRetries=2'");
    start(sql, "throttled", &from, &[&file_writer("none")]).await;
    assert_fails_with(sql, "throttled", &["throttled"]).await;

    assert!(gateway.counts().documents <= 200, "{} documents were read", gateway.counts().documents);
    assert_eq!(sql.value::<u64>(&view_of("slow", "events")).await, 0, "one target does not hold them");
    valve.set(Setting::Open);
    wait_for(sql, "slow", "state = 'quiesced' AND events = 2000").await;
    assert_same(&source, &mongo.collection("dst.c")).await;
    assert_eq!(events_in(node, "out").len(), 2000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_throttled_and_sharded_account_is_a_target_too() {
    let Pair { mongo, sql, .. } = &Pair::start().await;
    let source = mongo.create_collection("src.c").await;
    source.insert_many((0..200).map(|id| doc! {"_id": id, "region": id % 5})).await.unwrap();
    let target = mongo.create_collection_with("dst.c", doc! {}).await;
    let gateway = Gateway::start(mongo, Api::V4_0).await;
    gateway.shard("dst.c", "region", 2);
    gateway.throttle(Throttle::heavy());
    let to = writer(&gateway.url(), &format!("Collections: 'src.c,dst.c', UpsertMode: true, {}", login()));
    start(sql, "a", &reader(mongo, "Collections: 'src.c', Mode: 'InitialLoadAndIncremental'"), &[&to]).await;
    wait_for(sql, "a", "events = 200").await;
    source.update_many(doc! {"region": 1}, doc! {"$set": {"n": 1}}).await.unwrap();
    source.delete_many(doc! {"region": 2}).await.unwrap();
    quiesce(sql, "a").await;
    assert_same(&source, &target).await;
    assert!(gateway.counts().throttled > 0);
}
