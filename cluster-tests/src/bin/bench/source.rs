//! The MongoDB that every side reads, and the work that is written to it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use bson::{Document, Timestamp, doc};
use futures::{StreamExt, TryStreamExt};
use mongodb::Collection;
use serde::{Deserialize, Serialize};
use tailwater_cluster_tests::{Mongo, Process, insert_orders, order_id};
use tailwater_document::{Value, write_json};

pub const DATABASE: &str = "shop";
pub const TABLE: &str = "orders";
pub const NAMESPACE: &str = "shop.orders";

const UPDATES_PER_STATEMENT: u64 = 5000;
const STATEMENTS_AT_ONCE: usize = 3;
const MIN_OPLOG_MIB: u64 = 2048;
/// The servers are at rest when they average less than a tenth of a core each for this long. Heartbeats never stop.
const REST: Duration = Duration::from_millis(500);
const REST_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Load,
    Inserts,
    Updates,
    Deletes,
}

/// Documents or changes that wait to be read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Work {
    pub kind: Kind,
    pub count: u64,
    /// The cluster time before the first of them.
    pub after: Timestamp,
}

impl Work {
    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Load => "Initial load",
            Kind::Inserts => "Insert backlog",
            Kind::Updates => "Update backlog",
            Kind::Deletes => "Delete backlog",
        }
    }
}

/// A count and a sum of hashes, which two sets of documents share in whatever order they are read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    documents: u64,
    sum: u64,
}

impl Digest {
    pub fn add(&mut self, json: &str) {
        let mut hasher = DefaultHasher::new();
        json.hash(&mut hasher);
        self.documents += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }

    pub async fn of(collection: &Collection<Document>) -> Self {
        let (mut digest, mut json) = (Self::default(), String::new());
        let mut cursor = collection.find(doc! {}).await.expect("a scan of the source");
        while cursor.advance().await.expect("a scan of the source") {
            json.clear();
            write_json(Value::document(cursor.current().as_bytes()), &mut json).expect("valid BSON");
            digest.add(&json);
        }
        digest
    }
}

pub struct Source {
    pub mongo: Mongo,
    pub orders: Collection<Document>,
    inserted: u64,
}

impl Source {
    /// With an oplog that holds at least `changes`.
    pub async fn start(changes: u64) -> Self {
        let oplog = format!("--oplogSize={}", MIN_OPLOG_MIB.max(changes / 1024));
        let mongo = Mongo::setup().production_defaults().args([oplog.as_str()]).start().await;
        Self { orders: mongo.create_collection(NAMESPACE).await, mongo, inserted: 0 }
    }

    /// Inserts orders until there are this many, for a new table to load.
    pub async fn fill(&mut self, documents: u64) -> Work {
        Work { kind: Kind::Load, count: documents, ..self.insert(documents - self.inserted).await }
    }

    pub async fn insert(&mut self, count: u64) -> Work {
        let (after, started) = (self.cluster_time().await, Instant::now());
        insert_orders(&self.orders, self.inserted..self.inserted + count).await;
        self.inserted += count;
        let stats = self.mongo.command(DATABASE, doc! {"collStats": TABLE}).await;
        let size = stats.get("avgObjSize").expect("the mean size of a document");
        eprintln!("Inserted {count} documents in {:.1?}; their mean size is {size} bytes", started.elapsed());
        Work { kind: Kind::Inserts, count, after }
    }

    /// Changes two fields of each of the first `count` orders.
    pub async fn update(&self, count: u64) -> Work {
        let (after, started) = (self.cluster_time().await, Instant::now());
        let update = |first: u64| {
            let ids = doc! {"$gte": order_id(first), "$lt": order_id(count.min(first + UPDATES_PER_STATEMENT))};
            let change = doc! {"$set": {"status": "returned"}, "$inc": {"revision": 1}};
            self.orders.update_many(doc! {"_id": ids}, change).into_future()
        };
        let updates = futures::stream::iter((0..count).step_by(UPDATES_PER_STATEMENT as usize)).map(update);
        let modified = updates.buffered(STATEMENTS_AT_ONCE).try_fold(0, async |sum, it| Ok(sum + it.modified_count));
        assert_eq!(modified.await.expect("updating orders"), count);
        eprintln!("Updated {count} documents in {:.1?}", started.elapsed());
        Work { kind: Kind::Updates, count, after }
    }

    /// Takes a checkpoint and waits until MongoDB and `others` are at rest, so that no side pays for the set-up.
    pub async fn settle(&self, others: &[&Process]) {
        self.mongo.admin(doc! {"fsync": 1}).await;
        let cpu = || others.iter().copied().chain([self.mongo.process(0)]).map(Process::cpu_time).sum::<Duration>();
        let started = Instant::now();
        while started.elapsed() < REST_LIMIT {
            let before = cpu();
            tokio::time::sleep(REST).await;
            if cpu() - before < REST / 10 * (others.len() as u32 + 1) {
                return;
            }
        }
        eprintln!("The servers are still busy after {REST_LIMIT:?}; the next figure includes that");
    }

    pub async fn cluster_time(&self) -> Timestamp {
        self.mongo.admin(doc! {"ping": 1}).await.get_timestamp("operationTime").expect("a replica set's reply")
    }
}
