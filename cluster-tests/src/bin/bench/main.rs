//! The benchmarks. `docs/benchmarks.md` gives the method.

mod applications;
mod bare_cursor;
mod debezium;
mod deployment;
mod disk;
mod interfaces;
mod kafka;
mod large_statement;
mod latency;
mod memory;
mod mirror;
mod outage;
mod postgres;
mod queries;
mod read_stream;
mod report;
mod scale;
mod shapes;
mod source;
mod throughput;

use std::path::PathBuf;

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
    /// Time and peak memory at ten times the data, and a restart with it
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
    /// Loads and backlogs of other documents, keys and changes, beside Debezium
    Shapes,
    /// Ten analytic queries, beside MongoDB's aggregation
    Queries,
    /// From a write until SQL sees it, while a large query runs
    BusyLatency,
    /// Small and large statements through each client, on one node and on three
    Interfaces,
    /// Disk use under steady updates. It takes an hour, and runs only if it is named
    Disk,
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
    /// A directory of Extended JSON files, one document a line, to make one more shape of
    #[arg(long, value_name = "DIR")]
    samples: Option<PathBuf>,
    /// Only the shapes with this in their name
    #[arg(long, value_name = "TEXT", default_value = "")]
    shape: String,
    /// How long the disk scenario runs
    #[arg(long, value_name = "N", default_value_t = 60)]
    minutes: u64,
}

impl Options {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() && scenario != Scenario::Disk || self.scenarios.contains(&scenario)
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
    let (options, figures) = (&options, &mut report);
    throughput::run(options, figures).await;
    for &scenario in Scenario::value_variants().iter().filter(|scenario| options.wants(**scenario)) {
        match scenario {
            // These share their data, and have run together.
            Scenario::Load | Scenario::Insert | Scenario::Update | Scenario::Elections | Scenario::Replicated => {}
            Scenario::Memory => memory::run(options, figures).await,
            Scenario::Latency => latency::run(figures).await,
            Scenario::BusyLatency => latency::run_beside_a_query(options, figures).await,
            Scenario::Failover => outage::run(Fault::Kill, figures).await,
            Scenario::Handover => {
                outage::run(Fault::Drain, figures).await;
                outage::run(Fault::Terminate, figures).await;
            }
            Scenario::Scale => scale::run(figures).await,
            Scenario::Mirror => mirror::run(options, figures).await,
            Scenario::Collections => mirror::run_many(options, figures).await,
            Scenario::Verify => mirror::run_verify(options, figures).await,
            Scenario::ReadStream => read_stream::run(options, figures).await,
            Scenario::LargeStatement => large_statement::run(options, figures).await,
            Scenario::Kafka => kafka::run(options, figures).await,
            Scenario::Postgres => postgres::run(options, figures).await,
            Scenario::Applications => applications::run(options, figures).await,
            Scenario::Shapes => shapes::run(options, figures).await,
            Scenario::Queries => queries::run(options, figures).await,
            Scenario::Interfaces => interfaces::run(options, figures).await,
            Scenario::Disk => disk::run(options, figures).await,
        }
    }
    print!("{report}");
}
