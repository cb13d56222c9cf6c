//! From MongoDB's acknowledgement of a write until a point lookup returns it.
//!
//! Writes go out on a fixed schedule and each sample is timed by a task of its own, so a stall is counted by every
//! sample that it delays and does not thin them out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::RawDocumentBuf;
use tailwater_cluster_tests::{PATIENCE, order, order_id};
use tokio::task::JoinSet;

use crate::Options;
use crate::deployment::{Deployment, Lookup};
use crate::report::{Report, percentile, thousands};
use crate::source::Source;

const PRELOADED: u64 = 20_000;
const WRITES_PER_SECOND: u32 = 1000;
/// On two cores MongoDB cannot keep up with the full rate beside a large query, and its own queue would be measured.
const BUSY_WRITES_PER_SECOND: u32 = 500;
const WARM_UP_SECONDS: u64 = 3;
const SECONDS: u64 = 30;
/// Looking up every write would make the lookups the load.
const SAMPLE_EVERY: u64 = 10;
const CONNECTIONS: usize = 8;

/// It sorts and groups every row, on all the query threads.
const LARGE_QUERY: &str = "SELECT count(*) FROM (SELECT doc.tracking::TEXT AS tracking, \
    rank() OVER (PARTITION BY doc.customer.postcode::TEXT ORDER BY doc.amount::DOUBLE PRECISION) AS place FROM orders) t WHERE place = 1";

pub async fn run(report: &mut Report) {
    let (p50, p99, rate) = measure(PRELOADED, WRITES_PER_SECOND, None).await;
    let figure = format!("p50 {p50:.1?}, p99 {p99:.1?} at {} writes/s", thousands(rate));
    let met = p50 <= Duration::from_millis(5) && p99 <= Duration::from_millis(25) && keeps_up(rate, WRITES_PER_SECOND);
    report.target("Acknowledged write → visible in SQL", &figure, "p50 5 ms, p99 25 ms at 1,000 writes/s", Some(met));
}

pub async fn run_beside_a_query(options: &Options, report: &mut Report) {
    let (p50, p99, rate) = measure(options.documents, BUSY_WRITES_PER_SECOND, Some(LARGE_QUERY)).await;
    let figure = format!("p50 {p50:.1?}, p99 {p99:.1?} at {} writes/s", thousands(rate));
    let met = p99 <= Duration::from_millis(100) && keeps_up(rate, BUSY_WRITES_PER_SECOND);
    report.target("Write → visible, while a large query runs", &figure, "p99 100 ms at 500 writes/s", Some(met));
}

fn keeps_up(rate: f64, wanted: u32) -> bool {
    rate >= 0.99 * f64::from(wanted)
}

/// The median, the 99th percentile, and the rate of writes. `query` is repeated all the while.
async fn measure(preloaded: u64, per_second: u32, query: Option<&'static str>) -> (Duration, Duration, f64) {
    let mut source = Source::start(preloaded).await;
    source.fill(preloaded).await;
    let deployment = Deployment::following(1, &source).await;
    let lookups = (0..CONNECTIONS).map(async |_| Arc::new(Lookup::prepare(&deployment.cluster[0]).await));
    let lookups = futures::future::join_all(lookups).await;
    let orders = source.orders.clone_with_type::<RawDocumentBuf>();
    source.settle(&deployment.processes()).await;

    let (sql, mut background) = (deployment.cluster.sql().await, JoinSet::new());
    if let Some(query) = query {
        background.spawn(async move { while sql.client().batch_execute(query).await.is_ok() {} });
    }
    let mut schedule = tokio::time::interval(Duration::from_secs(1) / per_second);
    let (mut writes, warm_up, started) = (JoinSet::new(), WARM_UP_SECONDS * u64::from(per_second), Instant::now());
    for write in 0..warm_up + SECONDS * u64::from(per_second) {
        schedule.tick().await;
        let (orders, number) = (orders.clone(), preloaded + write);
        let lookup =
            (write % SAMPLE_EVERY == 0).then(|| lookups[(write / SAMPLE_EVERY) as usize % CONNECTIONS].clone());
        writes.spawn(async move {
            orders.insert_one(order(number)).await.expect("an insert");
            let acknowledged = Instant::now();
            let Some(lookup) = lookup else { return (acknowledged, None) };
            while !lookup.finds(order_id(number)).await.expect("an answer") {
                assert!(acknowledged.elapsed() < PATIENCE, "order {number} never became visible");
            }
            (acknowledged, (write >= warm_up).then(|| acknowledged.elapsed()))
        });
    }
    let (acknowledged, samples): (Vec<_>, Vec<_>) = writes.join_all().await.into_iter().unzip();
    let rate = acknowledged.len() as f64 / (*acknowledged.iter().max().expect("writes") - started).as_secs_f64();
    let mut samples: Vec<_> = samples.into_iter().flatten().collect();
    assert!(background.try_join_next().is_none(), "the large query failed");
    drop(background);
    deployment.check(&source).await;
    (percentile(&mut samples, 50), percentile(&mut samples, 99), rate)
}
