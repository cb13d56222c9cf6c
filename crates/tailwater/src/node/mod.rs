//! One node of a cluster: its storage, its Raft groups, and its dealings with the other nodes.

mod admin;
mod applications;
mod backend;
mod calls;
mod catalog_access;
mod catalog_machine;
mod coordinator;
mod data_dir;
mod ddl;
mod formation;
mod hosting;
mod intents;
mod member;
mod metrics;
mod mirrors;
mod overview;
mod plain;
mod routing;
mod secrets;
mod streams;
mod survey;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tailwater_model::{ClusterStatus, Error, ErrorKind, Result, Role, Secret};
use tailwater_proto::to_status;
use tailwater_sql::{Engine, EngineOptions};
use tonic::service::{InterceptorLayer, Routes, RoutesBuilder};
use tonic::transport::ClientTlsConfig;

use self::backend::SqlBackend;
use self::member::Member;
use self::metrics::Metrics;
pub use self::overview::Topic;

pub struct NodeOptions {
    pub data_dir: PathBuf,
    /// The only place that statements can write files to.
    pub files_dir: PathBuf,
    pub advertise: String,
    pub role: Role,
    pub peers: Vec<String>,
    pub replicas: usize,
    pub shards: u32,
    /// How long a node is down before its replicas are rebuilt elsewhere.
    pub replace_after: Duration,
    pub memory_bytes: usize,
    /// The most tables that get metrics of their own.
    pub metrics_tables: usize,
    pub token: Option<Secret>,
    pub secret_key: Option<Secret>,
    pub peer_tls: Option<ClientTlsConfig>,
}

/// How `--memory` is shared out. The rest is left for buffers that are not counted, and for the allocator.
struct MemoryBudget {
    raft_log: usize,
    write_buffers: usize,
    block_cache: usize,
    ingest: usize,
    queries: usize,
}

impl MemoryBudget {
    fn of(bytes: usize) -> Self {
        let part = bytes / 32;
        Self { raft_log: part, write_buffers: 2 * part, block_cache: 4 * part, ingest: 8 * part, queries: 12 * part }
    }
}

pub struct Node {
    member: Arc<Member>,
    engine: Arc<Engine>,
    metrics: Arc<Metrics>,
}

impl Node {
    /// Opens the data directory. The node then forms or joins its cluster in the background.
    pub async fn open(options: NodeOptions) -> Result<Arc<Self>> {
        let memory = MemoryBudget::of(options.memory_bytes);
        let metrics = Metrics::new(&options);
        let (member, shards) = Member::open(options, &memory)?;
        metrics.observe_commits(&member.ingest);
        let engine_options = EngineOptions { memory_bytes: memory.queries, spill_dir: member.data_dir.spill() };
        let engine = Engine::new(Arc::new(SqlBackend(member.clone())), engine_options)?;
        tokio::spawn({
            let member = member.clone();
            async move { member.consensus.fail(member.run(shards).await) }
        });
        Ok(Arc::new(Self { member, engine, metrics }))
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// The node-to-node services, closed to all but this cluster's nodes.
    pub fn peer_routes(&self) -> Routes {
        let mut routes = RoutesBuilder::default();
        routes.add_service(self.member.consensus.service());
        self.engine.add_peer_services(&mut routes);
        let peers = self.member.peers.clone();
        let check = move |request: tonic::Request<()>| {
            peers.check_caller(request.metadata()).map(|()| request).map_err(to_status)
        };
        let guarded = routes.routes().into_axum_router().route_layer(InterceptorLayer::new(check));
        Routes::from(guarded).add_service(self.member.cluster_service())
    }

    pub fn is_ready(&self) -> bool {
        self.member.is_ready()
    }

    /// Resolves when the node cannot go on.
    pub async fn failed(&self) -> Error {
        let error = self.member.consensus.failed().await;
        match error.kind {
            ErrorKind::Storage => error.with_hint(format!(
                "Make room on the disk that holds {}, or mend it, and start the node again. Nothing committed is lost",
                self.member.data_dir.root().display()
            )),
            _ => error,
        }
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.member.cluster_status().await
    }

    /// Moves leadership, and unless it may keep them its replicas too, off a node. Returns when that is done.
    pub async fn drain(&self, node: &str, keep_replicas: bool) -> Result<()> {
        self.member.drain(node, keep_replicas).await
    }

    pub async fn undrain(&self, node: &str) -> Result<()> {
        self.member.undrain(node).await
    }

    pub async fn remove(&self, node: &str) -> Result<()> {
        self.member.remove(node).await
    }

    /// Hands leadership over, and stops.
    pub async fn shutdown(&self) {
        self.member.shut_down().await;
    }
}
