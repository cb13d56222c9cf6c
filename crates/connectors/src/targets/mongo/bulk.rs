//! Bulk writes of one kind to one collection.

use std::time::{Duration, Instant};

use bson::{RawDocumentBuf, rawdoc};
use tailwater_document::{Value, tag};
use tailwater_model::{Error, ErrorKind, Result};

use crate::bson_builder::Builder;
use crate::cosmos::retry_after;
use crate::mongo::errors::malformed;
use crate::targets::server::COMMAND_BYTES;
use crate::targets::{Event, Fence, Namespace, Server};

pub(super) const DUPLICATE_KEY: i64 = 11000;
/// Cosmos DB refuses single writes of a command when it is out of request units.
const THROTTLED: i64 = 16500;
/// Elections, shutdowns, networks, time-outs and stale routing. Such a write may have been applied.
const PASSING: [i64; 15] = [6, 7, 24, 50, 64, 89, 91, 112, 133, 189, 9001, 10107, 11600, 11602, 13388];
const THROTTLE_PAUSE: Duration = Duration::from_millis(200);
/// After this long with nothing written, the throttling is shown as the application's last error.
const THROTTLE_PATIENCE: Duration = Duration::from_secs(30);
/// Few enough that every one's error fits into the reply.
const MAX_WRITES: usize = 5000;
const MAX_METERED_WRITES: usize = 1000;
/// A write's own fields.
const WRITE_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Insert,
    Replace,
    Upsert,
    Delete,
}

/// A write that the server refused.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub event: usize,
    pub code: i64,
}

pub(super) struct Bulk<'a> {
    pub server: &'a Server,
    pub collection: &'a Namespace,
    pub events: &'a [Event<'a>],
    pub fence: &'a dyn Fence,
    /// Whether a write that is applied twice does no harm.
    pub may_repeat: bool,
}

impl Bulk<'_> {
    /// Writes the events with these indexes. No two may have the same key, since the server may reorder them.
    pub async fn write(&self, kind: Kind, mut unsent: &[usize]) -> Result<Vec<Refusal>> {
        let (mut refusals, max_writes) =
            (Vec::new(), if self.server.0.is_metered() { MAX_METERED_WRITES } else { MAX_WRITES });
        while !unsent.is_empty() {
            let mut bytes = 0;
            let fitting = unsent.iter().take(max_writes).take_while(|index| {
                bytes += self.size_bytes(kind, **index);
                bytes <= COMMAND_BYTES
            });
            let sent;
            (sent, unsent) = unsent.split_at(fitting.count().max(1));
            self.write_command(kind, sent.to_vec(), &mut refusals).await?;
        }
        Ok(refusals)
    }

    fn size_bytes(&self, kind: Kind, index: usize) -> usize {
        let event = &self.events[index];
        let document = event.document.filter(|_| kind != Kind::Delete);
        WRITE_BYTES + event.id.bytes.len() + document.map_or(0, |document| document.bytes.len())
    }

    async fn write_command(&self, kind: Kind, mut writes: Vec<usize>, refusals: &mut Vec<Refusal>) -> Result<()> {
        let mut progressed = Instant::now();
        loop {
            let command = self.command(kind, &writes)?;
            self.fence.confirm().await?;
            let (throttled, pause) = match self.server.0.run_once(&self.collection.database, command).await {
                Ok(reply) => read_reply(Value::document(reply.as_bytes()), &writes, refusals)?,
                Err(error) if error.kind != ErrorKind::LimitExceeded => return Err(error),
                // Part of it may have been applied, so it can be sent again only as a repeat.
                Err(error) => {
                    tokio::time::sleep(retry_after(&error.message).unwrap_or(THROTTLE_PAUSE)).await;
                    if !self.may_repeat {
                        return Err(error);
                    }
                    (writes.clone(), Duration::ZERO)
                }
            };
            if throttled.is_empty() {
                return Ok(());
            } else if throttled.len() < writes.len() {
                progressed = Instant::now();
            } else if progressed.elapsed() > THROTTLE_PATIENCE {
                return Err(passing("every write is throttled (error 16500)".to_owned()));
            }
            writes = throttled;
            tokio::time::sleep(pause).await;
        }
    }

    fn command(&self, kind: Kind, writes: &[usize]) -> Result<RawDocumentBuf> {
        let name = self.collection.name.as_str();
        let (head, list) = match kind {
            Kind::Insert => (rawdoc! { "insert": name }, "documents"),
            Kind::Replace | Kind::Upsert => (rawdoc! { "update": name }, "updates"),
            Kind::Delete => (rawdoc! { "delete": name }, "deletes"),
        };
        let mut command = Builder::from(head);
        command.reserve(writes.iter().map(|index| self.size_bytes(kind, *index)).sum());
        let durable = rawdoc! { "w": "majority" };
        command.flag("ordered", false).value("writeConcern", Value::document(durable.as_bytes()));
        command.open(tag::ARRAY, list);
        for (position, event) in writes.iter().map(|index| &self.events[*index]).enumerate() {
            let document = event.document.unwrap_or(Value::NULL);
            if kind == Kind::Insert {
                command.value(position, document);
                continue;
            }
            self.write_filter(event, command.open(tag::DOCUMENT, position));
            match kind {
                Kind::Delete => command.value("limit", Value { tag: tag::INT32, bytes: &1i32.to_le_bytes() }),
                _ => command.value("u", document).flag("upsert", kind == Kind::Upsert),
            };
            command.close();
        }
        command.close();
        command.finish()
    }

    /// A sharded collection needs its shard key beside the `_id`.
    fn write_filter(&self, event: &Event<'_>, command: &mut Builder) {
        let absent = event.document.map(|_| Value::NULL);
        let shard_key = self.collection.shard_key.iter().filter(|path| *path != "_id");
        let shard_key = shard_key.filter_map(|path| Some((path.as_str(), event.field(path).or(absent)?)));
        command.open(tag::DOCUMENT, "q");
        for (path, value) in std::iter::once(("_id", event.id)).chain(shard_key) {
            // As it stands, such a value could be taken for a query.
            match value.tag {
                tag::DOCUMENT | tag::REGEX => command.open(tag::DOCUMENT, path).value("$eq", value).close(),
                _ => command.value(path, value),
            };
        }
        command.close();
    }
}

/// Gives the writes that were throttled, and how long to wait before they are sent again.
fn read_reply(reply: Value<'_>, writes: &[usize], refusals: &mut Vec<Refusal>) -> Result<(Vec<usize>, Duration)> {
    if let Some(error) = reply.get("writeConcernError") {
        let cause = error.get("errmsg").and_then(Value::as_str).unwrap_or_default();
        return Err(passing(format!("a majority did not acknowledge a write: {cause}")));
    }
    let (mut throttled, mut pause) = (Vec::new(), Duration::ZERO);
    for error in reply.get("writeErrors").into_iter().flat_map(Value::fields) {
        let (_, error) = error.map_err(|_| malformed("write error"))?;
        let number = |name| error.get(name).and_then(Value::as_i64);
        let event = number("index").and_then(|index| writes.get(index as usize).copied());
        let (event, code) = event.zip(number("code")).ok_or_else(|| malformed("write error"))?;
        if code == THROTTLED {
            let asked = error.get("errmsg").and_then(Value::as_str).and_then(retry_after);
            pause = pause.max(asked.unwrap_or(THROTTLE_PAUSE));
            throttled.push(event);
        } else if PASSING.contains(&code) {
            return Err(passing(format!("a write was broken off (MongoDB error {code})")));
        } else {
            refusals.push(Refusal { event, code });
        }
    }
    Ok((throttled, pause))
}

fn passing(message: String) -> Error {
    Error::new(ErrorKind::SourceUnreachable, message)
}
