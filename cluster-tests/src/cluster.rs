use std::ops::{Index, IndexMut};

use anyhow::{Context, ensure};
use tailwater_client::{ClusterStatus, NodeState};

use crate::{Links, Node, Sql, eventually};

/// Nodes with one list of peers, named by their index.
pub struct Cluster {
    pub nodes: Vec<Node>,
    peers: String,
    args: Vec<String>,
    links: Option<Links>,
}

/// A row of `information_schema.shards`.
#[derive(Clone, Debug, PartialEq)]
pub struct Shard {
    pub id: u32,
    pub leader: Option<usize>,
    /// In ascending order.
    pub replicas: Vec<usize>,
    pub tables: u64,
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.nodes[node]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, node: usize) -> &mut Node {
        &mut self.nodes[node]
    }
}

impl Cluster {
    /// Nodes that have both roles, ready for statements.
    pub async fn started(nodes: usize) -> Self {
        let cluster = Self::new(&vec!["all"; nodes], &[]);
        cluster.start().await;
        cluster
    }

    /// A node for each role, not yet started, all with `args`. Those that coordinate are the peers.
    pub fn new(roles: &[&str], args: &[&str]) -> Self {
        Self::lay_out(roles, args, None)
    }

    /// As [`Cluster::new`], with all calls between nodes going through [`Cluster::links`].
    pub fn with_links(roles: &[&str], args: &[&str]) -> Self {
        Self::lay_out(roles, args, Some(Links::new()))
    }

    /// A node that has run by itself, for others to join.
    pub fn around(node: Node) -> Self {
        Self { peers: node.name(), nodes: vec![node], args: Vec::new(), links: None }
    }

    fn lay_out(roles: &[&str], args: &[&str], links: Option<Links>) -> Self {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        let mut cluster = Self { nodes: Vec::new(), peers: String::new(), args, links };
        cluster.nodes = roles.iter().map(|role| cluster.node(role)).collect();
        let coordinators = cluster.nodes.iter().zip(roles).filter(|(_, role)| **role != "worker");
        cluster.peers = coordinators.map(|(node, _)| node.name()).collect::<Vec<_>>().join(",");
        for node in &mut cluster.nodes {
            node.args(["--peers", &cluster.peers]);
        }
        cluster
    }

    fn node(&self, role: &str) -> Node {
        let mut node = Node::default();
        node.args(["--role", role]).args(&self.args);
        self.links.iter().for_each(|links| links.admit(&mut node));
        node
    }

    /// One more node, not yet started, that will join through the peers.
    pub fn add(&mut self, role: &str) -> &Node {
        let mut node = self.node(role);
        node.args(["--peers", &self.peers]);
        self.nodes.push_mut(node)
    }

    pub fn links(&self) -> &Links {
        self.links.as_ref().expect("a cluster made by `with_links`")
    }

    /// Starts the nodes that are not running, and waits until all are ready and seen as up.
    pub async fn start(&self) {
        self.nodes.iter().filter(|node| !node.is_running()).for_each(Node::spawn);
        for node in &self.nodes {
            node.ready().await;
        }
        for node in 0..self.nodes.len() {
            self.wait_for_node_state(node, "up").await;
        }
    }

    /// A session on the first node that is running.
    pub async fn sql(&self) -> Sql {
        self.first_running().sql().await
    }

    pub fn index_of(&self, name: &str) -> anyhow::Result<usize> {
        self.nodes.iter().position(|node| node.name() == name).with_context(|| format!("no node is named {name:?}"))
    }

    pub async fn wait_for_node_state(&self, node: usize, state: &str) {
        let (sql, name) = (self.sql().await, self[node].name());
        eventually(&format!("{name} to be {state}"), async || {
            let rows =
                sql.try_rows(&format!("SELECT state FROM information_schema.nodes WHERE node = '{name}'")).await?;
            ensure!(rows.iter().any(|row| row[0].as_deref() == Some(state)), "it is {rows:?}");
            Ok(())
        })
        .await;
    }

    /// The running node that leads the table's shard.
    pub async fn leader_of(&self, table: &str) -> usize {
        let sql = self.sql().await;
        eventually(&format!("a leader for {table}"), async || {
            let leader = self.index_of(&sql.try_ingest::<String>(table, "worker").await?)?;
            ensure!(self[leader].is_running(), "it is led by a node that has ended");
            Ok(leader)
        })
        .await
    }

    /// The running node that leads the catalog.
    pub async fn catalog_leader(&self) -> usize {
        eventually("a leader for the catalog", async || {
            let status = self.try_status().await?;
            let leader = status.nodes.iter().find(|node| node.leads_catalog).context("there is none")?;
            let leader = self.index_of(&leader.peer.address)?;
            ensure!(self[leader].is_running(), "it is led by a node that has ended");
            Ok(leader)
        })
        .await
    }

    /// Waits until the running nodes are the ones that are not down, and placement has nothing left to do.
    pub async fn settle(&self) {
        eventually("the cluster to settle", async || {
            let status = self.try_status().await?;
            let live = || status.nodes.iter().filter(|node| node.state != NodeState::Down).map(|node| &node.peer);
            let seen = |node: &Node| live().filter(|peer| peer.address == node.name()).count();
            ensure!(self.nodes.iter().all(|node| seen(node) == usize::from(node.is_running())), "{status:?}");
            let mut replicas = status.shards.iter().flat_map(|shard| &shard.replicas);
            ensure!(replicas.all(|replica| live().any(|peer| peer == replica)), "{status:?}");
            ensure!(status.shards.iter().all(|shard| shard.settled), "{status:?}");
            Ok(())
        })
        .await;
    }

    async fn try_status(&self) -> anyhow::Result<ClusterStatus> {
        Ok(self.first_running().try_client().await?.cluster_status().await?)
    }

    fn first_running(&self) -> &Node {
        self.nodes.iter().find(|node| node.is_running()).expect("a running node")
    }

    /// Waits until the shards that hold tables, of which there must be some, meet `condition`.
    pub async fn wait_for_shards(&self, what: &str, condition: impl Fn(&[Shard]) -> bool) -> Vec<Shard> {
        let sql = self.sql().await;
        eventually(what, async || {
            let shards = self.try_shards(&sql).await?;
            ensure!(!shards.is_empty() && condition(&shards), "they are {shards:?}");
            Ok(shards)
        })
        .await
    }

    /// Waits until every shard has a leader and this many replicas, all on running nodes.
    pub async fn wait_for_replicas(&self, replicas: usize) -> Vec<Shard> {
        let whole = |shard: &Shard| {
            let running = shard.replicas.iter().all(|&node| self[node].is_running());
            shard.leader.is_some() && shard.replicas.len() == replicas && running
        };
        self.wait_for_shards(&format!("{replicas} replicas of each shard"), |shards| shards.iter().all(whole)).await
    }

    async fn try_shards(&self, sql: &Sql) -> anyhow::Result<Vec<Shard>> {
        let query = "SELECT shard, leader, replicas, tables FROM information_schema.shards WHERE tables > 0 ORDER BY 1";
        let shard = |row: &crate::Row| {
            let text = |column: usize| row[column].as_deref().unwrap_or_default();
            let names =
                text(2).split(|c: char| !c.is_ascii_digit() && !".:".contains(c)).filter(|name| !name.is_empty());
            let mut replicas = names.map(|name| self.index_of(name)).collect::<anyhow::Result<Vec<_>>>()?;
            replicas.sort_unstable();
            let leader = row[1].as_deref().map(|name| self.index_of(name)).transpose()?;
            Ok(Shard { id: text(0).parse()?, leader, replicas, tables: text(3).parse()? })
        };
        sql.try_rows(query).await?.iter().map(shard).collect()
    }
}
