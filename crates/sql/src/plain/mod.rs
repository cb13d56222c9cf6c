//! Plain tables, views, and reads of streams.

pub(crate) mod assign;
mod definition;
mod encode;
mod parse;
pub(crate) mod reads;
pub(crate) mod write;

use std::collections::HashMap;

use async_trait::async_trait;
use futures::stream::BoxStream;
use tailwater_catalog::Catalog;
use tailwater_catalog::plain::PlainCommand;
use tailwater_model::events::{EventPage, Exception, ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::plain::Cursor;
use tailwater_model::{Column, RequestId, Result, RowBatch, ShardId, Stream, StreamId, TableId, TableName};

pub(crate) use self::parse::{KEYED, parse};

/// The pages of one read. It is whole only if its last page has an `end`.
pub type Pages = BoxStream<'static, Result<EventPage>>;

/// Whatever takes a request id applies once under it.
#[async_trait]
pub trait PlainBackend: Send + Sync {
    /// The shard of all plain tables and of consumed positions. The first call starts it.
    async fn shard(&self) -> Result<ShardId>;

    async fn define(&self, command: PlainCommand, request: RequestId) -> Result<()>;

    async fn truncate(&self, table: TableId, request: RequestId) -> Result<()>;

    async fn reposition(&self, stream: &Stream, partition: i32, offset: i64, request: RequestId) -> Result<()>;

    /// Starts a statement that consumes from these streams, once it is its turn. Unless this node leads the shard, it
    /// fails with an error that `is_transient`.
    async fn begin(&self, target: Target, streams: Vec<Stream>, request: RequestId) -> Result<Begun>;

    /// Without `from`, it reads from where the stream stands.
    async fn read(&self, stream: Stream, from: Option<ReadPosition>, request: ReadRequest) -> Result<Pages>;

    /// Of the streams whose position can be learned now.
    async fn details(&self, catalog: &Catalog) -> HashMap<StreamId, StreamDetails>;

    /// What it has skipped or passed over, for `information_schema.exceptions`.
    async fn exceptions(&self) -> Result<Vec<Exception>>;
}

#[derive(Clone, Debug)]
pub enum Target {
    /// Takes rows with empty keys.
    Insert(TableId),
    /// Takes deletions of stored keys.
    Delete(TableId),
    Create {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<Column>,
    },
    Nothing,
}

pub enum Begun {
    /// There is nothing to do: the request has applied and wrote this many rows, or the table to create exists.
    Over(Option<u64>),
    /// With a cursor for each stream, in order.
    Open(Vec<Cursor>, Box<dyn Transaction>),
}

/// Dropping it leaves everything as it was.
#[async_trait]
pub trait Transaction: Send {
    /// Stores about one entry of rows, unseen.
    async fn stage(&mut self, rows: RowBatch) -> Result<()>;

    /// Commits the staged rows, these last ones and each stream's read, in order. Returns how many rows there are.
    async fn commit(self: Box<Self>, rows: RowBatch, reads: Vec<Consumed>) -> Result<u64>;
}

/// A read that has come to its end.
pub struct Consumed {
    pub end: ReadPosition,
    pub skipped: Vec<Exception>,
}
