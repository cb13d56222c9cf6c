//! What an application reads from MongoDB or Cosmos DB besides its scans and feeds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bson::{cstr, rawdoc};
use bytes::Bytes;
use tailwater_document::{Value, tag, write_key};
use tailwater_model::{ErrorKind, Result, SourceKind};

use super::{Commands, Namespace};
use crate::bson_builder::Builder;
use crate::mongo::Deployment;
use crate::mongo::errors::malformed;
use crate::mongo::listing::{Entry, Kind};
use crate::mongo::reply::Reply;
use crate::{Connection, cosmos};

/// How many bytes of ids or documents go into one command, unless a single one is larger.
pub(super) const COMMAND_BYTES: usize = 8 << 20;
const EMPTY_PAGE_PAUSE: Duration = Duration::from_millis(100);

/// By canonical key.
pub type Documents = HashMap<Vec<u8>, Vec<u8>>;

/// A MongoDB deployment or a Cosmos DB account.
#[derive(Clone)]
pub struct Server(pub Arc<dyn Commands>);

impl Server {
    pub async fn connect(connection: &Connection) -> Result<Self> {
        Ok(Self(match connection.source {
            SourceKind::CosmosDb => Arc::new(cosmos::Client::new(connection)?),
            _ => Deployment::connect(connection).await?,
        }))
    }

    /// Whether it is a replica set or a router, as change streams need.
    pub async fn is_replicated(&self) -> Result<bool> {
        let hello = self.0.run("admin", rawdoc! { "isMaster": 1 }).await?;
        let hello = Value::document(hello.as_bytes());
        Ok(hello.get("setName").is_some() || hello.get("msg").and_then(Value::as_str) == Some("isdbgrid"))
    }

    /// A database's ordinary collections, with their UUIDs if the role may see them.
    pub async fn collections(&self, database: &str) -> Result<Vec<(String, Option<Bytes>)>> {
        let names_only = rawdoc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true };
        let in_full = rawdoc! { "listCollections": 1, "cursor": { "batchSize": i32::MAX } };
        let mut reply = match self.0.run(database, in_full).await {
            Err(error) if error.kind == ErrorKind::SourceDenied => self.0.run(database, names_only).await?,
            Err(error) if error.kind == ErrorKind::SourceObjectGone => return Ok(Vec::new()),
            other => other?,
        };
        let mut collections = Vec::new();
        loop {
            for entry in Reply::new(&reply).documents()? {
                let entry = Entry::parse(entry?).ok_or_else(|| malformed("collection name"))?;
                if matches!(entry.kind, Kind::Collection) && !entry.name.starts_with("system.") {
                    collections.push((entry.name, entry.uuid));
                }
            }
            let cursor = Reply::new(&reply).cursor_id()?;
            if cursor == 0 {
                return Ok(collections);
            }
            reply = self.0.run(database, rawdoc! { "getMore": cursor, "collection": "$cmd.listCollections" }).await?;
        }
    }

    /// The canonical keys of those of the ids that the collection has.
    pub(super) async fn held(&self, collection: &Namespace, ids: &[Value<'_>]) -> Result<HashSet<Vec<u8>>> {
        let mut held = HashSet::new();
        for ids in in_commands(ids) {
            held.extend(self.find(collection, ids, None).await?.into_iter().flat_map(HashMap::into_keys));
        }
        Ok(held)
    }

    /// Reads documents as they are now, for as many of the first ids as fit into memory, and says how many that was.
    /// `at_once` is the caller's memory of how many did before.
    pub async fn read_some(
        &self,
        collection: &Namespace,
        ids: &[Value<'_>],
        at_once: &mut usize,
    ) -> Result<(usize, Documents)> {
        loop {
            let ids = in_commands(&ids[..ids.len().min((*at_once).max(1))]).next().unwrap_or_default();
            let Some(found) = self.find(collection, ids, Some(COMMAND_BYTES)).await? else {
                *at_once = ids.len() / 4;
                continue;
            };
            if ids.len() >= *at_once && found.values().map(Vec::len).sum::<usize>() < COMMAND_BYTES / 4 {
                *at_once = 2 * ids.len();
            }
            return Ok((ids.len(), found));
        }
    }

    /// Whole documents if there is `room_bytes` for them, and otherwise only ids. `None` if several do not fit.
    async fn find(
        &self,
        collection: &Namespace,
        ids: &[Value<'_>],
        room_bytes: Option<usize>,
    ) -> Result<Option<Documents>> {
        let (database, name) = (collection.database.as_str(), collection.name.as_str());
        let mut wanted = ids.iter().map(|id| Ok((key(*id)?, *id))).collect::<Result<HashMap<_, _>>>()?;
        let (mut found, mut bytes) = (Documents::new(), 0);
        // Just after an election, a majority read alone could be older than the event that it is made for.
        let mut concern = rawdoc! { "level": "majority" };
        if let Some(time) = self.0.latest_time(database, name).await? {
            concern.append(cstr!("afterClusterTime"), time);
        }
        // What a reply leaves out is asked for again, since a `getMore` would need the same session.
        while !wanted.is_empty() {
            let head = rawdoc! { "find": name, "batchSize": i32::MAX, "readConcern": concern.clone() };
            let mut command = Builder::from(head);
            if room_bytes.is_none() {
                command.open(tag::DOCUMENT, "projection").flag("_id", true).close();
            }
            command.open(tag::DOCUMENT, "filter").open(tag::DOCUMENT, "_id");
            command.list("$in", wanted.values().copied()).close().close();
            let (reply, before) = (self.0.run(database, command.finish()?).await?, wanted.len());
            for document in Reply::new(&reply).documents()? {
                let document = document?;
                let key = key(document.get("_id").ok_or_else(|| malformed("_id"))?)?;
                bytes += document.bytes.len();
                wanted.remove(&key);
                found.insert(key, document.bytes.to_vec());
            }
            let cursor = Reply::new(&reply).cursor_id()?;
            if cursor == 0 {
                break;
            }
            let _ = self.0.run(database, rawdoc! { "killCursors": name, "cursors": [cursor] }).await;
            if ids.len() > 1 && room_bytes.is_some_and(|room| bytes > room) {
                return Ok(None);
            }
            if wanted.len() == before {
                tokio::time::sleep(EMPTY_PAGE_PAUSE).await;
            }
        }
        Ok(Some(found))
    }
}

fn key(id: Value<'_>) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    write_key(id, &mut key).map(|()| key).map_err(|_| malformed("_id"))
}

/// Cuts values into runs that fit into a command.
fn in_commands<'a, 'v>(mut values: &'a [Value<'v>]) -> impl Iterator<Item = &'a [Value<'v>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = values.iter().take_while(|value| {
            bytes += value.bytes.len() + 32;
            bytes <= COMMAND_BYTES
        });
        let run;
        (run, values) = values.split_at_checked(fitting.count().max(1))?;
        Some(run)
    })
}
