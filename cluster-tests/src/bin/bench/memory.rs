//! How time and peak memory depend on the amount of data: a load and a backlog, then ten times each. And a restart.

use std::time::{Duration, Instant};

use tailwater_cluster_tests::{eventually, order_id};

use crate::Options;
use crate::deployment::{Deployment, Lookup, sync};
use crate::report::{Reading, Report, mebibytes, thousands};
use crate::source::{Digest, Source, TABLE, Work};

const TIMES: u64 = 10;
/// Memory counts as flat, and time as linear, if they are off by no more than this factor.
const TOLERANCE: f64 = 1.25;
/// Nearly all that a log holds between two checkpoints.
const UPDATES_BEFORE_THE_KILL: u64 = 90_000;

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(TIMES * options.documents).await;
    let mut read = async |deployment: &Deployment, source: &Source, work: Work| -> Reading {
        let (reading, _) = deployment.read(source, work, Digest::of(&source.orders).await).await;
        eprintln!("  Tailwater: {reading}");
        let name = format!("{} of {}, for memory", work.name(), thousands(work.count as f64));
        report.readings(&name, "Tailwater", vec![reading]);
        reading
    };

    let first = Deployment::new(1);
    let work = source.fill(options.documents).await;
    let load = read(&first, &source, work).await;
    let work = source.insert(options.backlog()).await;
    let backlog = read(&first, &source, work).await;
    let work = source.insert(TIMES * options.backlog()).await;
    let long_backlog = read(&first, &source, work).await;
    drop(first);
    let (work, large) = (source.fill(TIMES * options.documents).await, Deployment::new(1));
    let large_load = read(&large, &source, work).await;

    for (what, small, large) in [("load", load, large_load), ("insert backlog", backlog, long_backlog)] {
        let growth = large.peak_bytes as f64 / small.peak_bytes as f64;
        let figure = format!("{} → {}, {growth:.2}×", mebibytes(small.peak_bytes), mebibytes(large.peak_bytes));
        let measure = format!("Peak memory at ten times the {what}");
        report.target(&measure, &figure, &format!("flat: at most {TOLERANCE}×"), Some(growth <= TOLERANCE));
        let times = TIMES as f64 * small.per_second / large.per_second;
        let (measure, limit) = (format!("Time at ten times the {what}"), TIMES as f64 * TOLERANCE);
        report.target(&measure, &format!("{times:.1}×"), &format!("linear: at most {limit}×"), Some(times <= limit));
    }
    let took = restart(&large, &source, work.count).await;
    let measure = format!("Restart after SIGKILL with {} rows", thousands(work.count as f64));
    report.target(&measure, &format!("serving in {took:.2?}"), "3 s", Some(took <= Duration::from_secs(3)));
}

/// From the start of the process until it answers a lookup.
async fn restart(deployment: &Deployment, source: &Source, rows: u64) -> Duration {
    let node = &deployment.cluster[0];
    node.start().await;
    node.sql().await.alter(TABLE, "RESUME").await;
    source.update(UPDATES_BEFORE_THE_KILL.min(rows)).await;
    sync(&node.sql().await, TABLE).await;
    node.kill();
    let started = Instant::now();
    node.start().await;
    let lookup = Lookup::prepare(node).await;
    assert!(eventually("a lookup", async || lookup.finds(order_id(rows - 1)).await).await);
    started.elapsed()
}
