//! Memory in a statement over ten million rows.

use std::time::Instant;

use tailwater_cluster_tests::Node;

use crate::Options;
use crate::report::{Reading, Report, mebibytes, thousands};

/// Rows for each of `--documents`.
const TIMES: u64 = 10;
const DEFAULT_MEMORY_BYTES: u64 = 1 << 30;

pub async fn run(options: &Options, report: &mut Report) {
    let rows = TIMES * options.documents;
    let generated = format!(
        "SELECT n, 'customer ' || n % 1000, n % 10000 / 100.0, repeat('x', 80) FROM generate_series(1, {rows}) AS g(n)"
    );
    let statements = [
        ("INSERT", format!("INSERT INTO orders {generated}"), "orders", rows),
        ("CREATE TABLE AS", "CREATE TABLE copy AS SELECT * FROM orders".to_owned(), "copy", rows),
        ("DELETE", "DELETE FROM orders WHERE id > 1".to_owned(), "orders", 1),
    ];
    let (node, mut peak) = (Node::started().await, 0);
    node.sql().await.run("CREATE TABLE orders (id BIGINT, customer TEXT, total DOUBLE PRECISION, note TEXT)").await;
    for (name, statement, table, rows_after) in statements {
        // A new process, so that the peak is this statement's.
        node.terminate().await;
        node.start().await;
        let sql = node.sql().await;
        let (started, cpu_before) = (Instant::now(), node.cpu_time());
        sql.client().batch_execute(&statement).await.expect("the statement succeeds");
        let reading = Reading::new(rows, started.elapsed(), node.cpu_time() - cpu_before, node.peak_memory_bytes());
        assert_eq!(sql.count(table).await, rows_after);
        eprintln!("  {name}: {reading}");
        report.readings(&format!("{name} of {} rows", thousands(rows as f64)), "Tailwater", vec![reading]);
        peak = peak.max(reading.peak_bytes);
    }
    let measure = format!("Peak memory in a statement over {} rows", thousands(rows as f64));
    report.target(&measure, &mebibytes(peak), "within the default 1,024 MiB", Some(peak <= DEFAULT_MEMORY_BYTES));
}
