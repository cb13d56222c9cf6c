use bson::Bson;
use serde_json::json;

use super::*;
use crate::fixtures::{Pair, insert_padded};

#[tokio::test(flavor = "multi_thread")]
async fn every_operation_gives_its_event_with_or_without_images() {
    let Pair { mongo, node, sql } = &Pair::start().await;
    mongo.create_collection("mydb.employee").await;
    for (n, name) in ["employee", "imageless"].into_iter().enumerate() {
        let (namespace, application) = (format!("mydb.{name}"), format!("a{n}"));
        let source = mongo.collection(&namespace);
        source.insert_one(doc! {"_id": 1000, "name": "Z"}).await.unwrap();
        let from = reader(mongo, &format!("Collections: '{namespace}', Mode: 'InitialLoadAndIncremental'"));
        start(sql, &application, &from, &[&file_writer(name)]).await;
        wait_for(sql, &application, "events = 1").await;
        source.insert_one(doc! {"_id": 1001, "name": "A"}).await.unwrap();
        source.update_one(doc! {"_id": 1001}, doc! {"$set": {"name": "B"}}).await.unwrap();
        source.delete_one(doc! {"_id": 1000}).await.unwrap();
        quiesce(sql, &application).await;

        let event = |operation: &str, data: Value| {
            json!({"userdata": null, "removedfields": null, "data": data, "metadata": {
                "CollectionName": name, "DatabaseName": "mydb", "NameSpace": namespace, "OperationName": operation,
                "DocumentKey": {"_id": data["_id"]}, "FullDocumentReceived": operation != "DELETE",
                "Partitioned": false, "PartitionKeys": {},
            }})
        };
        let [select, insert, update, delete] = &events_in(node, name)[..] else { panic!("not four events") };
        assert_event(select, event("SELECT", json!({"_id": 1000, "name": "Z"})));
        assert_event(insert, event("INSERT", json!({"_id": 1001, "name": "A"})));
        assert_event(update, event("UPDATE", json!({"_id": 1001, "name": "B"})));
        assert_event(delete, event("DELETE", json!({"_id": 1000})));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn collections_are_selected_filtered_picked_up_and_let_go() {
    let Pair { mongo, node, sql } = &Pair::start().await;
    let orders = mongo.create_collection("db.orders").await;
    orders.insert_many([doc! {"_id": 1, "total": 5}, doc! {"_id": 2, "total": 50}]).await.unwrap();
    mongo.collection("db.tmp_1").insert_one(doc! {"_id": "excluded"}).await.unwrap();
    mongo.command("db", doc! {"create": "view", "viewOn": "orders", "pipeline": []}).await;
    let properties = r#"Collections: 'db.$', ExcludeCollections: 'db.tmp$', Mode: 'InitialLoadAndIncremental',
        MongoDBConfig: '{\"db.orders\": {\"total\": {\"$gt\": 10}}}', ThreadPoolSize: 1"#;
    start(sql, "a", &reader(mongo, properties), &[&file_writer("out")]).await;
    wait_for(sql, "a", "events = 1").await;
    orders.insert_many([doc! {"_id": 3, "total": 5, "text": "$total"}, doc! {"_id": 4, "total": 50}]).await.unwrap();
    orders.update_one(doc! {"_id": 1}, doc! {"$set": {"total": 6}}).await.unwrap();
    wait_for(sql, "a", "events = 3").await;

    let later = mongo.collection("db.later");
    later.insert_one(doc! {"_id": "first"}).await.unwrap();
    wait_for(sql, "a", "events = 4").await;
    later.drop().await.unwrap();
    later.insert_one(doc! {"_id": "second"}).await.unwrap();
    wait_for(sql, "a", "events = 5").await;
    quiesce(sql, "a").await;
    let expected = ["SELECT 2", "INSERT 4", "UPDATE 1", r#"SELECT "first""#, r#"SELECT "second""#];
    assert_eq!(outline(&events_in(node, "out")), expected);
    let dropped = "SELECT object FROM information_schema.exceptions WHERE origin = 'a' AND error LIKE '%dropped%'";
    assert_eq!(sql.lines(dropped).await, ["db.later"]);

    let late = r#"Collections: 'db.orders', Mode: 'InitialLoadAndIncremental', MongoDBConfig: '{\"db.orders\": {\"$expr\": true}}'"#;
    let create = format!("CREATE APPLICATION late; CREATE SOURCE s USING {} OUTPUT TO c", reader(mongo, late));
    node.sql().await.refuses(&create, &["MongoDBConfig", "$expr"]).await;

    start(sql, "typo", &reader(mongo, "Collections: 'db.Orders', QuiesceOnILCompletion: true"), &[&file_writer("b")])
        .await;
    assert_fails_with(sql, "typo", &["no collection db.Orders"]).await;
    start(sql, "early", &reader(mongo, "Collections: 'db.soon', Mode: 'Incremental'"), &[&file_writer("c")]).await;
    wait_for(sql, "early", "state = 'running' AND last_error LIKE '%no collection db.soon%'").await;
    mongo.collection("db.soon").insert_one(doc! {"_id": 1}).await.unwrap();
    wait_for(sql, "early", "events = 1 AND last_error IS NULL").await;
    assert_eq!(outline(&events_in(node, "c")), ["INSERT 1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_from_a_standalone_server_resumes_after_a_kill_and_quiesces() {
    let mut pair = Pair::with(Mongo::setup().standalone()).await;
    let source = pair.mongo.collection("src.c");
    insert_padded(&source, (0..900).map(Bson::from).chain((0..100).map(|id| id.to_string().into())), 10).await;
    let follower = reader(&pair.mongo, "Collections: 'src.c', Mode: 'Incremental'");
    pair.sql.refuses(&script("a", &follower, &[&file_writer("out")]), &["standalone", "InitialLoad"]).await;

    let from = reader(&pair.mongo, "Collections: 'src.c', FetchSize: 100, QuiesceOnILCompletion: true");
    // Without upserts too, a page that comes twice is no error.
    let to = writer(pair.mongo.url(), "Collections: 'src.c,dst.c'");
    pair.sql.run(&script("a", &from, &[&to, &file_writer("out")])).await;
    pair.restart_with_failpoint("application.before_checkpoint", 5).await;
    let _ = pair.sql.try_rows("START APPLICATION a").await;
    pair.recover_from("application.before_checkpoint").await;
    wait_for(&pair.sql, "a", "state = 'quiesced' AND events = 1000").await;
    assert_same(&source, &pair.mongo.collection("dst.c")).await;
    assert_eq!(events_in(&pair.node, "out").len(), 1100, "only the page with no checkpoint comes again");
}

#[tokio::test(flavor = "multi_thread")]
async fn shard_keys_are_in_the_events_and_in_the_writes() {
    let (mongo, node) = tokio::join!(Mongo::setup().start_sharded(), Node::started());
    let (sql, source) = (node.sql().await, mongo.collection("src.c"));
    mongo.admin(doc! {"shardCollection": "src.c", "key": {"home.region": "hashed"}}).await;
    mongo.admin(doc! {"shardCollection": "dst.c", "key": {"kind": "hashed"}}).await;
    let document = |id: i32| doc! {"_id": id, "home": {"region": format!("r{id}")}, "kind": id % 3};
    source.insert_many((0..10).map(document)).await.unwrap();
    let from = reader(&mongo, "Collections: 'src.c', Mode: 'InitialLoadAndIncremental'");
    start(&sql, "a", &from, &[&upserter(&mongo, "src.c,dst.c"), &file_writer("out")]).await;
    wait_for(&sql, "a", "events >= 10").await;
    source.update_many(doc! {}, doc! {"$set": {"n": 1}}).await.unwrap();
    source.delete_one(doc! {"_id": 7}).await.unwrap();
    quiesce(&sql, "a").await;

    assert_same(&source, &mongo.collection("dst.c")).await;
    let events = events_in(&node, "out");
    assert_eq!(outline(&events).last().unwrap(), "DELETE 7");
    for event in events {
        let (id, metadata) = (&event["data"]["_id"], &event["metadata"]);
        assert_eq!(metadata["DocumentKey"], json!({"_id": id, "home.region": format!("r{id}")}));
        assert_eq!(metadata["PartitionKeys"], json!({"home.region": format!("r{id}")}));
        assert_eq!(metadata["Partitioned"], true);
    }
}
