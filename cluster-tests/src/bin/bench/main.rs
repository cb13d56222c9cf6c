//! The benchmarks. `docs/benchmarks.md` gives the method.

mod applications;
mod bare_cursor;
mod debezium;
mod deployment;
mod kafka;
mod large_statement;
mod latency;
mod memory;
mod mirror;
mod outage;
mod postgres;
mod read_stream;
mod report;
mod scale;
mod source;
mod throughput;

use clap::{Parser, ValueEnum, value_parser};

use crate::outage::Fault;
use crate::report::Report;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// The initial load, beside Debezium and a bare cursor
    Load,
    /// A backlog of inserts, likewise
    Insert,
    /// A backlog of updates, likewise
    Update,
    /// Peak memory at ten times the data
    Memory,
    /// From an acknowledged write until SQL sees it, at 1,000 writes a second
    Latency,
    /// The pause when a shard's leader is killed
    Failover,
    /// The pause when it is drained, or stopped with SIGTERM
    Handover,
    /// Elections during a load on three nodes
    Elections,
    /// The backlog of updates on three replicas
    Replicated,
    /// The busiest worker's CPU for 60 collections, on three workers and on six
    Scale,
    /// The backlog of updates over 1,000 collections, beside the same in one
    Mirror,
    /// Mirrors of 1,000 and of 10,000 small collections: the time to catch up, and the cost at rest
    Collections,
    /// VERIFY on a table with three planted differences
    Verify,
    /// A MongoDB backlog through INSERT … READ_STREAM, beside Debezium
    ReadStream,
    /// Memory in a statement over ten million rows
    LargeStatement,
    /// Kafka JSON into a table, beside a bare consumer
    Kafka,
    /// A Postgres load and backlog, beside Debezium and pg_recvlogical
    Postgres,
    /// MongoDB to MongoDB beside mongodump, and a backlog into files beside Debezium
    Applications,
}

/// Runs the benchmarks. Progress goes to standard error, and Markdown tables to standard output.
#[derive(Parser)]
#[command(name = "./dev bench", bin_name = "./dev bench")]
struct Options {
    /// What to run [default: everything]
    #[arg(value_name = "SCENARIO", ignore_case = true)]
    scenarios: Vec<Scenario>,
    /// Documents in the load. A backlog has 60% as many changes
    // Debezium's clock starts after its first batch of 8,192, so a backlog has to be longer than that.
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(20_000..=100_000_000))]
    documents: u64,
    /// How often each side reads each load and backlog. The tables show the run with the median rate
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Leaves Debezium out, and with it the need for Java
    #[arg(long)]
    skip_debezium: bool,
}

impl Options {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }

    fn wants_any(&self, scenarios: &[Scenario]) -> bool {
        scenarios.iter().any(|&scenario| self.wants(scenario))
    }

    fn backlog(&self) -> u64 {
        self.documents * 6 / 10
    }
}

#[tokio::main]
async fn main() {
    if let Ok(task) = std::env::var(bare_cursor::TASK_VARIABLE) {
        return bare_cursor::read_as_child(&task).await;
    }
    let options = Options::parse();
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean nothing. ./dev bench uses the release build.");
    }
    let mut report = Report::default();
    throughput::run(&options, &mut report).await;
    if options.wants(Scenario::Memory) {
        memory::run(&options, &mut report).await;
    }
    if options.wants(Scenario::Latency) {
        latency::run(&mut report).await;
    }
    if options.wants(Scenario::Failover) {
        outage::run(Fault::Kill, &mut report).await;
    }
    if options.wants(Scenario::Handover) {
        outage::run(Fault::Drain, &mut report).await;
        outage::run(Fault::Terminate, &mut report).await;
    }
    if options.wants(Scenario::Scale) {
        scale::run(&mut report).await;
    }
    if options.wants(Scenario::Mirror) {
        mirror::run(&options, &mut report).await;
    }
    if options.wants(Scenario::Collections) {
        mirror::run_many(&options, &mut report).await;
    }
    if options.wants(Scenario::Verify) {
        mirror::run_verify(&options, &mut report).await;
    }
    if options.wants(Scenario::ReadStream) {
        read_stream::run(&options, &mut report).await;
    }
    if options.wants(Scenario::LargeStatement) {
        large_statement::run(&options, &mut report).await;
    }
    if options.wants(Scenario::Kafka) {
        kafka::run(&options, &mut report).await;
    }
    if options.wants(Scenario::Postgres) {
        postgres::run(&options, &mut report).await;
    }
    if options.wants(Scenario::Applications) {
        applications::run(&options, &mut report).await;
    }
    print!("{report}");
}
