//! Whether more workers share the work: the same writes to 60 collections, on three workers and then on six.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use bson::Document;
use futures::future::join_all;
use mongodb::Collection;
use tailwater_cluster_tests::{Sql, eventually_within, insert_orders};

use crate::deployment::{Deployment, assert_holds, sync};
use crate::report::{Report, micros_each};
use crate::source::{DATABASE, Digest, Source};

const COLLECTIONS: u64 = 60;
/// Each round inserts this many orders into each collection: 3,000 a second in all.
const ORDERS_PER_ROUND: u64 = 10;
const ROUND: Duration = Duration::from_millis(200);
const WARM_UP_ROUNDS: u64 = 25;
const TIMED_ROUNDS: u64 = 100;
const REBALANCE_LIMIT: Duration = Duration::from_secs(600);

struct Workload {
    collections: Vec<Collection<Document>>,
    rounds_written: u64,
}

pub async fn run(report: &mut Report) {
    let source = Source::start(0).await;
    let mut deployment = Deployment::new(3);
    deployment.cluster.start().await;
    let sql = deployment.cluster.sql().await;
    let mut workload = Workload { collections: Vec::new(), rounds_written: 0 };
    for table in (0..COLLECTIONS).map(|index| format!("orders_{index}")) {
        let namespace = format!("{DATABASE}.{table}");
        workload.collections.push(source.mongo.create_collection(&namespace).await);
        sql.follow(&source.mongo, &namespace, &table).await;
    }

    let three = workload.busiest_micros_each(&source, &deployment, &sql).await;
    for _ in 0..3 {
        deployment.cluster.add("worker");
    }
    deployment.cluster.start().await;
    let six = workload.busiest_micros_each(&source, &deployment, &sql).await;
    for collection in &workload.collections {
        assert_holds(&sql, collection.name(), Digest::of(collection).await).await;
    }

    let figure = format!("{three:.1} µs → {six:.1} µs, falls {:.2}×", three / six);
    let measure = "The busiest worker's CPU per change, 60 collections, 3 → 6 workers";
    report.target(measure, &figure, "falls 1.7×", Some(three / six >= 1.7));
}

impl Workload {
    /// Once placement has come to rest under the writes: the most CPU that a worker uses, over all changes.
    async fn busiest_micros_each(&mut self, source: &Source, deployment: &Deployment, sql: &Sql) -> f64 {
        let (client, processes) = (deployment.client(0).await, deployment.processes());
        let placement = async || {
            let shards = client.cluster_status().await?.shards.into_iter();
            anyhow::Ok(shards.map(|shard| (shard.settled, shard.leader, shard.replicas)).collect::<Vec<_>>())
        };
        eventually_within(REBALANCE_LIMIT, "every worker to lead, and shards to stay put", async || {
            let before = placement().await?;
            self.write(WARM_UP_ROUNDS, sql).await;
            let leaders: HashSet<_> = before.iter().filter_map(|shard| Some(&shard.1.as_ref()?.address)).collect();
            ensure!(leaders.len() == processes.len() && before.iter().all(|shard| shard.0), "{before:?}");
            ensure!(placement().await? == before, "shards are moving");
            Ok(())
        })
        .await;
        source.settle(&[]).await;

        let before: Vec<_> = processes.iter().map(|process| process.cpu_time()).collect();
        self.write(TIMED_ROUNDS, sql).await;
        let changes = TIMED_ROUNDS * ORDERS_PER_ROUND * COLLECTIONS;
        let used =
            processes.iter().zip(before).map(|(process, before)| micros_each(process.cpu_time() - before, changes));
        let used: Vec<_> = used.collect();
        eprintln!("  µs of CPU per change on each of {} workers: {used:.1?}", used.len());
        used.into_iter().fold(0.0, f64::max)
    }

    /// Returns when every table has caught up.
    async fn write(&mut self, rounds: u64, sql: &Sql) {
        let mut schedule = tokio::time::interval(ROUND);
        for _ in 0..rounds {
            schedule.tick().await;
            let first = self.rounds_written * ORDERS_PER_ROUND;
            join_all(self.collections.iter().map(|it| insert_orders(it, first..first + ORDERS_PER_ROUND))).await;
            self.rounds_written += 1;
        }
        for collection in &self.collections {
            sync(sql, collection.name()).await;
        }
    }
}
