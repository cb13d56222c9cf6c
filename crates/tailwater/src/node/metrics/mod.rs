//! Prometheus metrics. A node reports on itself and on the tables that it leads, from what it has in memory, and only
//! when it is scraped. What has to be asked of others gets a short time, and is left out if it is late.

mod history;
mod machine;
mod sheet;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Deserialize;
use tailwater_consensus::{Group, GroupId, blocking};
use tailwater_ingest::Context;
use tailwater_model::{Error, ErrorKind, Result, UnixMillis};

use self::history::Histories;
use self::sheet::{Sheet, labels};
use self::tables::Tally;
use super::member::Member;
use super::{Node, NodeOptions, Topic};

/// How long a scrape waits for a source or for another node.
const PATIENCE: Duration = Duration::from_secs(1);
/// A leader that has been silent for longer has been replaced, or cannot commit.
const LIVE_WITHIN: Duration = Duration::from_secs(2);

pub struct Metrics {
    started: UnixMillis,
    memory_budget_bytes: usize,
    max_tables: usize,
    commits: Histogram,
    tally: Mutex<Tally>,
    histories: Histories,
}

impl Metrics {
    pub fn new(options: &NodeOptions) -> Arc<Self> {
        Arc::new(Self {
            started: UnixMillis::now(),
            memory_budget_bytes: options.memory_bytes,
            max_tables: options.metrics_tables,
            commits: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            tally: Mutex::default(),
            histories: Histories::default(),
        })
    }

    pub fn observe_commits(&self, ingest: &Context) {
        let commits = self.commits.clone();
        ingest.commit_observer.get_or_init(|| Box::new(move |took| commits.observe(took.as_secs_f64())));
    }
}

impl Node {
    /// In the OpenMetrics text format.
    pub async fn metrics(&self) -> Result<String> {
        let (member, metrics) = (self.member.clone(), self.metrics.clone());
        let (mut sheet, lags) = blocking(move || {
            let mut sheet = Sheet::default();
            let lags = tables::read(&member, &mut metrics.tally.lock(), metrics.max_tables, &mut sheet);
            machine::read(&member, &metrics, &mut sheet);
            Ok((sheet, lags))
        })
        .await?;
        let histories = self.metrics.histories.read(&self.member, &lags, &mut sheet);
        let ((), applications) = tokio::join!(histories, self.applications());

        let of = |found: &Application| Some((labels([("application", &found.application_name)]), found.events? as f64));
        sheet.series("tailwater_application_events_total", "Events delivered.", applications.iter().filter_map(of));
        let of =
            |found: &Application| (labels([("application", &found.application_name), ("state", &found.state)]), 1.0);
        sheet.series("tailwater_application_state", "1 for each application's state.", applications.iter().map(of));

        let mut registry = Registry::default();
        let help = "From the proposal of a shard's entry until it is durable on a quorum and applied";
        registry.register("tailwater_commit_duration_seconds", help, self.metrics.commits.clone());
        registry.register_collector(Box::new(sheet));
        blocking(move || {
            let mut text = String::new();
            let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
            encoded.map(|()| text).map_err(|_| Error::new(ErrorKind::Internal, "cannot encode the metrics"))
        })
        .await
    }

    /// Only the catalog's leader reports them, so that each is counted once.
    async fn applications(&self) -> Vec<Application> {
        if !self.member.consensus.group(GroupId::Catalog).is_some_and(|catalog| leads(&self.member, &catalog)) {
            return Vec::new();
        }
        let lines = self.overview(Topic::Applications, PATIENCE).await.unwrap_or_default();
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

#[derive(Deserialize)]
struct Application {
    application_name: String,
    state: String,
    events: Option<u64>,
}

fn leads(member: &Member, group: &Group) -> bool {
    group.live_leader(LIVE_WITHIN) == Some(member.id())
}
