use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bson::{cstr, rawdoc};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tailwater_document::Value;
use tailwater_model::events::{ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::{Error, ErrorKind, MirrorSpec, Origin, Result, SourcePosition, StreamRequest};
use tokio::sync::watch;

use super::collection::Collection;
use super::cursor::Pages;
use super::deletes::Deletes;
use super::endpoint::Endpoint;
use super::errors::malformed;
use super::link::WIRE_VERSION_OF_3_6;
use super::{Backoff, Client, backoff, position, read};
use crate::mongo::events::{AFTER_A_GAP, with_hints_for_reads};
use crate::sources::FeedLimits;
use crate::{Connection, Connector, Events, Fitness, Listed, NewStream, Source, SourceRequest, Tuning};

/// The service has a small budget of its own for requests about collections.
const STREAMS_STARTED_AT_ONCE: usize = 4;

pub(crate) fn validate(connection: &Connection) -> Result<()> {
    let all = "SOURCE, URL, USER, PASSWORD, OVERLOAD_RETRY_INTERVAL_MS and OVERLOAD_MAX_RETRIES";
    connection.options.allow_only(&backoff::OPTIONS, all)?;
    Backoff::new(&connection.options)?;
    Endpoint::parse(connection).map(drop)
}

pub(crate) async fn connect(connection: &Connection, limits: Arc<FeedLimits>) -> Result<Arc<dyn Connector>> {
    let (client, proofs_wanted) = (Client::new(connection)?, watch::Sender::new(()));
    Ok(Arc::new(Cosmos(Arc::new(Account { client, limits, proofs_wanted, has_change_streams: false.into() }))))
}

pub(super) struct Account {
    pub client: Client,
    pub limits: Arc<FeedLimits>,
    /// Tells all feeds that someone waits for them, since `SYNC MIRROR` asks only one collection for the time.
    pub proofs_wanted: watch::Sender<()>,
    /// An account can be upgraded from API 3.2, and never goes back.
    has_change_streams: AtomicBool,
}

impl Account {
    pub async fn has_change_streams(&self) -> Result<bool> {
        if !self.has_change_streams.load(Ordering::Relaxed) {
            let has_them = self.client.wire_version().await? >= WIRE_VERSION_OF_3_6;
            self.has_change_streams.fetch_or(has_them, Ordering::Relaxed);
        }
        Ok(self.has_change_streams.load(Ordering::Relaxed))
    }

    /// All of a database's collections, or the one of this name.
    pub async fn collections(&self, database: &str, name: Option<&str>) -> Result<Vec<Listed>> {
        let mut command = rawdoc! { "listCollections": 1 };
        if let Some(name) = name {
            command.append(cstr!("filter"), rawdoc! { "name": name });
        }
        let pages = match Pages::of(&self.client, database, "$cmd.listCollections", &command).await {
            Err(error) if error.kind == ErrorKind::SourceObjectGone => return Ok(Vec::new()),
            other => other?,
        };
        let mut listed = pages.documents()?.into_iter().map(listed).collect::<Result<Vec<_>>>()?;
        listed.retain(|listed| name.is_none_or(|name| listed.name == name));
        Ok(listed)
    }
}

fn listed(entry: Value<'_>) -> Result<Listed> {
    let name = entry.get("name").and_then(Value::as_str).ok_or_else(|| malformed("collection name"))?.to_owned();
    let uuid = entry.get("info").and_then(|info| info.get("uuid")?.as_binary());
    let fitness = match entry.get("type").and_then(Value::as_str) {
        None | Some("collection") => Fitness::Sound,
        Some(other) => Fitness::Skipped(format!("it is a {other:.20}, and has no change stream")),
    };
    Ok(Listed { name, identity: uuid.map(|(_, uuid)| Bytes::copy_from_slice(uuid)), fitness })
}

fn check_options(mirror: &MirrorSpec) -> Result<()> {
    Deletes::new(&mirror.options)?;
    if mirror.consistent {
        return Err(Error::new(ErrorKind::Unsupported, "a CONSISTENT mirror of Cosmos DB is not supported")
            .with_hint("Leave CONSISTENT out: Cosmos DB keeps no order between collections"));
    }
    Ok(())
}

struct Cosmos(Arc<Account>);

impl Cosmos {
    fn collection(&self, origin: &Origin) -> Result<Collection> {
        Collection::new(self.0.clone(), origin, Tuning::default())
    }

    /// Only the inner error is the collection's own.
    async fn start_stream(&self, origin: Origin) -> Result<Result<SourcePosition>> {
        match self.collection(&origin)?.present_position().await {
            Err(error) if matches!(error.kind, ErrorKind::SourceUnreachable | ErrorKind::LimitExceeded) => Err(error),
            other => Ok(other),
        }
    }
}

#[async_trait]
impl Connector for Cosmos {
    async fn create_stream(&self, request: &StreamRequest) -> Result<NewStream> {
        if !request.columns.is_empty() {
            return Err(Error::new(ErrorKind::Unsupported, "a Cosmos DB stream with a column list is not supported")
                .with_hint("Leave it out: the stream has the columns _id and doc"));
        }
        let origin = Origin::of_documents(request.object.clone(), None, request.options.clone());
        let collection = self.collection(&origin)?;
        let namespace = collection.namespace();
        let Some(listed) = self.0.collections(&collection.database, Some(&collection.name)).await?.pop() else {
            return Err(Error::new(ErrorKind::NotFound, format!("collection {namespace} does not exist"))
                .with_hint("Names are case-sensitive"));
        };
        if let Fitness::Skipped(why) = listed.fitness {
            return Err(Error::new(ErrorKind::SourceUnsuitable, why).context(namespace));
        }
        let position = collection.present_position().await?;
        Ok(NewStream { origin: Origin { identity: listed.identity, ..origin }, position })
    }

    fn source(&self, request: SourceRequest) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(Collection::new(self.0.clone(), &request.origin, request.tuning)?))
    }

    async fn read(&self, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
        with_hints_for_reads(read::read(self.collection(origin)?, from, request).await, AFTER_A_GAP.to_owned())
    }

    async fn details(&self, _origin: &Origin, position: &SourcePosition) -> StreamDetails {
        StreamDetails { position: position::describe(position), retained_bytes: None }
    }

    /// An account has no id, but its collections do. One that is still there is enough, as others may have been dropped.
    async fn check_same_deployment(&self, _old: Option<&dyn Connector>, origins: &[Origin]) -> Result<()> {
        for origin in origins {
            match self.collection(origin)?.ensure_same().await {
                Err(error) if error.kind == ErrorKind::SourceObjectGone => {}
                other => return other,
            }
        }
        Err(Error::new(ErrorKind::Invalid, "that is another deployment: it has none of the streams' collections")
            .with_hint("Create a new location for another account"))
    }

    async fn list(&self, mirror: &MirrorSpec) -> Result<Vec<Listed>> {
        check_options(mirror)?;
        let mut listed = self.0.collections(&mirror.database, None).await?;
        listed.retain(|it| !it.name.starts_with("system.") && mirror.collections.contains(&mirror.database, &it.name));
        Ok(listed)
    }

    async fn start_streams(&self, mirror: &MirrorSpec, collections: &[Listed]) -> Result<Vec<Result<SourcePosition>>> {
        check_options(mirror)?;
        let mut starts = Vec::new();
        for listed in collections {
            let namespace = format!("{}.{}", mirror.database, listed.name);
            starts.push(self.start_stream(Origin::of_documents(namespace, None, mirror.options.clone())));
        }
        futures::stream::iter(starts).buffered(STREAMS_STARTED_AT_ONCE).try_collect().await
    }
}
