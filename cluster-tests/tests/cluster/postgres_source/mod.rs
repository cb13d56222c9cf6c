//! Postgres as a source.

mod definitions;
mod drill;
mod events;
mod large_values;
mod recovery;
mod setup;
mod tables;
mod types;

use anyhow::ensure;
use tailwater_cluster_tests::postgres::Postgres;
use tailwater_cluster_tests::{Node, Sql, eventually};

const ID_AND_N: &str = "id INT, n INT, PRIMARY KEY (id) NOT ENFORCED";

/// A Postgres that is the location `source` of one node, and a session on each.
struct Rig {
    postgres: Postgres,
    source: Sql,
    node: Node,
    sql: Sql,
}

impl Rig {
    async fn start(settings: &[&str]) -> Self {
        Self::around(Node::default(), settings).await
    }

    async fn around(node: Node, settings: &[&str]) -> Self {
        let ((), postgres) = tokio::join!(node.start(), Postgres::started(settings));
        let (source, sql) = (postgres.sql().await, node.sql().await);
        sql.run(&postgres.location("source")).await;
        Self { postgres, source, node, sql }
    }

    /// Creates the source table `(id, n)` with the ids from 1 to `rows`.
    async fn create(&self, table: &str, rows: u32) {
        self.source.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, n int)")).await;
        self.source.run(&format!("INSERT INTO {table} SELECT id, 0 FROM generate_series(1, {rows}) id")).await;
    }

    async fn followed(&self, table: &str, rows: u32) {
        self.create(table, rows).await;
        follow(&self.sql, table, ID_AND_N, "").await;
    }

    async fn restart(&mut self) {
        self.node.restart().await;
        self.sql = self.node.sql().await;
    }

    async fn restart_with_failpoint(&mut self, failpoint: &str, pass: u32) {
        self.node.kill();
        self.node.spawn_with_failpoint(failpoint, pass);
        self.node.ready().await;
        self.sql = self.node.sql().await;
    }

    async fn assert_in_step(&self, table: &str) {
        assert_in_step(&self.sql, &self.source, table, "*").await;
    }

    /// `SYNC` must fail, and the table stop, with all of these words.
    async fn assert_stops(&self, table: &str, words: &[&str]) {
        self.sql.refuses(&format!("SYNC CDC TABLE {table}"), words).await;
        self.sql.wait_for_state(table, "error").await;
    }

    /// The slot of the table's stream.
    async fn slot(&self, table: &str) -> String {
        let query = "SELECT pubname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE prrelid";
        self.source.value(&format!("{query} = '{table}'::regclass")).await
    }

    /// How many slots and publications the source has.
    async fn traces(&self) -> u64 {
        self.source.count("pg_replication_slots").await + self.source.count("pg_publication").await
    }

    async fn wait_on_source(&self, condition: &str) {
        eventually(condition, async || {
            ensure!(self.source.try_value::<String>(&format!("SELECT {condition}")).await? == "t", "it is false");
            Ok(())
        })
        .await;
    }
}

/// Creates the stream `<table>_changes` and the CDC table, attached but not yet resumed.
async fn attach(sql: &Sql, table: &str, columns: &str, with: &str) {
    sql.run(&format!("CREATE STREAM {table}_changes LOCATION = 'source' TABLE = 'public.{table}'")).await;
    sql.run(&format!("CREATE CDC TABLE {table} ({columns}) {with}")).await;
    sql.alter(table, &format!("ATTACH STREAM {table}_changes")).await;
}

async fn follow(sql: &Sql, table: &str, columns: &str, with: &str) {
    attach(sql, table, columns, with).await;
    sql.alter(table, "RESUME").await;
    sql.sync(table).await;
}

async fn assert_in_step(sql: &Sql, source: &Sql, table: &str, columns: &str) {
    sql.sync(table).await;
    let query = format!("SELECT {columns} FROM {table}");
    let (mut ours, mut theirs) = tokio::join!(sql.lines(&query), source.lines(&query));
    ours.sort();
    theirs.sort();
    if let Some((ours, theirs)) = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs) {
        panic!("{table} has {ours:.200} where its source has {theirs:.200}");
    }
    assert_eq!(ours.len(), theirs.len(), "the rows of {table} and of its source");
}

/// Source rows, table rows, missing, extra and different.
async fn verify(sql: &Sql, table: &str) -> String {
    let rows = sql.rows(&format!("VERIFY CDC TABLE {table}")).await;
    rows[0].iter().take(5).flatten().cloned().collect::<Vec<_>>().join(" ")
}
