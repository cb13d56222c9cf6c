use std::sync::Arc;

use bson::{RawDocument, RawDocumentBuf, rawdoc};
use parking_lot::Mutex;
use tailwater_document::Value;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;

use super::Backoff;
use super::endpoint::{Endpoint, Trust};
use super::errors::{check, malformed};
use super::link::Link;
use crate::Connection;

const MAX_LINKS: usize = 256;
/// A login costs both ends a key derivation, and a link often comes free sooner than a new one is made.
const MAX_LOGINS_AT_ONCE: usize = 4;

/// Runs commands on one account, over connections that are made when they are needed.
#[derive(Clone)]
pub struct Client(Arc<Pool>);

struct Pool {
    endpoint: Endpoint,
    tls: Option<TlsConnector>,
    backoff: Backoff,
    idle: Mutex<Vec<Link>>,
    links: Semaphore,
    logins: Semaphore,
}

impl Client {
    pub fn new(connection: &Connection) -> Result<Self> {
        let endpoint = Endpoint::parse(connection)?;
        Ok(Self(Arc::new(Pool {
            tls: endpoint.tls.as_ref().map(Trust::connector).transpose()?,
            endpoint,
            backoff: Backoff::new(&connection.options)?,
            idle: Mutex::default(),
            links: Semaphore::new(MAX_LINKS),
            logins: Semaphore::new(MAX_LOGINS_AT_ONCE),
        })))
    }

    /// The location's policy for throttling, with no retry used.
    pub fn backoff(&self) -> Backoff {
        self.0.backoff.clone()
    }

    /// Runs a command again for as long as it is throttled and the policy allows. A throttled write may have been
    /// applied in part. Errors of single statements are in the reply.
    pub async fn run(&self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        let mut backoff = self.backoff();
        loop {
            match self.attempt(database, command).await {
                Ok(reply) => return Ok(reply),
                Err(error) => backoff.after(error).await?,
            }
        }
    }

    /// Runs a command once. If it is throttled the error is `LimitExceeded`, with a message for [`Backoff::wait`].
    pub async fn attempt(&self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        if database.contains('\0') {
            return Err(Error::new(ErrorKind::Invalid, "a database's name holds a zero byte"));
        }
        let _turn = self.0.links.acquire().await;
        let mut link = self.link().await?;
        // If one connection is dead the others probably are, and each would cost a time-out to find that.
        let reply = link.exchange(database, command).await.inspect_err(|_| self.0.idle.lock().clear())?;
        self.0.idle.lock().push(link);
        check(Value::document(reply.as_bytes())).map(|()| reply)
    }

    async fn link(&self) -> Result<Link> {
        if let Some(link) = self.idle_link() {
            return Ok(link);
        }
        let _turn = self.0.logins.acquire().await;
        match self.idle_link() {
            Some(link) => Ok(link),
            None => Link::open(&self.0.endpoint, self.0.tls.as_ref()).await,
        }
    }

    fn idle_link(&self) -> Option<Link> {
        let mut idle = self.0.idle.lock();
        let stale = idle.partition_point(Link::is_stale);
        idle.drain(..stale);
        std::iter::from_fn(|| idle.pop()).find_map(|mut link| (!link.is_closed()).then_some(link))
    }

    pub async fn wire_version(&self) -> Result<i32> {
        let hello = self.run("admin", &rawdoc! { "isMaster": 1 }).await?;
        let version = Value::document(hello.as_bytes()).get("maxWireVersion").and_then(Value::as_f64);
        Ok(version.unwrap_or(0.0) as i32)
    }

    /// The paths of a collection's shard key. It has none if it is unsharded, does not exist, or is not in Cosmos DB.
    pub async fn shard_key(&self, database: &str, collection: &str) -> Result<Vec<String>> {
        let reply =
            match self.run(database, &rawdoc! { "customAction": "GetCollection", "collection": collection }).await {
                Err(error) if matches!(error.kind, ErrorKind::SourceObjectGone | ErrorKind::SourceUnsuitable) => {
                    return Ok(Vec::new());
                }
                other => other?,
            };
        let definition = Value::document(reply.as_bytes()).get("shardKeyDefinition").unwrap_or(Value::NULL);
        let paths = definition.fields().map(|field| Some(str::from_utf8(field.ok()?.0).ok()?.to_owned()));
        paths.collect::<Option<_>>().ok_or_else(|| malformed("shard key"))
    }
}
