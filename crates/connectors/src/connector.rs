use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::{
    Column, Error, ErrorKind, MirrorSpec, Origin, Result, SourcePosition, StreamRequest, UnixMillis,
};

use crate::{Feed, Source};

/// The pages of one read. It has succeeded only if its last page has an `end`.
pub type Events = BoxStream<'static, Result<EventPage>>;

/// One location, and this node's connections to it.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Checks the options and the prerequisites for a stream, and finds where it starts.
    async fn create_stream(&self, request: &StreamRequest) -> Result<NewStream>;

    /// Makes what a new stream needs on the source, which [`Self::drop_stream`] removes, and says where it starts.
    async fn establish(&self, stream: &NewStream) -> Result<SourcePosition> {
        Ok(stream.position.clone())
    }

    /// Removes what the stream has on the source. A repeat does nothing.
    async fn drop_stream(&self, _origin: &Origin) -> Result<()> {
        Ok(())
    }

    /// What a CDC table or an application loads and follows.
    fn source(&self, _request: SourceRequest) -> Result<Arc<dyn Source>> {
        Err(unsupported("CDC tables"))
    }

    /// One feed of several objects, whose commits fall between the transactions of all. Each key begins with the
    /// index of its object, in four big-endian bytes.
    async fn feed_together(&self, _members: Vec<(Origin, SourcePosition)>) -> Result<Box<dyn Feed>> {
        Err(unsupported("CONSISTENT mirrors"))
    }

    async fn read(&self, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events>;

    /// Says that a consuming read that ended at `position` has been committed.
    async fn acknowledge(&self, _origin: &Origin, _position: &SourcePosition) -> Result<()> {
        Ok(())
    }

    /// `position`, but with one partition's next offset changed.
    async fn reposition(
        &self,
        _origin: &Origin,
        _position: &SourcePosition,
        _partition: i32,
        _offset: i64,
    ) -> Result<SourcePosition> {
        Err(unsupported("SET PARTITION … OFFSET").with_hint("Only a Kafka stream can be repositioned"))
    }

    /// Must answer soon, also while the source is out of reach.
    async fn details(&self, _origin: &Origin, position: &SourcePosition) -> StreamDetails {
        let position = position.token.clone().unwrap_or_else(|| position.whole_through.0.to_string());
        StreamDetails { position, retained_bytes: None }
    }

    /// When the oldest change that the source still has was made, if the role may see that.
    async fn history_start(&self) -> Result<Option<UnixMillis>> {
        Ok(None)
    }

    /// For `ALTER LOCATION`: fails unless this is the deployment that the streams were made on. There is at least
    /// one. `old` reaches that deployment the old way, which may no longer work.
    async fn check_same_deployment(&self, old: Option<&dyn Connector>, origins: &[Origin]) -> Result<()>;

    /// What tells this deployment from any other, if the role may see such a thing.
    async fn deployment_id(&self) -> Result<Option<Bytes>> {
        Ok(None)
    }

    /// Checks a mirror's options and lists the collections that it selects.
    async fn list(&self, _mirror: &MirrorSpec) -> Result<Vec<Listed>> {
        Err(unsupported("mirrors"))
    }

    /// Where a stream for each of these collections starts, after mending it if need be, or why it cannot.
    async fn start_streams(
        &self,
        _mirror: &MirrorSpec,
        _collections: &[Listed],
    ) -> Result<Vec<Result<SourcePosition>>> {
        Err(unsupported("mirrors"))
    }
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("for this kind of source, {what} is not supported"))
}

/// What `CREATE STREAM` records.
pub struct NewStream {
    pub origin: Origin,
    pub position: SourcePosition,
}

#[derive(Clone, Debug)]
pub struct SourceRequest {
    pub origin: Origin,
    /// The columns and the key of the table that takes the rows.
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    pub tuning: Tuning,
}

impl SourceRequest {
    /// For all of the stream's own columns.
    pub fn whole(origin: Origin, tuning: Tuning) -> Self {
        Self { columns: origin.columns.clone(), key: origin.key.clone(), origin, tuning }
    }
}

/// How an application reads a collection.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    /// Makes each value of the feed, a delete's too, the change event: `operationType`, `documentKey`, and if the
    /// source gives them `fullDocument` and `wallTime`.
    pub whole_events: bool,
    /// The most documents in a page of a scan.
    pub fetch_size: Option<usize>,
    /// A query, in BSON, that scanned and inserted documents must match.
    pub filter: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub identity: Option<Bytes>,
    pub fitness: Fitness,
}

#[derive(Clone, Debug)]
pub enum Fitness {
    Sound,
    /// The mirror may make it sound, and its table must then be loaded.
    Mendable,
    /// It could have a stream once this is mended.
    Unfit(Error),
    /// It can never have one, for this reason.
    Skipped(String),
}
