//! Snapshots and queries on other nodes.
//!
//! A query over several leaders takes a lease on one snapshot of each shard, and every scan in its plan names that
//! lease. A scan runs wherever its task is put: on the lease's node it reads the snapshot, and anywhere else it asks that
//! node for the rows. So where tasks go decides only the speed, never the answer.

mod client;
mod distributed;
mod guard;
mod service;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, KeyRange, Peer, RequestId, Result, ShardId, TableId, TableStatus};
use tailwater_proto::PeerChannel;
use tokio::runtime::Handle;

pub(crate) use self::client::{forward, forward_write};
pub(crate) use self::distributed::{TASKS_PER_SCAN, distribute};
pub(crate) use self::service::add_services;
use self::wire::{Granted, TableSummary};
use crate::executor::run_on;
use crate::query::{Rows, pump};
use crate::scan::{self, Reading};
use crate::{Backend, ShardSnapshot};

/// A leader that is cut off from its quorum never passes the read barrier.
const PIN_TIMEOUT: Duration = Duration::from_secs(2);

/// This node, as queries see it.
pub(crate) struct Node {
    pub backend: Arc<dyn Backend>,
    /// The runtime that the backend lives on. What it starts there must not wait behind queries.
    host: Handle,
    leases: Mutex<HashMap<RequestId, Arc<dyn ShardSnapshot>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// The node that keeps the snapshot.
    pub holder: Peer,
    id: RequestId,
}

#[derive(Clone)]
pub(crate) enum Source {
    Snapshot(Arc<dyn ShardSnapshot>),
    Leased(Lease),
}

pub(crate) struct PinnedTable {
    pub source: Source,
    pub status: TableStatus,
    pub bytes: u64,
    /// How a leased table was cut when it was pinned.
    leased_ranges: Vec<KeyRange>,
}

/// Keeps a lease for as long as it lives, and ends with the cause if the lease is lost.
pub(crate) type Keeper = BoxFuture<'static, Error>;

impl Source {
    pub fn lease(&self) -> Option<&Lease> {
        match self {
            Self::Snapshot(_) => None,
            Self::Leased(lease) => Some(lease),
        }
    }
}

impl PinnedTable {
    /// The table's key ranges, and over how many streams to read them.
    pub fn ranges(&self, table: TableId, threads: usize) -> Result<(Vec<KeyRange>, usize)> {
        match &self.source {
            Source::Snapshot(snapshot) => snapshot.split(table, threads).map(|ranges| {
                let streams = ranges.len().max(1);
                (ranges, streams)
            }),
            // Even for a small table, since only a plan with several streams is cut into stages.
            Source::Leased(_) => Ok((self.leased_ranges.clone(), threads)),
        }
    }
}

impl Node {
    pub fn new(backend: Arc<dyn Backend>) -> Result<Self> {
        let host = Handle::try_current().map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))?;
        Ok(Self { backend, host, leases: Mutex::default() })
    }

    /// Calls the backend from a query thread.
    pub async fn on_host<T: Send + 'static, Call: Future<Output = Result<T>> + Send + 'static>(
        &self,
        call: impl FnOnce(Arc<dyn Backend>) -> Call,
    ) -> Result<T> {
        run_on(&self.host, call(Arc::clone(&self.backend))).await
    }

    /// Opens a stream of the backend's when it is first polled, and keeps it one item ahead on the backend's runtime.
    pub fn stream_on_host<T, Open>(&self, open: impl FnOnce(Arc<dyn Backend>) -> Open) -> BoxStream<'static, Result<T>>
    where
        T: Send + 'static,
        Open: Future<Output = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
    {
        let (host, items) = (self.host.clone(), stream::once(open(Arc::clone(&self.backend))).try_flatten().boxed());
        stream::once(async move { pump(&host, items) }).flatten().fuse().boxed()
    }

    fn channel(&self, peer: &Peer) -> Result<PeerChannel> {
        let _on_host = self.host.enter();
        self.backend.channel(peer)
    }

    async fn snapshot(&self, shard: ShardId) -> Result<Arc<dyn ShardSnapshot>> {
        let late = |_| Error::new(ErrorKind::Unavailable, format!("shard {shard} cannot confirm its leader"));
        tokio::time::timeout(PIN_TIMEOUT, self.backend.pin(shard)).await.map_err(late)?
    }

    /// Pins a shard that this node leads, for a query that stays here.
    pub async fn pin(&self, shard: ShardId, tables: &[TableId]) -> Result<Vec<(TableId, PinnedTable)>> {
        let snapshot = self.snapshot(shard).await?;
        let pinned = |table| PinnedTable {
            source: Source::Snapshot(Arc::clone(&snapshot)),
            status: snapshot.status(table),
            bytes: snapshot.approximate_bytes(table),
            leased_ranges: Vec::new(),
        };
        Ok(tables.iter().map(|&table| (table, pinned(table))).collect())
    }

    /// Pins a shard on its leader, for a query whose tasks may run anywhere.
    pub async fn lease(
        self: &Arc<Self>,
        holder: Peer,
        shard: ShardId,
        tables: &[TableId],
        parts: usize,
    ) -> Result<(Vec<(TableId, PinnedTable)>, Keeper)> {
        let request = wire::Pin { shard, tables: tables.to_vec(), parts };
        let (granted, keeper) = if holder.id == self.backend.node_id() {
            let (granted, grant) = self.grant(&request).await?;
            (granted, std::future::pending().inspect(move |_| drop(grant)).boxed())
        } else {
            client::pin(self, &holder, &request).await?
        };
        let source = Source::Leased(Lease { holder, id: granted.lease });
        let pinned = |TableSummary { status, bytes, ranges }| PinnedTable {
            source: source.clone(),
            status,
            bytes,
            leased_ranges: ranges,
        };
        Ok((tables.iter().copied().zip(granted.tables.into_iter().map(pinned)).collect(), keeper))
    }

    async fn grant(self: &Arc<Self>, request: &wire::Pin) -> Result<(Granted, Grant)> {
        let snapshot = self.snapshot(request.shard).await?;
        let summary = |&table| {
            let ranges = snapshot.split(table, request.parts)?;
            Ok(TableSummary { status: snapshot.status(table), bytes: snapshot.approximate_bytes(table), ranges })
        };
        let tables = request.tables.iter().map(summary).collect::<Result<_>>()?;
        let lease = RequestId::random();
        self.leases.lock().insert(lease, snapshot);
        Ok((Granted { lease, tables }, Grant { node: Arc::clone(self), lease }))
    }

    pub fn read(self: &Arc<Self>, source: &Source, reading: Reading) -> Rows {
        match source {
            _ if reading.parts.is_empty() => stream::empty().boxed(),
            Source::Snapshot(snapshot) => scan::read(Arc::clone(snapshot), reading),
            Source::Leased(lease) if lease.holder.id == self.backend.node_id() => self.read_leased(lease.id, reading),
            Source::Leased(lease) => {
                stream::once(client::scan(Arc::clone(self), lease.clone(), reading)).try_flatten().boxed()
            }
        }
    }

    fn read_leased(&self, lease: RequestId, reading: Reading) -> Rows {
        match self.leases.lock().get(&lease).cloned() {
            Some(snapshot) => scan::read(snapshot, reading),
            None => stream::iter([Err(Error::new(ErrorKind::Unavailable, "the query's snapshot has expired"))]).boxed(),
        }
    }
}

/// Ends a lease when it is dropped.
struct Grant {
    node: Arc<Node>,
    lease: RequestId,
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.node.leases.lock().remove(&self.lease);
    }
}
