//! Engines over one [`World`], talking gRPC on loopback, and a client that returns rows as lines.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use parking_lot::{Mutex, MutexGuard};
use tailwater_model::{Error, ErrorKind, NodeId, Peer, RequestId, Result};
use tailwater_sql::arrow::array::RecordBatch;
use tailwater_sql::arrow::util::display::{ArrayFormatter, FormatOptions};
use tailwater_sql::{Access, Engine, EngineOptions, Outcome, Output, ScalarValue, Session, parse};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::service::RoutesBuilder;
use tonic::transport::Server;

use crate::memory::{MemoryBackend, World};

pub const ANN: &str = "65a1b2c3d4e5f60718293a4b";

const CUSTOMERS: [&str; 4] = [
    r#"{"_id":{"$oid":"65a1b2c3d4e5f60718293a4b"},"name":"Ann","tier":1}"#,
    r#"{"_id":7.0,"name":"Bob","tier":2}"#,
    r#"{"_id":"7","name":"Cy","tier":2.0}"#,
    r#"{"_id":"abc","name":"Di"}"#,
];

const ORDERS: [&str; 6] = [
    r#"{"_id":1,"customerId":{"$oid":"65a1b2c3d4e5f60718293a4b"},"status":"paid","amount":9,"at":{"$date":"2024-01-02T03:04:05Z"},"items":[{"_id":5,"sku":"a","qty":2},{"sku":"b","qty":1}],"ship":{"City":"Oslo"},"rush":true}"#,
    r#"{"_id":2,"customerId":7,"status":"paid","amount":100.5,"at":{"$date":"2024-06-01T00:00:00Z"},"items":[{"sku":"a","qty":3}],"a.b":1,"a":{"b":2},"rush":false}"#,
    r#"{"_id":3,"customerId":"7","status":"open","amount":{"$numberDecimal":"19.99"},"items":[],"user":"u"}"#,
    r#"{"_id":4,"customerId":{"$numberLong":"7"},"status":"paid!","amount":9.0,"items":"none"}"#,
    r#"{"_id":5,"status":null,"amount":"12"}"#,
    r#"{"_id":10}"#,
];

/// What happens to a node's connections.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// They stay open and carry nothing.
    Frozen,
    Cut,
}

pub struct Fixture {
    world: Arc<Mutex<World>>,
    engines: Vec<Arc<Engine>>,
    links: Vec<watch::Sender<Link>>,
    pub spill: TempDir,
}

impl Fixture {
    pub async fn new(nodes: usize, memory_bytes: usize) -> Self {
        let (world, spill) = (Arc::<Mutex<World>>::default(), TempDir::new().unwrap());
        let (mut peers, mut engines, mut links) = (Vec::new(), Vec::new(), Vec::new());
        for node in 0..nodes {
            let backend = Arc::new(MemoryBackend { world: Arc::clone(&world), node });
            let options = EngineOptions { memory_bytes, spill_dir: spill.path().join(node.to_string()) };
            let engine = Engine::new(backend, options).unwrap();
            let (link, changes) = watch::channel(Link::Up);
            peers.push(Peer { id: NodeId(node as u64 + 1), address: serve(&engine, changes).await });
            engines.push(engine);
            links.push(link);
        }
        *world.lock() = World::found(peers);
        Self { world, engines, links, spill }
    }

    /// The tables `orders` and `customers`, led by the first node.
    pub async fn shop(nodes: usize) -> Self {
        let fixture = Self::new(nodes, 256 << 20).await;
        fixture.create("orders", ORDERS).await;
        fixture.create("customers", CUSTOMERS).await;
        fixture
    }

    pub async fn create(&self, table: &str, documents: impl IntoIterator<Item = impl AsRef<str>>) {
        let create = format!("CREATE CDC TABLE {table} (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)");
        self.client(0).lines(&create).await;
        self.world().put(table, documents);
        self.world().status(table);
    }

    /// The table `numbers`, whose documents have `_id` from 0, `tens` and a padding.
    pub async fn create_numbers(&self, count: usize, padding: usize) {
        let padding = "x".repeat(padding);
        self.create("numbers", (0..count).map(|n| format!(r#"{{"_id":{n},"tens":{},"pad":"{padding}"}}"#, n / 10)))
            .await;
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub fn client(&self, node: usize) -> Client {
        self.client_with(node, Access::Full)
    }

    pub fn client_with(&self, node: usize, access: Access) -> Client {
        Client(self.engines[node].session(access))
    }

    pub fn set_link(&self, node: usize, link: Link) {
        self.links[node].send_replace(link);
    }

    pub async fn wait_for_no_snapshots(&self) {
        wait_until(|| self.world().live_snapshots() == 0).await;
    }
}

pub async fn wait_until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), met).await.expect("the condition never held");
}

/// Serves the engine behind a relay that obeys `link`, and returns the relay's address.
async fn serve(engine: &Arc<Engine>, link: watch::Receiver<Link>) -> String {
    let (server, relay) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (inner, address) = (server.local_addr().unwrap(), relay.local_addr().unwrap());
    let mut routes = RoutesBuilder::default();
    engine.add_peer_services(&mut routes);
    tokio::spawn(Server::builder().add_routes(routes.routes()).serve_with_incoming(TcpListenerStream::new(server)));
    tokio::spawn(async move {
        while let Ok((mut caller, _)) = relay.accept().await {
            let mut link = link.clone();
            tokio::spawn(async move {
                let mut callee = TcpStream::connect(inner).await.unwrap();
                tokio::select! {
                    biased;
                    _ = link.wait_for(|link| *link != Link::Up) => {}
                    _ = tokio::io::copy_bidirectional(&mut caller, &mut callee) => return,
                }
                let _ = link.wait_for(|link| *link == Link::Cut).await;
            });
        }
    });
    address.to_string()
}

pub struct Client(pub Session);

impl Client {
    /// Runs each statement, and returns the last one's outcome.
    pub async fn start(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<Outcome> {
        let mut last = None;
        for statement in parse(sql)? {
            last = Some(self.0.execute(&statement, parameters.clone(), RequestId::random()).await?);
        }
        Ok(last.expect("there is a statement"))
    }

    /// One line for each row, with `|` between its columns, or else the tag.
    pub async fn try_lines(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<Vec<String>> {
        Ok(match self.start(sql, parameters).await?.output {
            Output::Done { tag } => vec![tag],
            Output::Rows { schema, batches } => {
                let batches: Vec<_> = batches.try_collect().await?;
                batches.iter().for_each(|batch| assert_eq!(batch.schema(), schema));
                batches.iter().flat_map(lines_of).collect()
            }
        })
    }

    pub async fn lines(&self, sql: &str) -> Vec<String> {
        self.try_lines(sql, Vec::new()).await.unwrap_or_else(|error| panic!("{sql:.300}: {error}"))
    }

    pub async fn error(&self, sql: &str) -> Error {
        self.try_lines(sql, Vec::new()).await.expect_err(sql)
    }

    /// Checks each query's lines, written with `; ` between them, and reports all that differ.
    pub async fn answers(&self, cases: &[(&str, &str)]) {
        let mut wrong = Vec::new();
        for (sql, expected) in cases {
            let found = self.try_lines(sql, Vec::new()).await.map(|lines| lines.join("; "));
            wrong.extend(
                (found.as_deref() != Ok(expected)).then(|| format!("{sql:.400}\n  gave {found:?}\n  not {expected}")),
            );
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    /// Checks that each statement fails so, with the given words in its message or hint.
    pub async fn refuses(&self, kind: ErrorKind, cases: &[(&str, &str)]) {
        let mut wrong = Vec::new();
        for (sql, words) in cases {
            let found = self.try_lines(sql, Vec::new()).await;
            let right = found.as_ref().is_err_and(|error| error.kind == kind && error.to_string().contains(words));
            wrong.extend(
                (!right)
                    .then(|| format!("{sql:.300}\n  gave {:.600}\n  not {kind:?} with {words}", format!("{found:?}"))),
            );
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    pub async fn plan(&self, sql: &str) -> String {
        self.lines(&format!("EXPLAIN {sql}")).await.join("\n")
    }
}

fn lines_of(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::default().with_null("NULL");
    let columns: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}
