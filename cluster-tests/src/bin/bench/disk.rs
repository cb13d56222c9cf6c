//! Whether the data directory stays small under steady updates to random rows.

use std::path::Path;
use std::time::{Duration, Instant};

use bson::doc;
use rand::prelude::*;
use tailwater_cluster_tests::order_id;

use crate::Options;
use crate::deployment::Deployment;
use crate::report::{Report, mebibytes, thousands};
use crate::source::Source;

const UPDATES_PER_STATEMENT: usize = 100;
const STATEMENT_INTERVAL: Duration = Duration::from_millis(50);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(options.documents).await;
    source.fill(options.documents).await;
    let deployment = Deployment::following(1, &source).await;
    let directory = deployment.cluster[0].data_dir();

    let (length, random) = (Duration::from_mins(options.minutes), &mut SmallRng::seed_from_u64(9));
    let (started, mut schedule) = (Instant::now(), tokio::time::interval(STATEMENT_INTERVAL));
    let (mut sizes, mut updates) = (Vec::new(), 0);
    while started.elapsed() < length {
        schedule.tick().await;
        let ids: Vec<_> =
            (0..UPDATES_PER_STATEMENT).map(|_| order_id(random.random_range(0..options.documents))).collect();
        let updated = source.orders.update_many(doc! {"_id": {"$in": ids}}, doc! {"$inc": {"revision": 1}}).await;
        updates += updated.expect("updating orders").modified_count;
        if started.elapsed() >= SAMPLE_INTERVAL * sizes.len() as u32 {
            sizes.push(bytes_in(directory));
            if sizes.len() % 12 == 0 {
                let (all, shards) = (bytes_in(directory), bytes_in(&directory.join("shards")));
                eprintln!("  {} min: {}, of which rows {}", sizes.len() / 12, mebibytes(all), mebibytes(shards));
            }
        }
    }
    deployment.check(&source).await;

    // A load writes each row once, in order, as a full compaction would.
    let fresh = Deployment::following(1, &source).await;
    let compacted = bytes_in(&fresh.cluster[0].data_dir().join("shards"));
    let (first, second) = sizes.split_at(sizes.len() / 2);
    let [first, second] = [first, second].map(|half| half.iter().copied().max().unwrap_or_default());
    let times = |bytes| bytes as f64 / compacted as f64;
    let last = sizes.last().copied().unwrap_or_default();
    let figure = format!(
        "{:.2}× the compacted {}; at most {:.2}× in the first half and {:.2}× in the second",
        times(last),
        mebibytes(compacted),
        times(first),
        times(second)
    );
    let measure = format!("Disk after {} updates in {} minutes", thousands(updates as f64), options.minutes);
    report.target(
        &measure,
        &figure,
        "bounded, within 2×",
        Some(times(last) <= 2.0 && times(second) <= 1.25 * times(first)),
    );
}

/// A file that is deleted meanwhile counts as nothing.
fn bytes_in(directory: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_in(&entry.path()),
        found => found.map_or(0, |file| std::os::unix::fs::MetadataExt::blocks(&file) * 512),
    };
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(size).sum()
}
