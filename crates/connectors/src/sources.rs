use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tailwater_model::{LocationId, Result, Secret, SourceKind, SourcePosition, Stream};
use tokio::sync::{OnceCell, Semaphore};

use crate::Source;
use crate::mongo::{self, Collection, Deployment};

/// How to reach a location.
#[derive(Clone, Debug)]
pub struct Connection {
    pub source: SourceKind,
    pub url: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
}

impl Connection {
    /// Checks what can be checked without connecting.
    pub fn validate(&self) -> Result<()> {
        match self.source {
            SourceKind::MongoDb => mongo::parse_url(self).map(drop),
        }
    }
}

/// What `CREATE STREAM` records.
pub struct NewStream {
    pub identity: Option<Bytes>,
    pub position: SourcePosition,
}

/// This node's connections to sources: one pool a location.
pub struct Sources {
    deployments: Mutex<HashMap<LocationId, Arc<OnceCell<Arc<Deployment>>>>>,
    limits: Arc<FeedLimits>,
}

/// What keeps the feeds' memory bounded, however many of them are behind.
pub(crate) struct FeedLimits {
    pub large_pages: Arc<Semaphore>,
    /// Turns at catching up through several cursors. Without one, a feed goes on with a single cursor.
    pub catch_ups: Semaphore,
}

impl Sources {
    pub fn new(feed_memory_bytes: usize) -> Self {
        let pages = (feed_memory_bytes / mongo::LARGE_PAGE_MEMORY_BYTES).max(2);
        let limits = FeedLimits { large_pages: Arc::new(Semaphore::new(pages)), catch_ups: Semaphore::new(pages / 2) };
        Self { deployments: Mutex::default(), limits: Arc::new(limits) }
    }

    /// Checks the prerequisites for a stream, and finds where it would start.
    pub async fn inspect(&self, location: LocationId, connection: &Connection, object: &str) -> Result<NewStream> {
        self.collection(location, connection, object, None).await?.inspect().await
    }

    pub async fn open(&self, connection: &Connection, stream: &Stream) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self.collection(stream.location, connection, &stream.object, stream.identity.clone()).await?))
    }

    /// Closes the pools of locations that have been dropped.
    pub fn retain(&self, exists: impl Fn(LocationId) -> bool) {
        self.deployments.lock().retain(|location, _| exists(*location));
    }

    async fn collection(
        &self,
        location: LocationId,
        connection: &Connection,
        object: &str,
        identity: Option<Bytes>,
    ) -> Result<Collection> {
        let slot = self.deployments.lock().entry(location).or_default().clone();
        let deployment = slot.get_or_try_init(|| Deployment::connect(connection)).await?;
        Collection::new(deployment.clone(), object, identity, self.limits.clone())
    }
}
