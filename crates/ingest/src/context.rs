use std::sync::Arc;

use tailwater_catalog::Catalog;
use tailwater_connectors::{Connection, Source, Sources};
use tailwater_model::{Error, ErrorKind, Location, Result, StreamId};
use tailwater_store::ChunkBuilder;
use tokio::sync::{Semaphore, watch};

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
    /// Tables that are in a round of their load. The rest wait, so that sources are not flooded either.
    pub(crate) load_slots: Semaphore,
    pub(crate) scan_slots: Semaphore,
    /// Bytes that have been given to a writer and are not applied yet.
    pub(crate) proposed_bytes: Arc<Semaphore>,
    pub(crate) max_proposed_bytes: usize,
}

impl Context {
    pub fn new(options: IngestOptions) -> Arc<Self> {
        let scans = (options.memory_bytes * 5 / 8 / SCAN_MEMORY_BYTES).clamp(1, 16);
        let max_proposed_bytes = (options.memory_bytes / 16).clamp(4 << 20, 64 << 20);
        Arc::new(Self {
            sources: Sources::new(options.memory_bytes * 5 / 16),
            load_slots: Semaphore::new(scans),
            scan_slots: Semaphore::new(scans),
            proposed_bytes: Arc::new(Semaphore::new(max_proposed_bytes)),
            max_proposed_bytes,
            options,
        })
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.options.catalog.borrow().clone()
    }

    pub(crate) async fn source(&self, stream: Option<StreamId>) -> Result<Arc<dyn Source>> {
        let catalog = self.catalog();
        let stream = stream.and_then(|stream| catalog.stream_by_id(stream));
        let (stream, location) = stream
            .and_then(|stream| Some((stream, catalog.location_by_id(stream.location)?)))
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, "this node's catalog does not have the stream yet"))?;
        self.sources.open(&(self.options.open_location)(location)?, stream).await
    }
}
