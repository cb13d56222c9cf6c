//! The command line.

mod cluster;
mod connection;
mod drill;
mod format;
mod probe;
mod script;
mod serve;
mod shell;
mod signals;
mod sql;
mod terminal;

use clap::Parser;
use tailwater_model::Result;

pub use terminal::report;

/// Keeps SQL tables in step with MongoDB, exactly once.
#[derive(Parser)]
#[command(name = "tailwater", version)]
pub enum Command {
    /// Runs a node. With no flags, a whole cluster of one
    Serve(Box<serve::Serve>),
    /// Runs statements from a flag, a file, a pipe or a shell
    Sql(sql::Sql),
    /// Shows the cluster, and takes nodes out of it
    Cluster(cluster::Cluster),
    /// Rehearses a failover: takes a worker out and back, checks its tables, and reports the pause
    Drill(drill::Drill),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Sql(command) => command.run().await,
            Self::Cluster(command) => command.run().await,
            Self::Drill(command) => command.run().await,
        }
    }
}
