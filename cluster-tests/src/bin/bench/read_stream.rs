//! A MongoDB backlog through INSERT … READ_STREAM, beside Debezium.

use std::time::Instant;

use tailwater_cluster_tests::{Node, Sql, eventually_within};

use crate::Options;
use crate::debezium::Debezium;
use crate::deployment::{READ_LIMIT, assert_holds};
use crate::report::{Reading, Report, thousands};
use crate::source::{Digest, NAMESPACE, Source, Work};

const TIMES_DEBEZIUM: f64 = 2.0;
/// Debezium has to load something before it follows, and its clock starts after a batch.
const FIRST_DOCUMENTS: u64 = 10_000;

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(FIRST_DOCUMENTS + 2 * options.backlog()).await;
    let load = source.fill(FIRST_DOCUMENTS).await;
    let peers: Vec<_> = (0..options.runs).filter(|_| !options.skip_debezium).map(|_| Debezium::new()).collect();
    for peer in &peers {
        peer.read(&source, load).await;
    }
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.create_location(source.mongo.url()).await;
    for run in 0..options.runs {
        sql.run(&format!("CREATE STREAM changes{run} LOCATION = 'source' COLLECTION = '{NAMESPACE}'")).await;
        sql.run(&format!("CREATE TABLE events{run} (op TEXT, _id TEXT, doc JSON)")).await;
        let snapshot = format!("READ_SNAPSHOT(STREAM changes{run})");
        sql.run(&format!("INSERT INTO events{run} SELECT 'I', * FROM {snapshot}")).await;
    }
    for is_first in [true, false] {
        let count = options.backlog();
        let work = if is_first { source.insert(count).await } else { source.update(count).await };
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for peer in &peers {
            theirs.push(peer.read(&source, work).await);
        }
        for run in 0..options.runs {
            ours.push(consume(&source, &node, &sql, run, work).await);
            if is_first {
                assert_holds(&sql, &format!("events{run}"), Digest::of(&source.orders).await).await;
            }
        }
        let name = format!("{} of {}", work.name(), thousands(count as f64));
        let theirs = report.readings(&name, "Debezium", theirs);
        let ours = report.readings(&name, "INSERT … READ_STREAM", ours).expect("at least one run");
        let ratio = theirs.map(|theirs| ours.per_second / theirs.per_second);
        let compared = ratio.map(|ratio| format!(", {ratio:.2}× Debezium")).unwrap_or_default();
        report.target(
            &format!("{} through READ_STREAM", work.name()),
            &format!("{}/s{compared}", thousands(ours.per_second)),
            &format!("{TIMES_DEBEZIUM}× Debezium"),
            ratio.map(|ratio| ratio >= TIMES_DEBEZIUM),
        );
    }
}

/// Times one statement that takes the whole backlog.
async fn consume(source: &Source, node: &Node, sql: &Sql, run: u32, work: Work) -> Reading {
    let insert =
        format!(r#"INSERT INTO events{run} SELECT "$op", * FROM READ_STREAM(STREAM changes{run}, LIMIT => 0)"#);
    let rows_before = sql.count(&format!("events{run}")).await;
    source.settle(&[node]).await;
    let (cpu_before, started) = (node.cpu_time(), Instant::now());
    let inserted = eventually_within(READ_LIMIT, &insert, async || Ok(sql.client().batch_execute(&insert).await)).await;
    inserted.expect(&insert);
    let reading = Reading::new(work.count, started.elapsed(), node.cpu_time() - cpu_before, node.peak_memory_bytes());
    assert_eq!(sql.count(&format!("events{run}")).await - rows_before, work.count);
    eprintln!("  INSERT … READ_STREAM: {reading}");
    reading
}
