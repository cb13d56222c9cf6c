//! What the SQL engine needs from the node that it runs on.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use tailwater_catalog::Catalog;
use tailwater_model::{
    ClusterStatus, Ddl, KeyRange, MirrorId, NodeId, Peer, RequestId, Result, ShardId, TableId, TableStatus,
};
use tailwater_proto::PeerChannel;

use crate::application::ApplicationBackend;
use crate::plain::PlainBackend;

#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// This node's copy of the catalog, refreshed first if the coordinators answer.
    async fn catalog(&self) -> Result<Arc<Catalog>>;

    /// Runs a statement that changes the catalog. A repeat under the same request id applies once.
    async fn define(&self, ddl: Ddl, request: RequestId) -> Result<()>;

    /// Returns once the table holds all that its source has committed by now. Dropping the future ends the wait.
    async fn sync(&self, table: TableId) -> Result<()>;

    /// Looks for new collections, then syncs every table whose collection still exists.
    async fn sync_mirror(&self, mirror: MirrorId) -> Result<()>;

    /// Compares the table with its source by content, while writes go on. Dropping the future ends it.
    async fn verify(&self, table: TableId) -> Result<tailwater_model::Verification>;

    /// One status for each CDC table in `catalog`, in no set order.
    async fn table_statuses(&self, catalog: &Catalog) -> Result<Vec<TableStatus>>;

    async fn cluster_status(&self) -> Result<ClusterStatus>;

    fn plain(&self) -> Result<Arc<dyn PlainBackend>>;

    fn applications(&self) -> Result<Arc<dyn ApplicationBackend>>;

    fn node_id(&self) -> NodeId;

    /// The shard's leader as far as this node knows. It waits some seconds for one, then fails as `Unavailable`.
    async fn leader(&self, shard: ShardId) -> Result<Peer>;

    /// Says that a call to the answer of [`Backend::leader`] failed, so that the next one looks again.
    fn forget_leader(&self, shard: ShardId);

    /// Passes a linearizable read barrier on a shard that this node leads, and pins what it then holds.
    /// Elsewhere it fails with an error that `is_transient`.
    async fn pin(&self, shard: ShardId) -> Result<Arc<dyn ShardSnapshot>>;

    /// A connection to another node that carries the cluster's credentials and the addressee's id.
    fn channel(&self, peer: &Peer) -> Result<PeerChannel>;
}

/// Takes a row's key and value.
pub type RowVisitor<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

/// One shard at one moment, with keys and rows as they are stored. Reads block.
///
/// A table that the shard has not heard of is empty.
pub trait ShardSnapshot: Send + Sync + 'static {
    fn status(&self, table: TableId) -> TableStatus;

    /// Visits the row if there is one.
    fn get(&self, table: TableId, key: &[u8], visit: &mut RowVisitor<'_>) -> Result<()>;

    /// Visits rows in key order until `visit` breaks. To go on, scan again from the last key with a zero byte appended.
    fn scan(&self, table: TableId, range: &KeyRange, visit: &mut RowVisitor<'_>) -> Result<()>;

    /// Cuts the table into between one and `parts` ranges of similar size that cover every key.
    fn split(&self, table: TableId, parts: usize) -> Result<Vec<KeyRange>>;

    /// About how much the table holds, for planning.
    fn approximate_bytes(&self, table: TableId) -> u64;
}
