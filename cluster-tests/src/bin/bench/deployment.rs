//! Tailwater with default settings, as one node or several.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bson::oid::ObjectId;
use futures::TryStreamExt;
use tailwater_client::{Client, ClientOptions, ClusterStatus, NodeState};
use tailwater_cluster_tests::{Cluster, Node, Process, Sql, eventually, eventually_within};
use tokio_postgres::{SimpleQueryMessage, Statement};

use crate::report::Reading;
use crate::source::{Digest, Kind, NAMESPACE, Source, TABLE, Work};

/// It bounds a hang, and says nothing about speed.
pub const READ_LIMIT: Duration = Duration::from_secs(3600);
const REPLICAS: usize = 3;

pub struct Deployment {
    pub cluster: Cluster,
}

impl Deployment {
    /// Not yet started. The first three nodes are also the coordinators.
    pub fn new(nodes: usize) -> Self {
        let roles: Vec<_> = (0..nodes).map(|node| if node < REPLICAS { "all" } else { "worker" }).collect();
        Self { cluster: if nodes == 1 { Cluster::around(Node::default()) } else { Cluster::new(&roles, &[]) } }
    }

    /// Started, and with the table of orders streaming.
    pub async fn following(nodes: usize, source: &Source) -> Self {
        let deployment = Self::new(nodes);
        deployment.cluster.start().await;
        let sql = deployment.cluster.sql().await;
        sql.attach(&source.mongo, NAMESPACE, TABLE).await;
        sql.alter(TABLE, "RESUME").await;
        sync(&sql, TABLE).await;
        deployment.settled().await;
        deployment
    }

    pub fn processes(&self) -> Vec<&Process> {
        self.cluster.nodes.iter().map(|node| &**node).collect()
    }

    pub async fn client(&self, node: usize) -> Client {
        Client::connect(ClientOptions::new([self.cluster[node].name()])).await.expect("a connection")
    }

    /// Waits until every node is up and every shard has the replicas and the leader that placement wants.
    pub async fn settled(&self) -> ClusterStatus {
        let (client, replicas) = (self.client(0).await, REPLICAS.min(self.cluster.nodes.len()));
        eventually("the cluster to settle", async || {
            let status = client.cluster_status().await?;
            let up = status.nodes.iter().all(|node| node.state == NodeState::Up);
            let placed = status.shards.iter().all(|shard| shard.settled && shard.replicas.len() == replicas);
            ensure!(up && placed && !status.shards.is_empty(), "{status:?}");
            Ok(status)
        })
        .await
    }

    /// Starts fresh processes on the data that the last piece of work left, times `RESUME` until `SYNC` returns,
    /// checks the table, pauses it and stops them. Also returns how many elections were won while the clock ran.
    pub async fn read(&self, source: &Source, work: Work, expected: Digest) -> (Reading, usize) {
        self.cluster.start().await;
        if work.kind == Kind::Load {
            self.cluster.sql().await.attach(&source.mongo, NAMESPACE, TABLE).await;
        }
        self.settled().await;
        let (sql, processes) = (self.cluster.sql().await, self.processes());
        source.settle(&processes).await;

        let cpu = || processes.iter().map(|process| process.cpu_time()).sum::<Duration>();
        let elections = || processes.iter().map(|node| node.log().matches("became leader").count()).sum::<usize>();
        let (cpu_before, elections_before, started) = (cpu(), elections(), Instant::now());
        assert!(elections_before > 0, "the nodes do not log their elections, so they cannot be counted");
        sql.alter(TABLE, "RESUME").await;
        sync(&sql, TABLE).await;
        let (elapsed, cpu) = (started.elapsed(), cpu() - cpu_before);
        let peak_bytes = processes.iter().map(|process| process.peak_memory_bytes()).sum();
        let elections = elections() - elections_before;

        assert_holds(&sql, TABLE, expected).await;
        sql.alter(TABLE, "PAUSE").await;
        drop(sql);
        futures::future::join_all(processes.iter().map(|process| process.terminate())).await;
        (Reading::new(work.count, elapsed, cpu, peak_bytes), elections)
    }

    /// Waits for the table of orders to catch up, and asserts that it equals the collection.
    pub async fn check(&self, source: &Source) {
        let sql = self.cluster.sql().await;
        sync(&sql, TABLE).await;
        assert_holds(&sql, TABLE, Digest::of(&source.orders).await).await;
    }
}

pub async fn sync(sql: &Sql, table: &str) {
    run_long(sql, &format!("SYNC CDC TABLE {table}")).await;
}

/// With no limit on its time but [`READ_LIMIT`].
pub async fn run_long(sql: &Sql, statements: &str) {
    let run = async || Ok(sql.client().batch_execute(statements).await);
    eventually_within(READ_LIMIT, statements, run).await.expect(statements);
}

pub async fn assert_holds(sql: &Sql, table: &str, expected: Digest) {
    let rows = sql.client().simple_query_raw(&format!("SELECT doc FROM {table}")).await.expect("a scan of the table");
    let found = rows.try_fold(Digest::default(), async |mut digest, message| {
        if let SimpleQueryMessage::Row(row) = message {
            digest.add(row.get(0).unwrap_or_default());
        }
        Ok(digest)
    });
    assert_eq!(found.await.expect("a scan of the table"), expected, "{table} differs from its source");
}

/// A prepared point lookup on a Postgres connection of its own.
pub struct Lookup {
    sql: Sql,
    statement: Statement,
}

impl Lookup {
    pub async fn prepare(node: &Node) -> Self {
        let sql = node.sql().await;
        let statement = sql.client().prepare(&format!("SELECT doc FROM {TABLE} WHERE _id = $1")).await;
        Self { statement: statement.expect("a point lookup"), sql }
    }

    pub async fn finds(&self, id: ObjectId) -> anyhow::Result<bool> {
        let key = format!(r#"{{"$oid":"{id}"}}"#);
        Ok(self.sql.client().query_opt(&self.statement, &[&key]).await.context("a point lookup")?.is_some())
    }
}
