//! A collection as the service's change feed keeps it: in each physical partition, the latest version of every
//! document that still exists, in the order of their last writes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Context;
use bson::{Bson, Document, doc};

use super::Gateway;
use super::wire::{Upstream, batch_of};

pub struct ChangeLog {
    /// Tells this collection from another of its name.
    pub id: i64,
    pub partitions: Vec<Partition>,
    pub is_dropped: bool,
    database: String,
    collection: String,
    shard_key: Option<String>,
    /// The partition and the number of each document's last write.
    places: HashMap<String, (usize, i64)>,
    cursor: i64,
}

#[derive(Clone, Default)]
pub struct Partition {
    /// Counts writes, deletes too.
    pub last_write: i64,
    /// Without their tokens.
    pub events: BTreeMap<i64, Document>,
}

impl ChangeLog {
    /// `None` if there is no such collection.
    pub async fn open(
        upstream: &mut Upstream,
        (database, collection): (&str, &str),
        sharding: Option<(String, usize)>,
    ) -> anyhow::Result<Option<Self>> {
        let mut listed = upstream.run(database, doc! {"listCollections": 1, "filter": {"name": collection}}).await?;
        if batch_of(&mut listed).context("no listing")?.is_empty() {
            return Ok(None);
        }
        let pipeline = [doc! {"$changeStream": {"fullDocument": "updateLookup"}}];
        let watch = doc! {"aggregate": collection, "pipeline": &pipeline[..], "cursor": {"batchSize": 0}};
        let (shard_key, partitions) = sharding.unzip();
        let mut log = Self {
            id: rand::random(),
            partitions: vec![Partition::default(); partitions.unwrap_or(1)],
            is_dropped: false,
            database: database.to_owned(),
            collection: collection.to_owned(),
            shard_key,
            places: HashMap::new(),
            cursor: cursor_of(&upstream.run(database, watch).await?)?,
        };
        let mut reply = upstream.run(database, doc! {"find": collection}).await?;
        loop {
            for document in documents_of(&mut reply) {
                log.record(&document.get("_id").context("no _id")?.clone(), Some(document));
            }
            match cursor_of(&reply)? {
                0 => return Ok(Some(log)),
                cursor => reply = upstream.run(database, doc! {"getMore": cursor, "collection": collection}).await?,
            }
        }
    }

    /// Takes in every write that `mongod` has acknowledged.
    pub async fn refresh(&mut self, upstream: &mut Upstream) -> anyhow::Result<()> {
        while !self.is_dropped {
            let more = doc! {"getMore": self.cursor, "collection": &self.collection, "maxTimeMS": 1, "batchSize": 1000};
            let mut reply = upstream.run(&self.database, more).await?;
            cursor_of(&reply)?;
            let events = documents_of(&mut reply);
            let is_last = events.is_empty();
            for mut event in events {
                let document = event.remove("fullDocument").and_then(|document| document.as_document().cloned());
                match event.get_document("documentKey").ok().and_then(|key| key.get("_id")) {
                    Some(id) => self.record(id, document),
                    None => self.is_dropped = true,
                }
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn record(&mut self, id: &Bson, document: Option<Document>) {
        if let Some((partition, write)) = self.places.remove(&id.to_string()) {
            self.partitions[partition].events.remove(&write);
            self.partitions[partition].last_write += 1;
        }
        let Some(mut document) = document else { return };
        let mut key = doc! {"_id": id};
        let mut hasher = DefaultHasher::new();
        if let Some(shard_key) = &self.shard_key {
            show_id(&mut document);
            let value = document.get(shard_key).cloned().unwrap_or(Bson::Null);
            value.to_string().hash(&mut hasher);
            key = doc! {shard_key: value, "_id": document.get("_id")};
        }
        let index = hasher.finish() as usize % self.partitions.len();
        let partition = &mut self.partitions[index];
        partition.last_write += 1;
        let namespace = doc! {"db": &self.database, "coll": &self.collection};
        partition
            .events
            .insert(partition.last_write, doc! {"fullDocument": document, "ns": namespace, "documentKey": key});
        self.places.insert(id.to_string(), (index, partition.last_write));
    }
}

pub fn show_id(document: &mut Document) {
    if let Some(id) = document.remove(Gateway::SHOWN_ID) {
        document.insert("_id", id);
    }
}

fn cursor_of(reply: &Document) -> anyhow::Result<i64> {
    reply.get_document("cursor").and_then(|cursor| cursor.get_i64("id")).with_context(|| format!("mongod said {reply}"))
}

fn documents_of(reply: &mut Document) -> Vec<Document> {
    let batch = batch_of(reply).map(std::mem::take).unwrap_or_default();
    batch
        .into_iter()
        .filter_map(|item| if let Bson::Document(document) = item { Some(document) } else { None })
        .collect()
}
