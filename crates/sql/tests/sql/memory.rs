//! A backend whose catalog and shards are in memory, shared by every node of a test.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tailwater_catalog::streams::StreamCommand;
use tailwater_catalog::{Catalog, ClusterSpec, Command, Duty, NodeRecord, Request};
use tailwater_document::{parse_json, write_key};
use tailwater_model::{
    ClusterStatus, Ddl, Error, ErrorKind, IngestState, KeyRange, Location, LocationId, MirrorId, NodeId, NodeState,
    NodeStatus, Origin, Peer, RequestId, Result, Role, ShardId, ShardStatus, SourcePosition, Table, TableId, TableName,
    TableStatus, UnixMillis, Verification,
};
use tailwater_proto::{PeerChannel, PeerHeaders};
use tailwater_sql::application::ApplicationBackend;
use tailwater_sql::plain::PlainBackend;
use tailwater_sql::{Backend, RowVisitor, ShardSnapshot};
use tonic::transport::Endpoint;

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub struct World {
    pub peers: Vec<Peer>,
    pub catalog: Arc<Catalog>,
    pub definitions: Vec<Ddl>,
    pub statuses: HashMap<TableId, TableStatus>,
    /// By index into `peers`. The first node leads the rest.
    pub leaders: HashMap<ShardId, usize>,
    /// What nodes believe about a shard until they forget it.
    pub stale_leaders: HashMap<ShardId, usize>,
    pub status_calls: usize,
    pub verification: Verification,
    /// Every snapshot that was handed out, and by which node.
    pub pins: Vec<(usize, Weak<Snapshot>)>,
    /// Runs after each pin.
    pub after_pin: Option<fn(&mut World)>,
    /// Scans fail once they have visited this many rows in all.
    pub failing_after_rows: Option<usize>,
    /// Scans of this table panic.
    pub panicking: Option<TableId>,
    pub rows_visited: Arc<AtomicUsize>,
    pub rows: HashMap<TableId, Arc<Rows>>,
}

impl World {
    pub fn found(peers: Vec<Peer>) -> Self {
        let record =
            |peer: &Peer| NodeRecord { peer: peer.clone(), role: Role::All, version: "1".into(), duty: Duty::Full };
        let nodes = peers.iter().map(record).collect();
        let mut world = Self { peers, ..Self::default() };
        world.apply(Command::Found { spec: ClusterSpec { shards: 16, replicas: 3 }, nodes }).unwrap();
        world
    }

    fn apply(&mut self, command: Command) -> Result<()> {
        self.catalog = Arc::new(self.catalog.applied(Request { id: None, command })?.0);
        Ok(())
    }

    pub fn table(&self, name: &str) -> Table {
        self.catalog.table(&TableName::in_default_schema(name)).unwrap().clone()
    }

    pub fn put(&mut self, table: &str, documents: impl IntoIterator<Item = impl AsRef<str>>) {
        let table = self.table(table).id;
        let rows = Arc::make_mut(self.rows.entry(table).or_default());
        for text in documents {
            let (mut key, mut bson) = (Vec::new(), Vec::new());
            write_key(parse_json(text.as_ref(), &mut bson).unwrap().get("_id").unwrap(), &mut key).unwrap();
            rows.insert(key, bson);
        }
    }

    pub fn status(&mut self, table: &str) -> &mut TableStatus {
        let table = self.table(table).id;
        let streaming =
            TableStatus { table, state: IngestState::Streaming, lag: Some(Duration::ZERO), ..Default::default() };
        self.statuses.entry(table).or_insert(streaming)
    }

    pub fn lead(&mut self, table: &str, node: usize) {
        self.leaders.insert(self.table(table).shard(), node);
    }

    pub fn live_snapshots(&self) -> usize {
        self.pins.iter().filter(|(_, snapshot)| snapshot.strong_count() > 0).count()
    }

    fn leader(&self, shard: ShardId) -> usize {
        self.leaders.get(&shard).copied().unwrap_or_default()
    }
}

pub struct MemoryBackend {
    pub world: Arc<Mutex<World>>,
    pub node: usize,
}

#[async_trait]
impl Backend for MemoryBackend {
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(Arc::clone(&self.world.lock().catalog))
    }

    async fn define(&self, ddl: Ddl, _: RequestId) -> Result<()> {
        let mut world = self.world.lock();
        world.definitions.push(ddl.clone());
        let command = match ddl {
            Ddl::CreateLocation { name, if_not_exists, source, url, user, options, .. } => {
                let (id, created) = (LocationId(0), UnixMillis(0));
                let location = Location { id, name, source, url, user, password: None, options, created };
                Command::CreateLocation { location, if_not_exists }
            }
            Ddl::CreateStream { name, if_not_exists, location, request } => Command::Stream(StreamCommand::Create {
                name,
                if_not_exists,
                location: world.catalog.require_location(&location)?.id,
                origin: Origin::of_documents(request.object, None, request.options),
                position: SourcePosition { token: Some("start".into()), ..Default::default() },
            }),
            Ddl::CreateCdcTable { name, if_not_exists, shape, on_history_lost } => {
                Command::CreateTable { name, if_not_exists, shape, on_history_lost, down: BTreeSet::new() }
            }
            // These need a shard's answer, and the tests only look at what was asked.
            _ => return Ok(()),
        };
        world.apply(command)
    }

    /// A table that is not streaming never catches up.
    async fn sync(&self, table: TableId) -> Result<()> {
        if self.world.lock().statuses[&table].state != IngestState::Streaming {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn verify(&self, _: TableId) -> Result<Verification> {
        Ok(self.world.lock().verification.clone())
    }

    async fn table_statuses(&self, _: &Catalog) -> Result<Vec<TableStatus>> {
        let mut world = self.world.lock();
        world.status_calls += 1;
        Ok(world.statuses.values().cloned().collect())
    }

    async fn cluster_status(&self) -> Result<ClusterStatus> {
        let world = self.world.lock();
        let node = |peer: &Peer| NodeStatus {
            peer: peer.clone(),
            role: Role::All,
            state: NodeState::Up,
            version: "1".into(),
            leads_catalog: false,
        };
        let shard = |(shard, _)| {
            let leader = Some(world.peers[world.leader(shard)].clone());
            ShardStatus { shard, leader, replicas: world.peers.clone(), tables: 1, bytes: 9, settled: true }
        };
        Ok(ClusterStatus {
            nodes: world.peers.iter().map(node).collect(),
            shards: world.catalog.shards().map(shard).collect(),
        })
    }

    async fn sync_mirror(&self, _: MirrorId) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "mirrors are not supported in memory"))
    }

    fn plain(&self) -> Result<Arc<dyn PlainBackend>> {
        Err(Error::new(ErrorKind::Unsupported, "plain tables are not supported in memory"))
    }

    fn applications(&self) -> Result<Arc<dyn ApplicationBackend>> {
        Err(Error::new(ErrorKind::Unsupported, "applications are not supported in memory"))
    }

    fn node_id(&self) -> NodeId {
        self.world.lock().peers[self.node].id
    }

    async fn leader(&self, shard: ShardId) -> Result<Peer> {
        let world = self.world.lock();
        Ok(world.peers[world.stale_leaders.get(&shard).copied().unwrap_or(world.leader(shard))].clone())
    }

    fn forget_leader(&self, shard: ShardId) {
        self.world.lock().stale_leaders.remove(&shard);
    }

    async fn pin(&self, shard: ShardId) -> Result<Arc<dyn ShardSnapshot>> {
        let mut world = self.world.lock();
        if world.leader(shard) != self.node {
            return Err(Error::new(ErrorKind::NotLeader, "another node leads the shard"));
        }
        let on_shard = |table: &TableId| world.catalog.table_by_id(*table).unwrap().shard() == shard;
        let snapshot = Arc::new(Snapshot {
            rows: world.rows.clone().into_iter().filter(|(table, _)| on_shard(table)).collect(),
            statuses: world.statuses.clone(),
            failing_after_rows: world.failing_after_rows,
            panicking: world.panicking,
            rows_visited: Arc::clone(&world.rows_visited),
        });
        world.pins.push((self.node, Arc::downgrade(&snapshot)));
        world.after_pin.into_iter().for_each(|change| change(&mut world));
        Ok(snapshot)
    }

    fn channel(&self, peer: &Peer) -> Result<PeerChannel> {
        let endpoint = Endpoint::from_shared(format!("http://{peer}")).unwrap();
        Ok(PeerChannel::new(endpoint.connect_lazy(), PeerHeaders::default()))
    }
}

pub struct Snapshot {
    rows: HashMap<TableId, Arc<Rows>>,
    statuses: HashMap<TableId, TableStatus>,
    failing_after_rows: Option<usize>,
    panicking: Option<TableId>,
    rows_visited: Arc<AtomicUsize>,
}

impl Snapshot {
    fn rows(&self, table: TableId) -> Arc<Rows> {
        self.rows.get(&table).cloned().unwrap_or_default()
    }
}

impl ShardSnapshot for Snapshot {
    fn status(&self, table: TableId) -> TableStatus {
        self.statuses.get(&table).cloned().unwrap_or_default()
    }

    fn get(&self, table: TableId, key: &[u8], visit: &mut RowVisitor<'_>) -> Result<()> {
        let end = Some([key, &[0]].concat().into());
        self.scan(table, &KeyRange { start: Bytes::copy_from_slice(key), end }, visit)
    }

    fn scan(&self, table: TableId, range: &KeyRange, visit: &mut RowVisitor<'_>) -> Result<()> {
        assert_ne!(self.panicking, Some(table), "the test asked for a panic");
        let rows = self.rows(table);
        let in_range = rows
            .range(range.start.to_vec()..)
            .take_while(|(key, _)| range.end.as_ref().is_none_or(|end| key[..] < end[..]));
        for (key, document) in in_range {
            let visited = self.rows_visited.fetch_add(1, Ordering::Relaxed);
            if self.failing_after_rows.is_some_and(|limit| visited >= limit) {
                return Err(Error::new(ErrorKind::Storage, "the disk failed").with_hint("Replace it"));
            }
            if visit(key, document).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn split(&self, table: TableId, parts: usize) -> Result<Vec<KeyRange>> {
        let rows = self.rows(table);
        let cuts = rows.keys().step_by(rows.len().div_ceil(parts).max(1)).skip(1).map(|key| Bytes::from(key.clone()));
        let starts = [Bytes::new()].into_iter().chain(cuts.clone());
        Ok(starts.zip(cuts.map(Some).chain([None])).map(|(start, end)| KeyRange { start, end }).collect())
    }

    fn approximate_bytes(&self, table: TableId) -> u64 {
        self.rows(table).len() as u64 * 500
    }
}
