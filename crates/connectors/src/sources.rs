use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tailwater_model::{Error, ErrorKind, LocationId, Options, Origin, Result, Secret, SourceKind, Table, TableKind};
use tokio::sync::{OnceCell, Semaphore};

use crate::{Connector, cosmos, kafka, mongo, postgres};

/// How to reach a location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    pub source: SourceKind,
    /// For Kafka, the brokers.
    pub url: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub options: Options,
}

impl Connection {
    /// Checks what can be checked without connecting.
    pub fn validate(&self) -> Result<()> {
        match self.source {
            SourceKind::MongoDb => mongo::validate(self),
            SourceKind::CosmosDb => cosmos::validate(self),
            SourceKind::Postgres => postgres::validate(self),
            SourceKind::Kafka => kafka::validate(self),
        }
    }
}

/// Whether a CDC table can take a stream's rows.
pub fn check_table(source: SourceKind, origin: &Origin, table: &Table) -> Result<()> {
    match source {
        SourceKind::Postgres => postgres::check_table(origin, table),
        SourceKind::Kafka => {
            Err(Error::new(ErrorKind::Unsupported, "a CDC table over a Kafka stream is not supported")
                .with_hint("Run INSERT INTO a plain table SELECT … FROM READ_STREAM(STREAM …)"))
        }
        _ if table.kind == TableKind::Documents => Ok(()),
        _ => Err(Error::new(ErrorKind::Invalid, "a CDC table over a collection has the columns _id and doc")
            .with_hint("Write (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED), and read fields as doc.name")),
    }
}

type Slot = Arc<OnceCell<Arc<dyn Connector>>>;

/// This node's connectors: one a location.
pub struct Sources {
    connectors: Mutex<HashMap<LocationId, (Connection, Slot)>>,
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
        Self { connectors: Mutex::default(), limits: Arc::new(limits) }
    }

    /// The location's connector, made anew if the location has been altered.
    pub async fn connector(&self, location: LocationId, connection: &Connection) -> Result<Arc<dyn Connector>> {
        let slot = {
            let mut connectors = self.connectors.lock();
            if connectors.get(&location).is_none_or(|(known, _)| known != connection) {
                connectors.insert(location, (connection.clone(), Slot::default()));
            }
            connectors[&location].1.clone()
        };
        slot.get_or_try_init(|| self.connect(connection)).await.cloned()
    }

    /// A connector that nothing else shares.
    pub async fn connect(&self, connection: &Connection) -> Result<Arc<dyn Connector>> {
        match connection.source {
            SourceKind::MongoDb => mongo::connect(connection, self.limits.clone()).await,
            SourceKind::CosmosDb => cosmos::connect(connection, self.limits.clone()).await,
            SourceKind::Postgres => postgres::connect(connection, self.limits.clone()).await,
            SourceKind::Kafka => kafka::connect(connection).await,
        }
    }

    /// Closes the connectors of locations that have been dropped.
    pub fn retain(&self, exists: impl Fn(LocationId) -> bool) {
        self.connectors.lock().retain(|location, _| exists(*location));
    }
}
