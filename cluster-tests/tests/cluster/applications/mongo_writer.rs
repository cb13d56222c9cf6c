use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::valve::{Setting, Valve};
use super::*;
use crate::fixtures::{Pair, insert_padded};

#[tokio::test(flavor = "multi_thread")]
async fn mappings_keep_every_type_and_leave_no_collection_out() {
    let Pair { mongo, sql, .. } = &Pair::start().await;
    let values = [
        Bson::Int64(7),
        Bson::Double(8.0),
        Bson::Null,
        Bson::MaxKey,
        Bson::Decimal128("1.10".parse().unwrap()),
        DateTime::from_millis(-1).into(),
        Timestamp { time: 5, increment: 1 }.into(),
        Binary { subtype: BinarySubtype::Uuid, bytes: vec![1; 16] }.into(),
        doc! {"b": 1, "a": {"c": 2.0}}.into(),
    ];
    let (exact, wild) = (mongo.create_collection("src.a").await, mongo.collection("src.b1"));
    for source in [&exact, &wild] {
        source.insert_many(values.iter().map(|value| doc! {"_id": value, "value": value, "a.b": 1})).await.unwrap();
        source.insert_one(doc! {"_id": "dollar", "$price": 1}).await.unwrap();
        source.insert_one(doc! {"_id": "large", "text": "x".repeat((16 << 20) - 100)}).await.unwrap();
    }
    let from = reader(mongo, "Collections: 'src.$', Mode: 'InitialLoadAndIncremental'");
    start(sql, "a", &from, &[&upserter(mongo, "src.a,dst.renamed; src.b$,dst.old_$")]).await;
    wait_for(sql, "a", "events = 22").await;
    for source in [&exact, &wild] {
        source.update_many(doc! {}, doc! {"$set": {"n": 1_i64}}).await.unwrap();
        source.delete_one(doc! {"_id": 7}).await.unwrap();
    }
    wait_for(sql, "a", "events = 46").await;
    assert_same(&exact, &mongo.collection("dst.renamed")).await;
    assert_same(&wild, &mongo.collection("dst.old_b1")).await;

    mongo.collection("src.other").insert_one(doc! {}).await.unwrap();
    assert_fails_with(sql, "a", &["no mapping", "src.other"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn random_changes_under_a_unique_index_end_the_same_in_both_modes() {
    let Pair { mongo, sql, .. } = &Pair::start().await;
    let source = mongo.create_collection("src.c").await;
    for database in ["src", "upserted", "replayed"] {
        let index = doc! {"key": {"seat": 1}, "name": "seat", "unique": true};
        mongo.command(database, doc! {"createIndexes": "c", "indexes": [index]}).await;
    }
    let from = reader(mongo, "Collections: 'src.c', Mode: 'Incremental'");
    let replayer = writer(mongo.url(), "Collections: 'src.c,replayed.c'");
    sql.run(&script("a", &from, &[&upserter(mongo, "src.c,upserted.c"), &replayer])).await;
    let mut random = StdRng::seed_from_u64(7);
    for _ in 0..4 {
        let mut update = || {
            let seat = doc! {"$set": {"seat": random.random_range(0..12)}};
            doc! {"q": {"_id": random.random_range(0..10)}, "u": seat, "upsert": true}
        };
        // The source refuses those that would share a seat.
        let updates: Vec<_> = (0..150).map(|_| update()).collect();
        mongo.command("src", doc! {"update": "c", "updates": updates, "ordered": false}).await;
        source.delete_one(doc! {"_id": random.random_range(0..10)}).await.unwrap();
        sql.run("START APPLICATION a").await;
        quiesce(sql, "a").await;
        assert_same(&source, &mongo.collection("upserted.c")).await;
        assert_same(&source, &mongo.collection("replayed.c")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn refusals_stop_the_application_unless_they_are_ignorable() {
    let Pair { mongo, sql, .. } = &Pair::start().await;
    let source = mongo.create_collection("src.c").await;
    source.insert_many([doc! {"_id": 1}, doc! {"_id": 2}]).await.unwrap();
    let from = reader(mongo, "Collections: 'src.c', Mode: 'Incremental'");
    for (name, codes) in [("strict", ""), ("some", "key_not_found"), ("lenient", "KEY_NOT_FOUND, DUPLICATE_KEY")] {
        mongo.collection(&format!("{name}.c")).insert_one(doc! {"_id": 3, "own": true}).await.unwrap();
        let to = writer(mongo.url(), &format!("Collections: 'src.c,{name}.c', IgnorableExceptionCode: '{codes}'"));
        start(sql, name, &from, &[&to]).await;
    }
    source.update_one(doc! {"_id": 1}, doc! {"$set": {"n": 1}}).await.unwrap();
    source.delete_one(doc! {"_id": 2}).await.unwrap();
    assert_fails_with(sql, "strict", &["KEY_NOT_FOUND", "strict.c", "IgnorableExceptionCode"]).await;
    source.insert_many([doc! {"_id": 3, "secret": "private"}, doc! {"_id": 4}]).await.unwrap();
    assert!(!assert_fails_with(sql, "some", &["DUPLICATE_KEY"]).await.contains("private"));

    quiesce(sql, "lenient").await;
    let kept: Vec<_> = [doc! {"_id": 3, "own": true}, doc! {"_id": 4}].iter().map(crate::fixtures::raw).collect();
    assert_eq!(documents(&mongo.collection("lenient.c")).await, kept);
    let exceptions = "SELECT concat_ws(' ', object, position, split_part(error, ':', 1), data) \
        FROM information_schema.exceptions WHERE origin = 'lenient' ORDER BY position";
    let expected = [
        r#"src.c 1 KEY_NOT_FOUND {"_id":1,"n":1}"#,
        "src.c 2 KEY_NOT_FOUND",
        r#"src.c 3 DUPLICATE_KEY {"_id":3,"secret":"private"}"#,
    ];
    assert_eq!(sql.lines(exceptions).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unreachable_target_holds_a_load_and_a_backlog_back_in_bounded_memory() {
    const DOCUMENTS: i32 = 500;
    const PADDING_BYTES: usize = 512 << 10;
    let mut node = Node::default();
    node.args(["--memory", "256MiB"]);
    let (mongo, ()) = tokio::join!(Mongo::start(), node.start());
    let (sql, source) = (node.sql().await, mongo.create_collection("src.c").await);
    let (valve, modes) = (Valve::before(&mongo, Setting::Shut).await, ["Incremental", "InitialLoad"]);
    for mode in modes {
        let to = writer(&valve.url, &format!("Collections: 'src.c,{mode}.c'"));
        sql.run(&script(mode, &reader(&mongo, &format!("Collections: 'src.c', Mode: '{mode}'")), &[&to])).await;
    }
    insert_padded(&source, (0..DOCUMENTS).map(Bson::from), PADDING_BYTES).await;
    for name in modes.map(str::to_lowercase) {
        let before = node.peak_memory_bytes();
        sql.run(&format!("START APPLICATION {name}")).await;
        wait_for(&sql, &name, "state = 'running' AND events = 0 AND last_error LIKE '%target t0: cannot reach%'").await;
        let grown = (node.peak_memory_bytes() - before) as usize;
        assert!(grown < DOCUMENTS as usize * PADDING_BYTES / 2, "{name} took {} MiB", grown >> 20);
    }
    valve.set(Setting::Open);
    for mode in modes {
        wait_for(&sql, &mode.to_lowercase(), &format!("events = {DOCUMENTS} AND last_error IS NULL")).await;
        let delivered = mongo.collection(&format!("{mode}.c")).count_documents(doc! {}).await.unwrap();
        assert_eq!(delivered, DOCUMENTS as u64);
    }
}
