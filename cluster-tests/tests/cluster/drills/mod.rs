//! Faults in a cluster under bank transfers. In each drill every answer has the right total, no reader sees time go
//! backwards, and the tables end equal to the source with no reload.

mod chaos;
mod disks;
mod forming;
mod kills;
mod membership;
mod network;
mod queries;

use tailwater_cluster_tests::{
    Bank, CheckingReader, Cluster, Mongo, MongoSetup, Node, Readings, Transfers, assert_equals_source, eventually,
};

const NAMESPACE: &str = "bank.accounts";
/// The first of a drill's tables.
const TABLE: &str = "accounts0";
const THREE: [&str; 3] = ["all"; 3];

struct Drill {
    cluster: Cluster,
    mongo: Mongo,
    bank: Bank,
    tables: Vec<String>,
    transfers: Transfers,
    reader: CheckingReader,
    scans_after_load: u64,
}

struct Workload {
    source: MongoSetup,
    /// How many tables follow the bank's collection. Each gets a shard of its own.
    tables: usize,
    padding_bytes: usize,
    seed: u64,
}

impl Default for Workload {
    fn default() -> Self {
        Self { source: Mongo::setup(), tables: 1, padding_bytes: 0, seed: 1 }
    }
}

impl Drill {
    async fn start(cluster: Cluster) -> Self {
        Self::with(cluster, Workload::default()).await
    }

    /// Returns once the tables are loaded and placed, and transfers show through every node.
    async fn with(cluster: Cluster, workload: Workload) -> Self {
        let (mongo, ()) = tokio::join!(workload.source.start(), cluster.start());
        let bank = Bank::open(&mongo, NAMESPACE, 100, workload.padding_bytes).await;
        let tables: Vec<_> = (0..workload.tables).map(|number| format!("accounts{number}")).collect();
        let sql = cluster.sql().await;
        for table in &tables {
            sql.follow(&mongo, NAMESPACE, table).await;
        }
        cluster.settle().await;
        let mut reader = CheckingReader::over(&bank, &tables);
        cluster.nodes.iter().for_each(|node| reader.watch(node));
        let (transfers, scans_after_load) = (bank.start_transfers(workload.seed), mongo.scans_of(NAMESPACE).await);
        let drill = Self { cluster, mongo, bank, tables, transfers, reader, scans_after_load };
        drill.progress().await;
        drill
    }

    /// Adds a node that is not yet started, and reads through it once it is.
    fn add(&mut self, role: &str) -> &Node {
        let node = self.cluster.add(role);
        self.reader.watch(node);
        node
    }

    fn others_than(&self, node: usize) -> Vec<usize> {
        (0..self.cluster.nodes.len()).filter(|&other| other != node).collect()
    }

    /// Waits until every table takes in a transfer made from now on, and each of `nodes` answers with new ones.
    async fn progress_through(&self, nodes: &[usize]) {
        self.transfers.wait_for_more(2).await;
        for table in &self.tables {
            eventually(&format!("{table} to catch up"), async || {
                self.reader.readings();
                Ok(self.cluster[nodes[0]].try_sql().await?.try_rows(&format!("SYNC CDC TABLE {table}")).await?)
            })
            .await;
        }
        for &node in nodes {
            self.reader.wait_for_progress_through(&self.cluster[node]).await;
        }
    }

    /// Through every node that is running.
    async fn progress(&self) {
        let running: Vec<_> = (0..self.cluster.nodes.len()).filter(|&node| self.cluster[node].is_running()).collect();
        self.progress_through(&running).await;
    }

    /// Starts the nodes that have ended, and waits until all is as it should be.
    async fn recover(&self) {
        self.cluster.start().await;
        self.cluster.settle().await;
        self.progress().await;
    }

    /// Runs `tailwater cluster ACTION NODE` through the first node that is running.
    async fn operate(&self, action: &str, node: usize) {
        let through = self.cluster.nodes.iter().find(|node| node.is_running()).unwrap();
        through.try_cli(&["cluster", action, &self.cluster[node].name()]).await.unwrap();
    }

    /// Returns how many transfers committed, and what the reader saw.
    async fn finish(self) -> (u64, Readings) {
        self.progress().await;
        let transfers = self.transfers.stop().await;
        let readings = self.reader.finish().await;
        assert_eq!(self.mongo.scans_of(NAMESPACE).await, self.scans_after_load, "the source was scanned again");
        let sql = self.cluster.sql().await;
        for table in &self.tables {
            assert_equals_source(&sql, table, &self.bank.collection).await;
        }
        self.cluster
            .nodes
            .iter()
            .for_each(|node| assert!(!node.log().contains("panicked"), "{} panicked", node.name()));
        (transfers, readings)
    }
}
