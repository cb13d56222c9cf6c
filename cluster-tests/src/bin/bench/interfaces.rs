//! Small and large statements through each client, on one node and on three.

use std::process::{Command, Stdio};
use std::time::Duration;

use futures::TryStreamExt;
use tailwater_client::{Event, Request};
use tailwater_cluster_tests::{Node, Sql, order_id, tailwater_command};

use crate::Options;
use crate::deployment::{Deployment, Lookup, run_long};
use crate::report::{Report, median_time};
use crate::source::{NAMESPACE, Source, TABLE};

const SDK_TIMER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk-timing/run");
const LOOKUP: &str = "SELECT doc FROM orders WHERE _id = $1";
const INSERT: &str = "INSERT INTO notes VALUES (1, 'a note')";
const COLUMNS: &str =
    "SELECT doc.number::BIGINT, JSON_VALUE(doc.customer.city), doc.amount::DOUBLE PRECISION FROM orders";
const DOCUMENTS: &str = "SELECT doc FROM orders";
const SMALL_RUNS: usize = 500;

/// The times of a lookup, an insert, three columns of every row, and every document.
type Times = [Duration; 4];

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(options.documents).await;
    source.fill(options.documents).await;
    let header = |cells: &[&str]| vec![cells.iter().map(|cell| cell.to_string()).collect::<Vec<_>>()];
    let mut clients = header(&[
        "Client",
        "Nodes",
        "Lookup by `_id`",
        "`INSERT` of a row",
        "All rows, three columns",
        "All documents",
    ]);
    let mut statements = header(&["Statement", "One node", "Three nodes"]);
    for nodes in [1, 3] {
        let deployment = Deployment::following(nodes, &source).await;
        // In a cluster, a node that has to pass the work on.
        let entry = (deployment.cluster.leader_of(TABLE).await + 1) % nodes;
        let (node, rows) = (&deployment.cluster[entry], options.documents);
        let sql = node.sql().await;
        sql.run(&format!("CREATE TABLE notes (n INT, note TEXT); {INSERT}")).await;
        deployment.settled().await;
        source.settle(&deployment.processes()).await;

        let wire = over_the_wire(node, &sql, rows).await;
        if nodes == 1 {
            let met = wire[0] <= Duration::from_millis(1);
            report.target(
                "Point lookup over the Postgres wire",
                &format!("p50 {:.2?}", wire[0]),
                "p50 1 ms",
                Some(met),
            );
        }
        for (client, times) in [
            ("Postgres wire", wire),
            ("gRPC, Rust", over_grpc(&deployment.client(entry).await, rows).await),
            ("Python", through_sdk("python", node, rows)),
            ("TypeScript", through_sdk("typescript", node, rows)),
            ("`tailwater sql`", through_the_command(node, rows).await),
        ] {
            let cells =
                [client.to_owned(), nodes.to_string()].into_iter().chain(times.map(|time| format!("{time:.2?}")));
            clients.push(cells.collect());
            eprintln!("{}", clients[clients.len() - 1].join("  "));
        }
        for (line, (name, time)) in (1..).zip(of_statements(&sql).await) {
            eprintln!("{name}: {time:.2?}");
            statements.resize_with(statements.len().max(line + 1), || vec![name.to_owned()]);
            statements[line].push(format!("{time:.2?}"));
        }
    }
    report.table(&clients);
    report.table(&statements);
}

/// Spread over the table, so that most are not in the cache.
fn number(run: usize, rows: u64) -> u64 {
    run as u64 * 104_729 % rows
}

fn key(run: usize, rows: u64) -> String {
    format!(r#"{{"$oid":"{}"}}"#, order_id(number(run, rows)))
}

async fn over_the_wire(node: &Node, sql: &Sql, rows: u64) -> Times {
    let lookup = Lookup::prepare(node).await;
    let all = async |query| {
        let found = sql.client().query_raw(query, [0; 0]).await.expect("a query");
        assert_eq!(found.try_fold(0, async |count, _| Ok(count + 1)).await.expect("its rows"), rows);
    };
    [
        median_time(SMALL_RUNS, async |run| assert!(lookup.finds(order_id(number(run, rows))).await.expect("a row")))
            .await,
        median_time(SMALL_RUNS, async |_| sql.client().batch_execute(INSERT).await.expect("an insert")).await,
        median_time(1, async |_| all(COLUMNS).await).await,
        median_time(1, async |_| all(DOCUMENTS).await).await,
    ]
}

async fn over_grpc(client: &tailwater_client::Client, rows: u64) -> Times {
    let count = async |request: Request| {
        let (mut results, mut count) = (client.query(request).await.expect("a statement"), 0);
        while let Some(event) = results.next().await.expect("its rows") {
            if let Event::Batch(batch) = event {
                count += batch.num_rows() as u64;
            }
        }
        count
    };
    [
        median_time(SMALL_RUNS, async |run| assert_eq!(count(Request::from(LOOKUP).bind(key(run, rows))).await, 1))
            .await,
        median_time(SMALL_RUNS, async |_| _ = count(INSERT.into()).await).await,
        median_time(1, async |_| assert_eq!(count(COLUMNS.into()).await, rows)).await,
        median_time(1, async |_| assert_eq!(count(DOCUMENTS.into()).await, rows)).await,
    ]
}

/// Each is a process of its own, which writes CSV, or for documents JSON, to nowhere.
async fn through_the_command(node: &Node, rows: u64) -> Times {
    let run = |statement: &str, format| {
        let mut command = tailwater_command();
        command.args(["sql", "--server", &node.name(), "--format", format, "-e", statement]);
        assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().expect("the command").success());
    };
    [
        median_time(20, async |n| run(&LOOKUP.replace("$1", &format!("'{}'", key(n, rows))), "json")).await,
        median_time(20, async |_| run(INSERT, "csv")).await,
        median_time(1, async |_| run(COLUMNS, "csv")).await,
        median_time(1, async |_| run(DOCUMENTS, "json")).await,
    ]
}

fn through_sdk(language: &str, node: &Node, rows: u64) -> Times {
    let keys: Vec<_> = (0..SMALL_RUNS).map(|run| key(run, rows)).collect();
    let task = serde_json::json!({
        "server": node.name(), "rows": rows, "keys": keys, "lookup": LOOKUP, "insert": INSERT, "scans": [COLUMNS, DOCUMENTS],
    });
    let output = Command::new(SDK_TIMER).args([language, &task.to_string()]).stderr(Stdio::inherit()).output();
    let seconds: [f64; 4] = serde_json::from_slice(&output.expect("the SDK's timer").stdout).expect("four times");
    seconds.map(Duration::from_secs_f64)
}

/// These do the same work through any client.
async fn of_statements(sql: &Sql) -> Vec<(&'static str, Duration)> {
    let stream = format!("CREATE STREAM s# LOCATION = 'source' COLLECTION = '{NAMESPACE}'");
    let mut times = Vec::new();
    for (name, runs, statement) in [
        ("`CREATE STREAM`", 20, stream.as_str()),
        ("`CREATE CDC TABLE`", 20, "CREATE CDC TABLE t# (_id TEXT PRIMARY KEY, doc JSON)"),
        ("`ATTACH STREAM`", 20, "ALTER CDC TABLE t# ATTACH STREAM s#"),
        ("`DROP CDC TABLE`", 20, "DROP CDC TABLE t#"),
        ("`CREATE TABLE`", 20, "CREATE TABLE p# (n INT)"),
        ("`SYNC`, with nothing to wait for", 20, "SYNC CDC TABLE orders"),
        ("A read of `cdc_ingests`", 20, "SELECT * FROM information_schema.cdc_ingests"),
        ("`VERIFY`", 1, "VERIFY CDC TABLE orders"),
        ("`RELOAD`, until `SYNC` returns", 1, "ALTER CDC TABLE orders RELOAD; SYNC CDC TABLE orders"),
    ] {
        times.push((
            name,
            median_time(runs, async |run| run_long(sql, &statement.replace('#', &run.to_string())).await).await,
        ));
    }
    times
}
