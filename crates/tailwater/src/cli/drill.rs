use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::Args;
use futures::FutureExt;
use futures::future::try_join_all;
use tailwater_client::Client;
use tailwater_model::{ClusterStatus, Error, ErrorKind, NodeState, Result};

use super::connection::Connection;
use super::ingest::Ingest;
use super::signals::StopSignals;
use super::terminal::{print_line, report};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Replicas that a shard needs to keep a majority without one of them.
const REPLICAS_TO_LOSE_ONE: usize = 3;

#[derive(Args)]
pub struct Drill {
    /// The worker to take out [default: the one that leads the most tables]
    #[arg(long, env = "TAILWATER_NODE")]
    node: Option<String>,

    /// How long the worker may take to drain, and again to come back
    #[arg(long, env = "TAILWATER_TIMEOUT", value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

impl Drill {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.open().await?;
        let (status, ingests) = (client.cluster_status().await?, Ingest::all(&client).await?);
        check_health(&status, &ingests)?;
        let (node, tables) = choose_worker(&status, ingests, self.node)?;
        Rehearsal { client, node, tables, timeout: self.timeout }.run().await
    }
}

fn refusal(cause: String, hint: &str) -> Error {
    Error::new(ErrorKind::WrongState, format!("no drill was run: {cause}")).with_hint(hint)
}

fn check_health(status: &ClusterStatus, ingests: &[Ingest]) -> Result<()> {
    if let Some(node) = status.nodes.iter().find(|node| matches!(node.state, NodeState::Down | NodeState::Draining)) {
        let cause = format!("node {} is {}", node.peer, node.state.as_str());
        return Err(refusal(cause, "Wait until it is up or drained, or forget it with `tailwater cluster remove`"));
    }
    if let Some(shard) = status.shards.iter().find(|shard| shard.leader.is_none() || !shard.settled) {
        let cause = format!("shard {} is moving, or has no leader", shard.shard);
        return Err(refusal(cause, "Wait until `tailwater cluster status` shows it as settled"));
    }
    if let Some(shard) = status.shards.iter().find(|shard| shard.replicas.len() < REPLICAS_TO_LOSE_ONE) {
        let cause =
            format!("the cluster cannot lose a worker, as shard {} is on {}", shard.shard, shard.replicas.len());
        return Err(refusal(cause, "It takes three workers, in a cluster created with --replicas 3 or more"));
    }
    match ingests.iter().find(|ingest| matches!(ingest.state.as_str(), "loading" | "retrying" | "error")) {
        Some(ingest) => Err(refusal(ingest.describe(), "Wait until it is streaming, or pause it")),
        None => Ok(()),
    }
}

/// The worker to take out, and the streaming tables that it leads.
fn choose_worker(status: &ClusterStatus, ingests: Vec<Ingest>, named: Option<String>) -> Result<(String, Vec<Ingest>)> {
    let mut led: BTreeMap<String, Vec<Ingest>> = BTreeMap::new();
    for ingest in ingests.into_iter().filter(Ingest::is_streaming) {
        if let Some(worker) = ingest.worker.clone() {
            led.entry(worker).or_default().push(ingest);
        }
    }
    let Some(named) = named else {
        let busiest = led.into_iter().max_by_key(|(_, tables)| tables.len());
        return busiest
            .ok_or_else(|| refusal("no table is streaming".to_owned(), "Resume one, for the drill to watch"));
    };
    if !status.nodes.iter().any(|node| node.peer.address == named) {
        return Err(refusal(format!("there is no node {named}"), "`tailwater cluster status` shows their names"));
    }
    led.remove_entry(&named).ok_or_else(|| {
        refusal(format!("{named} leads no streaming table"), "Leave --node out to take the worker that leads the most")
    })
}

struct Rehearsal {
    client: Client,
    node: String,
    tables: Vec<Ingest>,
    timeout: Duration,
}

impl Rehearsal {
    async fn run(&self) -> Result<()> {
        let Self { client, node, .. } = self;
        // The tables of a shard change hands together, so one of each is watched all the time.
        let watched: BTreeMap<_, _> = self.tables.iter().map(|table| (table.shard, table)).collect();
        let usual = try_join_all(watched.values().map(|table| table.round(client))).await?.into_iter().max();
        // It changes nothing, and shows that the token will be able to bring the worker back.
        client.undrain(node).await?;
        print_line(format_args!("The cluster is healthy. Tables led by {node}: {}.", self.tables.len()))?;

        let mut signals = StopSignals::catch()?;
        let drain = client.drain_keeping_replicas(node).shared();
        let moving = Cell::new(true);
        let probes = try_join_all(watched.values().map(|table| table.longest_round(client, || moving.get())));
        let moves = async {
            self.out_and_back(drain.clone()).await?;
            moving.set(false);
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = async { tokio::try_join!(probes, moves) } => outcome,
            () = signals.received() => Err(Error::new(ErrorKind::Cancelled, "it was interrupted")),
        };
        let longest = match outcome {
            Ok((rounds, ())) => rounds.into_iter().max(),
            Err(error) => return Err(self.recover(drain, error.context("the drill failed")).await),
        };
        tokio::select! {
            checked = self.verify_tables() => checked.map_err(|error| error.context("the drill failed"))?,
            () = signals.received() => return Err(Error::new(ErrorKind::Cancelled, "the checks were interrupted")),
        }
        let [longest, usual] = [longest, usual].map(|round| round.unwrap_or_default().as_millis());
        print_line("Its tables are streaming and equal to their sources, with no reload.")?;
        print_line(format_args!("Longest pause: {longest} ms (a SYNC and a query took {usual} ms before the drill)."))?;
        print_line("The drill passed.")
    }

    async fn out_and_back(&self, drain: impl Future<Output = Result<()>>) -> Result<()> {
        print_line(format_args!("Draining {}.", self.node))?;
        let took = self.in_time("drain", drain).await?;
        self.check_tables().await?;
        print_line(format_args!("Drained in {:.1} s. Bringing it back.", took.as_secs_f64()))?;
        let took = self.in_time("come back", self.bring_back()).await?;
        print_line(format_args!("Back in {:.1} s.", took.as_secs_f64()))
    }

    async fn bring_back(&self) -> Result<()> {
        self.client.undrain(&self.node).await?;
        loop {
            let status = self.client.cluster_status().await?;
            let is_up = status.nodes.iter().any(|node| node.peer.address == self.node && node.state == NodeState::Up);
            let mut shards = status.shards.iter();
            if is_up && shards.all(|shard| shard.settled && shard.replicas.len() >= REPLICAS_TO_LOSE_ONE) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn in_time(&self, step: &str, work: impl Future<Output = Result<()>>) -> Result<Duration> {
        let start = Instant::now();
        tokio::time::timeout(self.timeout, work).await.map_err(|_| {
            let limit = humantime::format_duration(self.timeout);
            Error::new(ErrorKind::Timeout, format!("{} did not {step} within {limit}", self.node))
                .with_hint("Look at `tailwater cluster status`, or allow longer with --timeout")
        })??;
        Ok(start.elapsed())
    }

    async fn check_tables(&self) -> Result<()> {
        // Before SYNC too, which would wait a reload out.
        let listed = Ingest::all(&self.client).await?;
        for table in &self.tables {
            table.find_in(&listed)?.round(&self.client).await?;
        }
        let listed = Ingest::all(&self.client).await?;
        self.tables.iter().try_for_each(|table| match table.find_in(&listed)? {
            now if now.is_streaming() => Ok(()),
            now => Err(Error::new(ErrorKind::WrongState, now.describe())),
        })
    }

    async fn verify_tables(&self) -> Result<()> {
        self.check_tables().await?;
        for table in &self.tables {
            table.verify(&self.client).await?;
        }
        Ok(())
    }

    /// A drain that is still on its way could land after an undrain, so the last undrain comes after its end.
    async fn undo(&self, mut drain: impl Future<Output = Result<()>> + Unpin) -> Result<()> {
        loop {
            let has_ended = tokio::time::timeout(POLL_INTERVAL, &mut drain).await.is_ok();
            self.client.undrain(&self.node).await?;
            if has_ended {
                return Ok(());
            }
        }
    }

    /// Brings the worker back after a failure, and returns the error to end with.
    async fn recover(&self, drain: impl Future<Output = Result<()>> + Unpin, failure: Error) -> Error {
        let node = &self.node;
        match self.undo(drain).await {
            Ok(()) => Error { message: format!("{}; {node} takes work again", failure.message), ..failure },
            Err(cause) => {
                report(&failure);
                cause
                    .context(format_args!("{node} may still be drained"))
                    .with_hint(format!("Run `tailwater cluster undrain {node}`"))
            }
        }
    }
}
