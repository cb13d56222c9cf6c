//! What clients can do to a node leaves its ingestion running.

use std::sync::atomic::{AtomicI32, Ordering};

use bson::Bson;
use tailwater_cluster_tests::{Mongo, Node};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::program::connect;
use super::wire::Wire;
use crate::fixtures::{Pair, insert_padded};

const BUDGET_BYTES: u64 = 256 << 20;
/// 300 MB.
const WIDE_ROWS: &str = "(SELECT n, lpad(n::TEXT, 1000) AS wide FROM generate_series(1, 300000) AS s(n))";

struct Busy {
    pair: Pair,
    documents: AtomicI32,
}

impl Busy {
    async fn start() -> Self {
        let mut node = Node::default();
        node.args(["--memory", &BUDGET_BYTES.to_string()]);
        let (mongo, ()) = tokio::join!(Mongo::start(), node.start());
        let pair = Pair { sql: node.sql().await, mongo, node };
        pair.followed("t", 0).await;
        Self { pair, documents: AtomicI32::new(0) }
    }

    /// Writes 5 MB to the source, and waits until the table has it.
    async fn ingest(&self) {
        let first = self.documents.fetch_add(100, Ordering::Relaxed);
        insert_padded(&self.pair.source("t"), (first..first + 100).map(Bson::from), 50_000).await;
        self.pair.sql.sync("t").await;
    }

    async fn finish(self) {
        self.pair.assert_in_step("t").await;
        assert!(!self.pair.node.log().contains("panicked"));
    }
}

#[tokio::test]
async fn a_sort_larger_than_memory_spills_and_such_a_join_is_refused() {
    let busy = Busy::start().await;
    let (sql, before) = (busy.pair.node.sql().await, busy.pair.node.peak_memory_bytes());
    let sort = format!("SELECT n, right(wide, 1) FROM {WIDE_ROWS} ORDER BY wide DESC OFFSET 299999");
    assert_eq!(tokio::join!(sql.lines(&sort), busy.ingest()).0, ["1|1"]);
    let join = format!("SELECT max(a.wide || b.wide) FROM {WIDE_ROWS} a JOIN {WIDE_ROWS} b USING (n)");
    tokio::join!(sql.refuses(&join, &["--memory"]), busy.ingest());
    let grown = busy.pair.node.peak_memory_bytes() - before;
    assert!(grown < BUDGET_BYTES, "{grown}");
    busy.finish().await;
}

#[tokio::test]
async fn clients_that_stop_reading_hold_up_only_themselves() {
    let busy = Busy::start().await;
    let (node, endless) = (&busy.pair.node, "SELECT doc FROM t, generate_series(1, 1000000)");
    busy.ingest().await;
    let (client, mut stalled) = (connect(node).await, Vec::new());
    // More than there are query threads.
    for _ in 0..=std::thread::available_parallelism().unwrap().get().min(4) {
        let mut wire = Wire::logged_in(node).await;
        wire.announce(b'Q', endless.len() + 1).await;
        wire.0.write_all(format!("{endless}\0").as_bytes()).await.unwrap();
        assert_eq!(wire.0.read_u8().await.unwrap(), b'T');
        let mut events = client.query(endless).await.unwrap();
        events.next().await.unwrap();
        stalled.push((wire, events));
    }
    busy.ingest().await;
    busy.ingest().await;
    assert_eq!(busy.pair.sql.count("t").await, 300);
    drop(stalled);
    busy.finish().await;
}

#[tokio::test]
async fn a_flood_of_silent_connections_on_every_port() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let busy = Busy::start().await;
    let (node, mut flood) = (&busy.pair.node, Vec::new());
    for port in [&node.grpc, &node.postgres, &node.http] {
        for _ in 0..1500 {
            flood.push(TcpStream::connect(port.address()).await.unwrap());
        }
        busy.ingest().await;
    }
    assert_eq!(busy.pair.sql.count("t").await, 300);
    drop(flood);
    busy.finish().await;
}
