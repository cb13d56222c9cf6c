//! Mends what a deposed leader may have written over newer versions.
//!
//! Leadership is confirmed before each write, but a node can stall between the two. Its checkpoint is then rejected.
//! It reads the keys of that page from the source again and writes what differs, until a read that began after its last
//! write finds the very version that it wrote. Any change after that read reaches the target after that write, through
//! the new leader's feed. So this needs no leadership, and cannot itself leave an old version behind.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tailwater_connectors::targets::{Batch, Event, Fence, Namespace, Operation};
use tailwater_document::Value;
use tailwater_model::{Result, UnixMillis};

use crate::collection::Collection;
use crate::delivery::LOOKUPS_AT_FIRST;
use crate::source::Flow;

const PATIENCE: Duration = Duration::from_secs(600);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const ROUND_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct Repair {
    flow: Arc<Flow>,
    collection: Namespace,
    hasher: RandomState,
    suspects: Vec<Suspect>,
}

struct Suspect {
    key: Vec<u8>,
    id_tag: u8,
    id: Vec<u8>,
    document_key: Option<Vec<u8>>,
    /// The hash of the version that was written last, if that is known.
    written: Option<u64>,
}

struct NoFence;

#[async_trait]
impl Fence for NoFence {
    async fn confirm(&self) -> Result<()> {
        Ok(())
    }
}

/// What the event leaves of its document.
fn version<'a>(event: &Event<'a>) -> Option<&'a [u8]> {
    event.document.filter(|_| event.operation != Operation::Delete).map(|document| document.bytes)
}

impl Repair {
    /// It goes on by itself, whatever becomes of the run.
    pub fn start(collection: &Collection, events: &[Event<'_>], is_written: bool) {
        if !collection.flow.outlets.iter().any(|outlet| outlet.target.is_keyed()) {
            return;
        }
        let (hasher, last) = (RandomState::new(), events.iter().map(|event| (event.key, event)));
        let suspect = |event: &Event<'_>| Suspect {
            key: event.key.to_vec(),
            id_tag: event.id.tag,
            id: event.id.bytes.to_vec(),
            document_key: event.document_key.map(|key| key.bytes.to_vec()),
            written: (is_written && (event.operation == Operation::Delete || event.document.is_some()))
                .then(|| hasher.hash_one(version(event))),
        };
        let suspects = last.collect::<HashMap<_, _>>().into_values().map(suspect).collect();
        let repair = Self { flow: collection.flow.clone(), collection: collection.namespace.clone(), hasher, suspects };
        tokio::spawn(repair.run());
    }

    async fn run(mut self) {
        let (started, application) = (Instant::now(), self.flow.run.name.clone());
        let (collection, keys) = (self.collection.to_string(), self.suspects.len());
        tracing::info!(application, collection, keys, "a checkpoint was rejected; reading its keys again");
        let mut last_error: Option<String> = None;
        while !self.suspects.is_empty() {
            if started.elapsed() > PATIENCE {
                let keys = self.suspects.len();
                return tracing::error!(application, collection, keys, last_error, "targets may hold old versions");
            }
            last_error = self.round().await.err().map(|error| error.message);
            tokio::time::sleep(if last_error.is_some() { RETRY_DELAY } else { ROUND_DELAY }).await;
        }
        tracing::info!(application, collection, "the keys of a rejected checkpoint are up to date");
    }

    /// Clears the suspects whose version is the source's, and writes the others.
    async fn round(&mut self) -> Result<()> {
        let (reader, mut at_once, mut done) = (&self.flow.reader, LOOKUPS_AT_FIRST, 0);
        while done < self.suspects.len() {
            let suspects = self.suspects[done..].iter().take(at_once.max(1));
            let ids: Vec<_> = suspects.map(|suspect| Value { tag: suspect.id_tag, bytes: &suspect.id }).collect();
            let (read, documents) = reader.server.read_some(&self.collection, &ids, &mut at_once).await?;
            let (mut events, mut versions) = (Vec::<Event<'_>>::new(), Vec::new());
            for (suspect, id) in self.suspects[done..done + read].iter().zip(ids) {
                let document = documents.get(&suspect.key).map(|document| Value::document(document));
                let is_marked = |document| reader.settings.deletes.marks(document, &mut String::new());
                let operation = match document {
                    Some(document) if !is_marked(document) && reader.settings.is_cosmos() => Operation::Insert,
                    Some(document) if !is_marked(document) => Operation::Update,
                    _ => Operation::Delete,
                };
                let document_key = suspect.document_key.as_deref().filter(|_| document.is_none()).map(Value::document);
                let event =
                    Event { operation, key: &suspect.key, id, document_key, document, millis: UnixMillis::now().0 };
                let found = Some(self.hasher.hash_one(version(&event))).filter(|found| suspect.written != Some(*found));
                events.extend(found.map(|_| event));
                versions.push(found);
            }
            let outcome = self.write(&events).await;
            let checked: Vec<_> = self.suspects.drain(done..done + read).zip(versions).collect();
            let rewritten = checked.into_iter().filter(|(_, found)| found.is_some());
            let rewritten =
                rewritten.map(|(suspect, found)| Suspect { written: found.filter(|_| outcome.is_ok()), ..suspect });
            let rewritten: Vec<_> = rewritten.collect();
            let at = done;
            done += rewritten.len();
            self.suspects.splice(at..at, rewritten);
            outcome?;
        }
        Ok(())
    }

    async fn write(&self, events: &[Event<'_>]) -> Result<()> {
        let batch = Batch { collection: &self.collection, events, may_repeat: true };
        for outlet in self.flow.outlets.iter().filter(|outlet| outlet.target.is_keyed() && !events.is_empty()) {
            outlet.target.write(&batch, &NoFence).await?;
        }
        Ok(())
    }
}
