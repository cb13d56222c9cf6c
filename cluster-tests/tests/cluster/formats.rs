//! Data directories that earlier versions wrote open whole.
//!
//! `tests/data-directories` has an archive for each format, which must never change. To add one, set
//! `TAILWATER_KEEP_DIRECTORY` to its path and run these tests.

use std::fs;
use std::path::Path;

use bson::doc;
use tailwater_cluster_tests::kafka::{Broker, Topic};
use tailwater_cluster_tests::postgres::Postgres;
use tailwater_cluster_tests::{Mongo, Node, Sql, eventually, insert_orders, scratch_dir};

use crate::front::program::{program, run};

const SECRET_KEY: &str = "the key of the stored data directories";
const ANSWERS: &str = "answers.json";

const QUESTIONS: [&str; 13] = [
    "SELECT * FROM shop.orders ORDER BY _id",
    "SELECT * FROM shop.keys ORDER BY _id",
    "SELECT doc FROM shop.keys WHERE _id = 7",
    "SELECT * FROM typed WHERE region = 'b' AND id = 2",
    "SELECT * FROM typed ORDER BY region",
    "SELECT * FROM heard ORDER BY n",
    "SELECT * FROM total",
    "SELECT length(text), md5(text) FROM large",
    "SELECT location_name, source, url, created FROM information_schema.locations ORDER BY 1",
    "SELECT stream_name, location_name, object, position FROM information_schema.streams ORDER BY 1",
    "SELECT table_name, state, rows_loaded, changes_applied FROM information_schema.cdc_ingests ORDER BY 1",
    "SELECT * FROM information_schema.exceptions",
    "SHOW copier CHECKPOINT HISTORY",
];

fn node_in(directory: &Path) -> Node {
    let mut node = Node::default();
    node.use_data_dir(&directory.join("data")).args(["--secret-key", SECRET_KEY]);
    node
}

async fn define_all(sql: &Sql, mongo: &Mongo, postgres: &Postgres, broker: &Broker) {
    let (url, brokers) = (mongo.url(), broker.address());
    sql.run(&postgres.location("pg")).await;
    sql.run(&format!(
        "CREATE LOCATION mongo WITH (SOURCE = 'MONGODB', URL = '{url}');
         CREATE MIRROR shop LOCATION = 'mongo' COLLECTIONS = 'shop.$';
         CREATE STREAM changes LOCATION = 'pg' TABLE = 'public.typed';
         CREATE CDC TABLE typed (region TEXT, id INT, price NUMERIC, at TIMESTAMPTZ, tags TEXT[], details JSON,
             code UUID, bytes BYTEA, span INTERVAL, PRIMARY KEY (region, id) NOT ENFORCED);
         ALTER CDC TABLE typed ATTACH STREAM changes; ALTER CDC TABLE typed RESUME;
         CREATE LOCATION kafka WITH (SOURCE = KAFKA, BROKERS = '{brokers}');
         CREATE STREAM messages (n BIGINT, share DOUBLE PRECISION) LOCATION = 'kafka' TOPIC = 't' TYPE = 'CSV' ON_ERROR = 'skip';
         CREATE TABLE heard AS SELECT * FROM READ_STREAM(STREAM messages);
         CREATE VIEW total AS SELECT sum(n) FROM heard;
         SYNC MIRROR shop; SYNC CDC TABLE typed"
    ))
    .await;
    sql.run(&format!(
        "CREATE APPLICATION copier;
         CREATE SOURCE s USING MongoDBReader (ConnectionURL: '{url}', Collections: 'shop.keys', Mode: 'InitialLoad', QuiesceOnILCompletion: 'true') OUTPUT TO c;
         CREATE TARGET t USING FileWriter (Directory: 'd', FileName: 'f') INPUT FROM c;
         END APPLICATION copier; START APPLICATION copier"
    ))
    .await;
}

/// Leaves one of everything in `directory`, partly in files and partly only in the log, beside the answers.
async fn write(directory: &Path) {
    let node = node_in(directory);
    let (mongo, postgres, broker, ()) =
        tokio::join!(Mongo::start(), Postgres::started(&[]), Broker::start(), node.start());
    let (orders, keys) = (mongo.create_collection("shop.orders").await, mongo.create_collection("shop.keys").await);
    insert_orders(&orders, 0..20).await;
    keys.insert_many([doc! {"_id": 7.0}, doc! {"_id": "7"}, doc! {"_id": {"a": [1, null]}}]).await.unwrap();
    let source = postgres.sql().await;
    let row = |key: &str| {
        format!(
            r#"INSERT INTO typed VALUES ({key}, 1.50, '2024-01-02 03:04:05.6Z', '{{x,NULL}}', '{{"a": 1}}', gen_random_uuid(), '\x00ff', '1 day')"#
        )
    };
    let columns = "region text, id int, price numeric, at timestamptz, tags text[], details jsonb, code uuid, bytes bytea, span interval";
    source.run(&format!("CREATE TABLE typed ({columns}, PRIMARY KEY (region, id)); {}", row("'a', 1"))).await;
    broker.put_topic("t", Topic::new(1));
    broker.log("t", 0, |log| log.append(&["1,0.5", "no number,1", "2,"]));
    let sql = node.sql().await;
    define_all(&sql, &mongo, &postgres, &broker).await;
    eventually("the application to end", async || {
        let state: String = sql.value("SELECT state FROM information_schema.applications").await;
        anyhow::ensure!(state == "quiesced", "{state}");
        Ok(())
    })
    .await;
    assert!(node.terminate().await.success());

    node.start().await;
    let sql = node.sql().await;
    insert_orders(&orders, 20..25).await;
    orders.delete_one(doc! {}).await.unwrap();
    source.run(&row("'b', 2")).await;
    // Paused, so that whoever opens the directory calls none of these servers' ports.
    sql.run("SYNC MIRROR shop; SYNC CDC TABLE typed; ALTER MIRROR shop PAUSE; ALTER CDC TABLE typed PAUSE").await;
    sql.run("INSERT INTO heard VALUES (39, 'NaN')").await;
    sql.run("CREATE TABLE large AS SELECT repeat('long ', 80000) AS text").await;
    assert_eq!(fs::read_dir(node.data_dir().join("log/commands")).unwrap().count(), 1);
    let mut answers = Vec::new();
    for question in QUESTIONS {
        answers.push((question, sql.lines(question).await));
    }
    assert!(answers.iter().all(|(_, lines)| !lines.is_empty()), "{answers:?}");
    node.kill();
    fs::write(directory.join(ANSWERS), serde_json::to_vec_pretty(&answers).unwrap()).unwrap();
}

async fn assert_opens_whole(directory: &Path) {
    let node = node_in(directory);
    node.start().await;
    let sql = node.sql().await;
    let answers: Vec<(String, Vec<String>)> =
        serde_json::from_slice(&fs::read(directory.join(ANSWERS)).unwrap()).unwrap();
    for (question, lines) in answers {
        assert_eq!(sql.lines(&question).await, lines, "{question}");
    }
    assert_eq!((sql.count("shop.orders").await, sql.value::<u64>("SELECT * FROM total").await), (24, 42));
    assert_eq!(
        sql.lines("INSERT INTO heard VALUES (1, 1); CREATE TABLE more (n INT); SELECT * FROM total").await,
        ["43"]
    );
}

#[tokio::test]
async fn what_this_version_writes_opens_whole() {
    let directory = scratch_dir();
    write(directory.path()).await;
    if let Ok(archive) = std::env::var("TAILWATER_KEEP_DIRECTORY") {
        // RocksDB's own log names the machine and its paths.
        let from = directory.path().to_str().unwrap();
        let options = ["--exclude", "LOG*", "--numeric-owner", "--owner=0", "--group=0"];
        run(program("tar", &[&options[..], &["-czf", &archive, "-C", from, "data", ANSWERS]].concat())).await.ok();
    }
    assert_opens_whole(directory.path()).await;
}

#[tokio::test]
async fn every_stored_format_opens_whole() {
    let node = Node::started().await;
    let current: u32 = fs::read_to_string(node.data_dir().join("FORMAT")).unwrap().trim().parse().unwrap();
    for format in 1..=current {
        let archive = format!("{}/tests/data-directories/format-{format}.tar.gz", env!("CARGO_MANIFEST_DIR"));
        let directory = scratch_dir();
        run(program("tar", &["-xzf", &archive, "-C", directory.path().to_str().unwrap()])).await.ok();
        assert_opens_whole(directory.path()).await;
    }
}
