use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tailwater_catalog::Catalog;
use tailwater_connectors::{Connection, Connector, Source, SourceRequest, Sources, Tuning};
use tailwater_model::{Error, ErrorKind, Location, Result, StreamId, TableId};
use tailwater_store::{ChunkBuilder, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// A scan's reply, its rows and the SST file made of them.
const SCAN_MEMORY_BYTES: usize = 48 << 20;

type OpenLocation = Box<dyn Fn(&Location) -> Result<Connection> + Send + Sync>;

pub struct IngestOptions {
    pub catalog: watch::Receiver<Arc<Catalog>>,
    /// Decrypts a location's password.
    pub open_location: OpenLocation,
    pub chunk_builder: ChunkBuilder,
    /// The address that this node goes by.
    pub worker: String,
    pub memory_bytes: usize,
}

/// What all the actors on a node share. The semaphores keep their memory bounded, however many tables there are.
pub struct Context {
    pub(crate) options: IngestOptions,
    pub sources: Sources,
    locations: watch::Sender<()>,
    /// Tables that are in a round of their load. The rest wait, so that sources are not flooded either.
    pub(crate) load_slots: Semaphore,
    pub(crate) scan_slots: Semaphore,
    /// Bytes that have been given to a writer and are not applied yet.
    proposed_bytes: Arc<Semaphore>,
    max_proposed_bytes: usize,
    /// Is told how long each entry took from proposal to application.
    pub commit_observer: OnceLock<Box<dyn Fn(Duration) + Send + Sync>>,
}

impl Context {
    pub fn new(options: IngestOptions) -> Arc<Self> {
        let scans = (options.memory_bytes * 5 / 8 / SCAN_MEMORY_BYTES).clamp(1, 16);
        let max_proposed_bytes = (options.memory_bytes / 16).clamp(4 << 20, 64 << 20);
        Arc::new(Self {
            sources: Sources::new(options.memory_bytes * 5 / 16),
            locations: watch::Sender::new(()),
            load_slots: Semaphore::new(scans),
            scan_slots: Semaphore::new(scans),
            proposed_bytes: Arc::new(Semaphore::new(max_proposed_bytes)),
            max_proposed_bytes,
            commit_observer: OnceLock::new(),
            options,
        })
    }

    pub fn memory_bytes(&self) -> usize {
        self.options.memory_bytes
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.options.catalog.borrow().clone()
    }

    pub(crate) fn table_name(&self, table: TableId) -> String {
        self.catalog().table_by_id(table).map_or_else(|| table.to_string(), |table| table.name.to_string())
    }

    pub(crate) async fn room_for(&self, command: &Command) -> OwnedSemaphorePermit {
        let bytes = command.size_bytes().min(self.max_proposed_bytes) as u32;
        self.proposed_bytes.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }

    pub async fn connector(&self, location: &Location) -> Result<Arc<dyn Connector>> {
        self.sources.connector(location.id, &(self.options.open_location)(location)?).await
    }

    /// Resolves when the stream's location is no longer what it is at the call.
    pub(crate) fn location_changes(&self, stream: Option<StreamId>) -> impl Future<Output = ()> + use<> {
        let mut locations = self.locations.subscribe();
        let catalog = self.catalog();
        let known = stream.and_then(|stream| catalog.location_by_id(catalog.stream_by_id(stream)?.location)).cloned();
        let current = self.options.catalog.clone();
        async move {
            while locations.changed().await.is_ok() {
                // One that was not known may have come in time for the caller, who then starts again for nothing.
                if known.as_ref().is_none_or(|known| current.borrow().location_by_id(known.id) != Some(known)) {
                    return;
                }
            }
        }
    }

    /// To be called when the catalog's locations have changed. Each table watching the catalog would cost too much.
    pub fn note_locations_changed(&self) {
        let catalog = self.catalog();
        self.sources.retain(|location| catalog.location_by_id(location).is_some());
        self.locations.send_replace(());
    }

    pub(crate) async fn source(&self, table: TableId, stream: Option<StreamId>) -> Result<Arc<dyn Source>> {
        let catalog = self.catalog();
        let found = || {
            let stream = catalog.stream_by_id(stream?)?;
            Some((catalog.table_by_id(table)?, stream, catalog.location_by_id(stream.location)?))
        };
        let (table, stream, location) = found()
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, "this node's catalog does not have the stream yet"))?;
        let (origin, columns, key) = (stream.origin.clone(), table.columns.clone(), table.key.clone());
        self.connector(location).await?.source(SourceRequest { origin, columns, key, tuning: Tuning::default() })
    }
}
