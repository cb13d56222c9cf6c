//! Debezium's MongoDB and Postgres connectors, through the script in `peers/debezium`.

use std::process::Command;

use anyhow::Context;
use serde::Deserialize;
use tailwater_cluster_tests::{Process, eventually_within, scratch_dir};
use tempfile::TempDir;

use crate::deployment::READ_LIMIT;
use crate::report::Reading;
use crate::source::{Kind, NAMESPACE, Source, Work};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/debezium/drain");

/// A connector that keeps its position from one piece of work to the next.
pub struct Debezium {
    state: TempDir,
}

#[derive(Deserialize)]
struct Outcome {
    events: u64,
    operation: String,
    per_second: f64,
    cpu_us_per_event: f64,
    peak_rss_mb: u64,
}

impl Debezium {
    pub fn new() -> Self {
        Self { state: scratch_dir() }
    }

    pub async fn read(&self, source: &Source, work: Work) -> Reading {
        source.settle(&[]).await;
        self.drain(source.mongo.url(), NAMESPACE, work.kind, work.count, &[]).await
    }

    /// Reads `count` rows or changes of one kind. The settings are Debezium's, as `key=value`.
    pub async fn drain(&self, url: &str, object: &str, kind: Kind, count: u64, settings: &[String]) -> Reading {
        let mut command = Command::new(SCRIPT);
        command.args([url, object, &count.to_string()]).arg(self.state.path()).args(settings);
        let process = Process::new("debezium");
        process.spawn(command);
        let status = eventually_within(READ_LIMIT, "Debezium", async || process.exit_status().context("reading")).await;
        assert!(status.success(), "Debezium failed ({status}); --skip-debezium leaves it out");
        let outcome: Outcome = process.log().lines().find_map(|line| serde_json::from_str(line).ok()).expect("figures");
        let operation = match kind {
            Kind::Load => "r",
            Kind::Inserts => "c",
            Kind::Updates => "u",
            Kind::Deletes => "d",
        };
        assert_eq!((outcome.events, outcome.operation.as_str()), (count, operation), "Debezium read other events");
        Reading {
            per_second: outcome.per_second,
            cpu_micros_each: outcome.cpu_us_per_event,
            peak_bytes: outcome.peak_rss_mb << 20,
        }
    }
}
