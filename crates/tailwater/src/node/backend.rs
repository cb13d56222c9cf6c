//! The node as the SQL engine sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use tailwater_catalog::Catalog;
use tailwater_consensus::{GroupId, Lane};
use tailwater_ingest::Replica;
use tailwater_model::{
    ClusterStatus, Ddl, Error, ErrorKind, IngestState, KeyRange, MirrorId, NodeId, Peer, RequestId, Result, ShardId,
    TableId, TableStatus, Verification,
};
use tailwater_proto::PeerChannel;
use tailwater_sql::application::ApplicationBackend;
use tailwater_sql::plain::PlainBackend;
use tailwater_sql::{Backend, RowVisitor, ShardSnapshot};
use tailwater_store::ShardView;

use super::calls::Call;
use super::member::Member;
use super::routing::PATIENCE;

/// Enough for one election. After that a shard's tables are shown as out of reach, and the others as they are.
const STATUS_PATIENCE: Duration = Duration::from_secs(4);
/// Rows that are still in memory are not measured, so no table is taken to be smaller than this.
const MIN_TABLE_BYTES: u64 = 64 << 10;

pub struct SqlBackend(pub Arc<Member>);

impl SqlBackend {
    fn shard_of(&self, table: TableId) -> Result<ShardId> {
        let shard = self.0.catalog.current().table_by_id(table).map(|table| table.shard());
        shard.ok_or_else(|| Error::new(ErrorKind::NotFound, "the table was dropped"))
    }
}

#[async_trait]
impl Backend for SqlBackend {
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        self.0.catalog_for_statement().await
    }

    async fn define(&self, ddl: Ddl, request: RequestId) -> Result<()> {
        self.0.define(ddl, request).await
    }

    async fn sync(&self, table: TableId) -> Result<()> {
        let shard = self.shard_of(table)?;
        self.0.call_leader(GroupId::Shard(shard), Call::Sync { shard, tables: vec![table] }, PATIENCE).await
    }

    async fn sync_mirror(&self, mirror: MirrorId) -> Result<()> {
        self.0.sync_mirror(mirror).await
    }

    fn plain(&self) -> Result<Arc<dyn PlainBackend>> {
        Ok(Arc::new(super::plain::Backend(self.0.clone())))
    }

    fn applications(&self) -> Result<Arc<dyn ApplicationBackend>> {
        Ok(Arc::new(super::applications::Backend(self.0.clone())))
    }

    async fn verify(&self, table: TableId) -> Result<Verification> {
        let shard = self.shard_of(table)?;
        self.0.call_leader(GroupId::Shard(shard), Call::Verify { shard, table }, PATIENCE).await
    }

    async fn table_statuses(&self, catalog: &Catalog) -> Result<Vec<TableStatus>> {
        Ok(self.0.table_statuses(catalog).await)
    }

    async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.0.cluster_status().await
    }

    fn node_id(&self) -> NodeId {
        self.0.id()
    }

    async fn leader(&self, shard: ShardId) -> Result<Peer> {
        self.0.peers.peer(self.0.leader(GroupId::Shard(shard), PATIENCE).await?)
    }

    fn forget_leader(&self, shard: ShardId) {
        self.0.forget_leader(GroupId::Shard(shard));
    }

    async fn pin(&self, shard: ShardId) -> Result<Arc<dyn ShardSnapshot>> {
        let replica = self.0.replica(shard)?;
        replica.group.read_barrier().await?;
        Ok(Arc::new(Pinned { view: replica.shard.view().await?, replica }))
    }

    fn channel(&self, peer: &Peer) -> Result<PeerChannel> {
        self.0.peers.channel(peer, Lane::Query)
    }
}

impl Member {
    /// One status for each CDC table.
    pub async fn table_statuses(&self, catalog: &Catalog) -> Vec<TableStatus> {
        let shards: Vec<_> = catalog.shards().filter(|(_, placement)| placement.tables > 0).map(|(id, _)| id).collect();
        let ask = |shard| {
            self.call_leader::<Vec<TableStatus>>(GroupId::Shard(shard), Call::TableStatuses(shard), STATUS_PATIENCE)
        };
        let (mut known, mut failures) = (HashMap::new(), HashMap::new());
        for (shard, answer) in shards.iter().zip(join_all(shards.iter().copied().map(ask)).await) {
            match answer {
                Ok(statuses) => known.extend(statuses.into_iter().map(|status| (status.table, status))),
                Err(error) => drop(failures.insert(*shard, error)),
            }
        }
        let statuses = catalog.tables().filter(|table| table.is_cdc()).map(|table| {
            known.remove(&table.id).unwrap_or_else(|| {
                let last_error = failures.get(&table.shard()).cloned();
                let out_of_reach = last_error.is_some() && table.stream.is_some();
                let state = if out_of_reach { IngestState::Retrying } else { IngestState::Detached };
                TableStatus { table: table.id, state, last_error, ..TableStatus::default() }
            })
        });
        statuses.collect()
    }
}

struct Pinned {
    view: ShardView,
    replica: Arc<Replica>,
}

impl ShardSnapshot for Pinned {
    fn status(&self, table: TableId) -> TableStatus {
        self.replica.status(table, &self.view.table(table))
    }

    fn get(&self, table: TableId, key: &[u8], visit: &mut RowVisitor<'_>) -> Result<()> {
        self.view.get(table, key, visit)
    }

    fn scan(&self, table: TableId, range: &KeyRange, visit: &mut RowVisitor<'_>) -> Result<()> {
        self.view.scan(table, range, visit)
    }

    fn split(&self, table: TableId, parts: usize) -> Result<Vec<KeyRange>> {
        self.view.split(table, parts)
    }

    fn approximate_bytes(&self, table: TableId) -> u64 {
        self.view.file_bytes(table).max(MIN_TABLE_BYTES)
    }
}
