//! Mirrors of many collections: the time to catch up, the cost at rest, a backlog, and `VERIFY`.

use std::time::{Duration, Instant};

use bson::{Document, RawDocumentBuf, doc};
use futures::{StreamExt, TryStreamExt, stream};
use tailwater_cluster_tests::{Mongo, Node, Sql, order, order_id};

use crate::Options;
use crate::deployment::run_long;
use crate::report::{Reading, Report, mebibytes, thousands};
use crate::source::{DATABASE, Source, TABLE};

const COLLECTIONS: u64 = 1000;
const SMALL_DOCUMENTS: u64 = 100;
/// Long enough for the server's own idle writes, and for the commits that they cause.
const REST: Duration = Duration::from_secs(40);

pub async fn run(options: &Options, report: &mut Report) {
    let (backlog, source) = (options.backlog(), Source::start(2 * options.backlog()).await);
    let mongo = &source.mongo;
    let each = backlog / COLLECTIONS;
    fill(mongo, "one", 1, each * COLLECTIONS, doc! {}).await;
    fill(mongo, "spread", COLLECTIONS, each, doc! {}).await;
    let one = update_backlog(&source, "one", 1, each * COLLECTIONS).await;
    let spread = update_backlog(&source, "spread", COLLECTIONS, each).await;
    let work = format!("Update backlog of {}", thousands((each * COLLECTIONS) as f64));
    report.readings(&work, "A mirror of one collection", vec![one]);
    report.readings(&work, "A mirror of 1,000 collections", vec![spread]);
    let share = spread.per_second / one.per_second;
    let figure = format!("{:.0}% of the rate for one", share * 100.0);
    report.target("Update backlog over 1,000 collections", &figure, "80%", Some(share >= 0.8));
}

pub async fn run_many(options: &Options, report: &mut Report) {
    let source = Source::start(0).await;
    let (node, took) = catch_up(&source, "small", COLLECTIONS).await;
    let (peak, limit) = (node.peak_memory_bytes(), Duration::from_secs(30));
    report.target("1,000 small collections, until caught up", &format!("{took:.1?}"), "30 s", Some(took <= limit));

    source.settle(&[&node]).await;
    let before = node.cpu_time();
    tokio::time::sleep(REST).await;
    let share = (node.cpu_time() - before).as_secs_f64() / REST.as_secs_f64();
    let (cursors, memory) = (change_streams(&source.mongo).await, node.peak_memory_bytes());
    let figure = format!("{cursors} cursor, {:.1}% of a core, {}", share * 100.0, mebibytes(memory));
    let met = cursors == 1 && share <= 0.03 && memory <= 400_000_000;
    report.target("1,000 idle collections", &figure, "one cursor, 3%, 400 MB", Some(met));
    drop(node);

    let many = options.documents / SMALL_DOCUMENTS;
    let (node, many_took) = catch_up(&source, "many", many).await;
    let (time, memory) = (many_took.as_secs_f64() / took.as_secs_f64(), node.peak_memory_bytes() as f64 / peak as f64);
    let figure = format!("{many_took:.1?} ({time:.1}×), {} ({memory:.1}×)", mebibytes(node.peak_memory_bytes()));
    let linear = many as f64 / COLLECTIONS as f64;
    let measure = format!("{} small collections", thousands(many as f64));
    report.target(&measure, &figure, "no worse than linear", Some(time <= linear && memory <= linear));
}

/// Plants one difference of each kind where no change stream hears of it.
pub async fn run_verify(options: &Options, report: &mut Report) {
    let mut source = Source::start(options.documents).await;
    source.fill(options.documents).await;
    let (node, _) = mirrored(&source, DATABASE).await;
    node.terminate().await;
    let plant = async |client: &mongodb::Client| {
        let orders = client.database(DATABASE).collection::<Document>(TABLE);
        let id = |n| doc! {"_id": order_id(n)};
        orders.insert_one(id(options.documents)).await.expect("an insert");
        orders.delete_one(id(options.documents / 3)).await.expect("a delete");
        orders.update_one(id(options.documents / 2), doc! {"$inc": {"revision": 1}}).await.expect("an update");
    };
    source.mongo.behind_the_oplog(plant).await;
    node.start().await;
    let (sql, started) = (node.sql().await, Instant::now());
    let found = sql.lines("VERIFY CDC TABLE m.orders").await.concat();
    let (took, counts) = (started.elapsed(), found.split('|').take(5).collect::<Vec<_>>());
    let figure = format!("{} missing, {} extra, {} different, in {took:.1?}", counts[2], counts[3], counts[4]);
    let measure = format!("VERIFY of {} rows", thousands(options.documents as f64));
    report.target(&measure, &figure, "one of each", Some(counts[2..] == ["1"; 3]));
}

async fn fill(mongo: &Mongo, database: &str, collections: u64, documents: u64, mut options: Document) {
    options.insert("changeStreamPreAndPostImages", doc! {"enabled": true});
    let fill_one = async |n: u64| {
        let collection = mongo.create_collection_with(&format!("{database}.c{n}"), options.clone()).await;
        let collection = collection.clone_with_type::<RawDocumentBuf>();
        for first in (0..documents).step_by(10_000) {
            collection.insert_many((first..documents.min(first + 10_000)).map(order)).await.expect("inserting orders");
        }
    };
    stream::iter(0..collections).for_each_concurrent(16, fill_one).await;
}

/// A new node with a mirror `m`, and how long that took to catch up.
async fn mirrored(source: &Source, database: &str) -> (Node, Duration) {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.create_location(source.mongo.url()).await;
    source.settle(&[&node]).await;
    let started = Instant::now();
    run_long(&sql, &format!("CREATE MIRROR m LOCATION = 'source' COLLECTIONS = '{database}.$'; SYNC MIRROR m")).await;
    (node, started.elapsed())
}

async fn total(sql: &Sql, column: &str) -> u64 {
    sql.value(&format!("SELECT sum({column}) FROM information_schema.cdc_ingests WHERE state = 'streaming'")).await
}

async fn catch_up(source: &Source, database: &str, collections: u64) -> (Node, Duration) {
    // The server then keeps one file open for each, not two.
    let clustered = doc! {"clusteredIndex": {"key": {"_id": 1}, "unique": true}};
    fill(&source.mongo, database, collections, SMALL_DOCUMENTS, clustered).await;
    let (node, took) = mirrored(source, database).await;
    assert_eq!(total(&node.sql().await, "rows_loaded").await, collections * SMALL_DOCUMENTS);
    (node, took)
}

/// Updates every document once, a few of one collection at a time, and times `RESUME` until `SYNC` returns.
async fn update_backlog(source: &Source, database: &str, collections: u64, each: u64) -> Reading {
    const AT_A_TIME: u64 = 20;
    let (node, _) = mirrored(source, database).await;
    let sql = node.sql().await;
    sql.run("ALTER MIRROR m PAUSE").await;
    let update = |(first, collection): (u64, u64)| async move {
        let id = order_id;
        let ids = doc! {"_id": {"$gte": id(first), "$lt": id(first + AT_A_TIME)}};
        let change = doc! {"$set": {"status": "returned"}, "$inc": {"revision": 1}};
        source.mongo.collection(&format!("{database}.c{collection}")).update_many(ids, change).await.map(drop)
    };
    let turns = (0..each).step_by(AT_A_TIME as usize).flat_map(|first| (0..collections).map(move |n| (first, n)));
    stream::iter(turns).map(update).buffer_unordered(32).try_collect::<()>().await.expect("updating orders");
    source.settle(&[&node]).await;

    let (cpu_before, started) = (node.cpu_time(), Instant::now());
    run_long(&sql, "ALTER MIRROR m RESUME; SYNC MIRROR m").await;
    let reading =
        Reading::new(collections * each, started.elapsed(), node.cpu_time() - cpu_before, node.peak_memory_bytes());
    eprintln!("  {collections} collections: {reading}");
    assert_eq!(total(&sql, "changes_applied").await, collections * each);
    let last = format!("SELECT sum(doc.revision::INT) FROM m.c{}", collections - 1);
    assert_eq!(sql.value::<u64>(&last).await, each);
    reading
}

async fn change_streams(mongo: &Mongo) -> usize {
    let streams = doc! {"$match": {"cursor.originatingCommand.pipeline.0.$changeStream": {"$exists": true}}};
    let found = mongo.client().database("admin").aggregate([doc! {"$currentOp": {"idleCursors": true}}, streams]).await;
    found.expect("the server's cursors").count().await
}
