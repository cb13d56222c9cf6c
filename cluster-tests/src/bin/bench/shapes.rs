//! Loads and backlogs of other documents, keys and changes than the orders, beside Debezium.

use std::ops::Range;
use std::path::Path;

use bson::spec::BinarySubtype;
use bson::{Binary, Document, RawBson, RawDocumentBuf, cstr, doc, rawdoc};
use futures::{StreamExt, TryStreamExt, stream};
use mongodb::Collection;
use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;
use tailwater_cluster_tests::{order, order_id};

use crate::Options;
use crate::debezium::Debezium;
use crate::deployment::Deployment;
use crate::report::{Reading, Report, mebibytes, thousands};
use crate::source::{Digest, Kind, NAMESPACE, Source, Work};

const TARGET_TIMES: f64 = 2.0;
const HOT_KEYS: u64 = 10;
const INSERT_BYTES: usize = 4 << 20;
/// Debezium's batches and its queue are counted in events, and must fit into its heap.
const DEBEZIUM_BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Backlog {
    Inserts,
    HotKeys,
    MostlyDeletes,
    Transactions,
}

struct Shape {
    name: &'static str,
    document: Box<dyn Fn(u64) -> RawDocumentBuf>,
    /// Documents in the load, and changes in the backlog, for each thousand of `--documents`.
    load: f64,
    changes: f64,
    backlog: Backlog,
}

fn shapes(samples: Option<&Path>) -> Vec<Shape> {
    let shape = |name, document, (load, changes), backlog| Shape { name, document, load, changes, backlog };
    let of_size =
        |name, bytes, count| shape(name, Box::new(move |n| padded(n, bytes)), (count, count), Backlog::Inserts);
    let keyed = |name, key: fn(&mut SmallRng) -> RawBson| {
        let document = move |n: u64| with_id(key(&mut SmallRng::seed_from_u64(!n)), &order(n));
        shape(name, Box::new(document), (300.0, 200.0), Backlog::Inserts)
    };
    let uuid = |random: &mut SmallRng| {
        Binary { subtype: BinarySubtype::Uuid, bytes: random.random::<[u8; 16]>().into() }.into()
    };
    let mut shapes = vec![
        of_size("100 bytes", 100, 400.0),
        of_size("20 kB", 20_000, 20.0),
        of_size("1 MB", 1_000_000, 0.4),
        keyed("Random UUID keys", uuid),
        keyed("Random string keys", |random| Alphanumeric.sample_string(random, 24).into()),
        shape("Ten hot keys", Box::new(order), (20.0, 150.0), Backlog::HotKeys),
        shape("Nine deletes in ten", Box::new(order), (250.0, 250.0), Backlog::MostlyDeletes),
        shape("Single-write transactions", Box::new(order), (20.0, 100.0), Backlog::Transactions),
    ];
    if let Some(documents) = samples.map(read_samples) {
        let document = move |n: u64| with_id(order_id(n).into(), &documents[n as usize % documents.len()]);
        shapes.push(shape("Sample collections", Box::new(document), (300.0, 200.0), Backlog::Inserts));
    }
    shapes
}

/// Its text comes in fields of up to 200 bytes, and hardly compresses.
fn padded(number: u64, bytes: usize) -> RawDocumentBuf {
    let random = &mut SmallRng::seed_from_u64(number);
    let mut parts = bson::RawArrayBuf::new();
    while parts.as_bytes().len() + 70 < bytes {
        let length = (bytes - parts.as_bytes().len() - 70).min(200);
        parts.push(rawdoc! { "n": random.random::<i32>(), "text": Alphanumeric.sample_string(random, length) });
    }
    rawdoc! { "_id": order_id(number), "parts": parts }
}

fn with_id(id: RawBson, fields: &RawDocumentBuf) -> RawDocumentBuf {
    let mut document = RawDocumentBuf::new();
    document.append(cstr!("_id"), id);
    fields
        .iter()
        .flatten()
        .filter(|(name, _)| name.as_str() != "_id")
        .for_each(|(name, value)| document.append(name, value));
    document
}

fn read_samples(directory: &Path) -> Vec<RawDocumentBuf> {
    let files = std::fs::read_dir(directory).expect("the samples' directory").flatten();
    let text: String =
        files.map(|file| std::fs::read_to_string(file.path()).expect("a file of samples") + "\n").collect();
    let documents = serde_json::Deserializer::from_str(&text).into_iter::<Document>();
    documents.map(|found| RawDocumentBuf::try_from(&found.expect("Extended JSON")).expect("BSON")).collect()
}

pub async fn run(options: &Options, report: &mut Report) {
    let header =
        ["Shape", "Work", "Tailwater, per second", "Debezium", "Ratio", "CPU each", "Debezium's", "Peak memory"];
    let (mut rows, mut worst) = (vec![header.map(str::to_owned).to_vec()], None::<f64>);
    for shape in shapes(options.samples.as_deref()).iter().filter(|shape| shape.name.contains(&options.shape)) {
        let (source, ours) = (Source::start(0).await, Deployment::new(1));
        let debezium = (!options.skip_debezium).then(Debezium::new);
        let [load, changes] =
            [shape.load, shape.changes].map(|share| (share * options.documents as f64 / 1000.0) as u64);
        let batch = (DEBEZIUM_BATCH_BYTES / (shape.document)(0).as_bytes().len()).min(8192).min(load as usize / 4);
        let settings = [format!("max.batch.size={batch}"), format!("max.queue.size={}", 4 * batch)];

        let mut read = async |work: Work, is_shown: bool| {
            let expected = Digest::of(&source.orders).await;
            let mut theirs = None;
            if let Some(debezium) = &debezium {
                source.settle(&[]).await;
                theirs = Some(debezium.drain(source.mongo.url(), NAMESPACE, work.kind, work.count, &settings).await);
            }
            let (ours, _) = ours.read(&source, work, expected).await;
            if is_shown {
                let ratio = theirs.map(|theirs| ours.per_second / theirs.per_second);
                worst = worst.into_iter().chain(ratio).reduce(f64::min);
                rows.push(row(shape, work, ours, theirs));
                eprintln!("{}", rows[rows.len() - 1].join("  "));
            }
        };
        let after = source.cluster_time().await;
        insert(shape, &source.orders, 0..load).await;
        read(Work { kind: Kind::Load, count: load, after }, shape.backlog == Backlog::Inserts).await;
        let after = source.cluster_time().await;
        let (kind, count) = write_backlog(shape, &source.orders, load, changes).await;
        read(Work { kind, count, after }, true).await;
    }
    report.table(&rows);
    let figure = worst.map_or("not compared".to_owned(), |worst| format!("{worst:.2}× Debezium"));
    report.target("The worst of the other shapes", &figure, "2× Debezium", worst.map(|worst| worst >= TARGET_TIMES));
}

fn row(shape: &Shape, work: Work, ours: Reading, theirs: Option<Reading>) -> Vec<String> {
    let of_theirs = |show: &dyn Fn(Reading) -> String| theirs.map(show).unwrap_or_default();
    let cpu = |reading: Reading| format!("{:.1} µs", reading.cpu_micros_each);
    vec![
        shape.name.to_owned(),
        format!("{} of {}", if work.kind == Kind::Load { "Load" } else { "Backlog" }, thousands(work.count as f64)),
        thousands(ours.per_second),
        of_theirs(&|theirs| thousands(theirs.per_second)),
        of_theirs(&|theirs| format!("{:.1}×", ours.per_second / theirs.per_second)),
        cpu(ours),
        of_theirs(&cpu),
        mebibytes(ours.peak_bytes),
    ]
}

async fn insert(shape: &Shape, collection: &Collection<Document>, numbers: Range<u64>) {
    let collection = collection.clone_with_type::<RawDocumentBuf>();
    let at_once = (INSERT_BYTES / (shape.document)(0).as_bytes().len()).clamp(1, 5000);
    let insert = |first: u64| {
        collection.insert_many((first..numbers.end.min(first + at_once as u64)).map(&shape.document)).into_future()
    };
    let inserts = stream::iter(numbers.clone().step_by(at_once)).map(insert).buffered(3);
    inserts.try_for_each(async |_| Ok(())).await.expect("inserting documents");
}

/// Returns the kind of the first change, and how many there are.
async fn write_backlog(shape: &Shape, collection: &Collection<Document>, loaded: u64, changes: u64) -> (Kind, u64) {
    let ids = |first: u64, count: u64| doc! {"_id": {"$gte": order_id(first), "$lt": order_id(first + count)}};
    let touch = || doc! {"$inc": {"revision": 1}};
    match shape.backlog {
        Backlog::Inserts => {
            insert(shape, collection, loaded..loaded + changes).await;
            (Kind::Inserts, changes)
        }
        Backlog::HotKeys => {
            let (database, rounds) =
                (collection.client().database(&collection.namespace().db), changes / HOT_KEYS / 100);
            let updates = vec![doc! {"q": ids(0, HOT_KEYS), "u": touch(), "multi": true}; 100];
            for _ in 0..rounds {
                database.run_command(doc! {"update": collection.name(), "updates": &updates}).await.expect("updates");
            }
            (Kind::Updates, rounds * 100 * HOT_KEYS)
        }
        Backlog::MostlyDeletes => {
            for first in (0..changes / 1000).map(|thousand| thousand * 1000) {
                collection.delete_many(ids(first, 900)).await.expect("deletes");
                collection.update_many(ids(first + 900, 100), touch()).await.expect("updates");
            }
            (Kind::Deletes, changes / 1000 * 1000)
        }
        Backlog::Transactions => {
            const SESSIONS: u64 = 16;
            let (collection, each) = (&collection.clone_with_type::<RawDocumentBuf>(), changes / SESSIONS);
            let writer = async |writer: u64| {
                let mut session = collection.client().start_session().await?;
                for number in (0..each).map(|n| loaded + n * SESSIONS + writer) {
                    session.start_transaction().await?;
                    collection.insert_one((shape.document)(number)).session(&mut session).await?;
                    session.commit_transaction().await?;
                }
                mongodb::error::Result::Ok(())
            };
            futures::future::try_join_all((0..SESSIONS).map(writer)).await.expect("transactions");
            (Kind::Inserts, each * SESSIONS)
        }
    }
}
