//! What a node's tasks share, and their start and end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use tailwater_catalog::{ClusterSpec, Duty, NodeRecord};
use tailwater_consensus::{Consensus, ConsensusOptions, Group, GroupId, Machine, Peers, blocking};
use tailwater_ingest::{Context, IngestOptions, Replica};
use tailwater_model::{Error, NodeId, Peer, Result, ShardId};
use tailwater_store::{Database, DatabaseOptions, Shard};
use tokio_util::sync::CancellationToken;

use super::catalog_machine::CatalogMachine;
use super::data_dir::DataDir;
use super::secrets::Secrets;
use super::{MemoryBudget, NodeOptions, applications, mirrors, plain};

const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Member {
    /// This node as its flags describe it.
    pub record: NodeRecord,
    /// Used only if this node creates the cluster.
    pub spec: ClusterSpec,
    pub seeds: Vec<String>,
    pub replace_after: Duration,
    pub started: Instant,
    pub data_dir: DataDir,
    pub secrets: Arc<Secrets>,
    pub peers: Arc<Peers>,
    pub consensus: Arc<Consensus>,
    pub database: Arc<Database>,
    pub ingest: Arc<Context>,
    pub catalog: Arc<CatalogMachine>,
    pub replicas: RwLock<BTreeMap<ShardId, Arc<Replica>>>,
    /// The leaders that other nodes last named.
    pub leaders: Mutex<HashMap<GroupId, NodeId>>,
    pub files_dir: PathBuf,
    pub mirrors: mirrors::State,
    pub plain: plain::State,
    pub applications: applications::State,
    pub joined: CancellationToken,
    pub stopping: CancellationToken,
}

impl Member {
    pub(super) fn open(options: NodeOptions, memory: &MemoryBudget) -> Result<(Arc<Self>, Vec<Arc<Shard>>)> {
        let data_dir = DataDir::open(&options.data_dir)?;
        let peer = Peer { id: data_dir.node_id(), address: options.advertise };
        let peers = Peers::new(peer.clone(), options.token.as_ref(), options.peer_tls);
        let log = ConsensusOptions {
            log_dir: data_dir.log(),
            scratch_dir: data_dir.scratch(),
            memory_bytes: memory.raft_log,
        };
        let (database, shards) = Database::open(DatabaseOptions {
            data_dir: data_dir.shards(),
            scratch_dir: data_dir.scratch(),
            cache_bytes: memory.block_cache,
            write_buffer_bytes: memory.write_buffers,
        })?;
        let catalog = CatalogMachine::open(data_dir.catalog(), data_dir.scratch())?;
        let secrets = Arc::new(Secrets::new(options.secret_key.as_ref()));
        let ingest = Context::new(IngestOptions {
            catalog: catalog.watch(),
            open_location: Box::new({
                let secrets = secrets.clone();
                move |location| secrets.connection(location)
            }),
            chunk_builder: database.chunk_builder(),
            worker: peer.address.clone(),
            memory_bytes: memory.ingest,
        });
        let member = Self {
            record: NodeRecord {
                peer,
                role: options.role,
                version: env!("CARGO_PKG_VERSION").to_owned(),
                duty: Duty::Full,
            },
            spec: ClusterSpec { shards: options.shards, replicas: options.replicas },
            seeds: options.peers,
            replace_after: options.replace_after,
            started: Instant::now(),
            consensus: Consensus::open(log, peers.clone())?,
            data_dir,
            secrets,
            peers,
            database,
            ingest,
            catalog,
            replicas: RwLock::default(),
            leaders: Mutex::default(),
            files_dir: options.files_dir,
            mirrors: Default::default(),
            plain: Default::default(),
            applications: Default::default(),
            joined: CancellationToken::new(),
            stopping: CancellationToken::new(),
        };
        Ok((Arc::new(member), shards))
    }

    pub fn id(&self) -> NodeId {
        self.record.peer.id
    }

    pub fn is_ready(&self) -> bool {
        self.joined.is_cancelled() && !self.stopping.is_cancelled()
    }

    /// Runs the node's tasks until one meets an error that it cannot go on after.
    pub async fn run(self: &Arc<Self>, shards: Vec<Arc<Shard>>) -> Error {
        let tasks = async {
            let founding = self.find_cluster().await?;
            let catalog = self.consensus.start_group(GroupId::Catalog, self.catalog.clone()).await?;
            futures::future::try_join_all(shards.into_iter().map(|shard| self.start_replica(shard))).await?;
            tokio::select! {
                error = self.stay_registered(&catalog, &founding) => Err(error),
                error = self.host_shards() => Err(error),
                never = self.follow_catalog() => Ok(never),
                never = self.coordinate(&catalog, &founding) => Ok(never),
                never = self.tidy_catalog(&catalog) => Ok(never),
                never = self.watch_mirrors(&catalog) => Ok(never),
                never = self.tidy_streams(&catalog) => Ok(never),
                never = self.tidy_plain_tables() => Ok(never),
                never = self.run_applications() => Ok(never),
            }
        };
        let Err(error): Result<std::convert::Infallible> = tasks.await;
        if self.stopping.is_cancelled() { std::future::pending().await } else { error }
    }

    pub async fn shut_down(&self) {
        self.stopping.cancel();
        let groups = self.consensus.groups();
        let _ =
            tokio::time::timeout(HAND_OVER_TIMEOUT, join_all(groups.iter().map(|group| self.step_down(group)))).await;
        let replicas: Vec<_> = self.replicas.read().values().cloned().collect();
        replicas.iter().for_each(|replica| replica.stop_ingesting());
        join_all(groups.iter().map(|group| self.consensus.stop_group(group.id()))).await;
        // Only so that the next start has nothing to replay.
        let catalog = self.catalog.clone();
        let flushed = blocking(move || {
            catalog.flush().and_then(|()| replicas.iter().try_for_each(|replica| replica.shard.flush()))
        });
        if let Err(error) = flushed.await {
            tracing::warn!(%error, "cannot flush; the next start replays the log");
        }
    }

    async fn step_down(&self, group: &Group) {
        let catalog = self.catalog.current();
        let in_service = catalog.nodes().filter(|node| node.duty == Duty::Full).map(|node| node.peer.id);
        let in_service: BTreeSet<_> = in_service.collect();
        // Under load a follower can be too far behind for a moment. With ingestion stopped it soon catches up.
        for _ in 0..10 {
            if !group.is_leader() || group.voters().len() == 1 {
                return;
            }
            if !group.hand_over(&in_service).await && !group.hand_over(&group.voters()).await {
                if let GroupId::Shard(shard) = group.id() {
                    self.replica(shard).iter().for_each(|replica| replica.stop_ingesting());
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
