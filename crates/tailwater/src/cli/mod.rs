//! The command line.

mod addresses;
mod cluster;
mod connection;
mod diagnosis;
mod drill;
mod format;
mod ingest;
mod logging;
mod mirror;
mod probe;
mod quoting;
mod script;
mod serve;
mod shell;
mod signals;
mod sql;
mod terminal;
mod vocabulary;

use clap::{CommandFactory, Parser};
use tailwater_model::{Error, Result};

/// Keeps SQL tables in step with MongoDB, Cosmos DB, Postgres and Kafka, exactly once.
#[derive(Parser)]
#[command(
    name = "tailwater",
    version,
    after_help = "Examples:
  tailwater serve &
  tailwater mirror mongodb://localhost:27017 'app.$' --enable-images
  tailwater sql -e 'SELECT doc.status, count(*) FROM app.orders GROUP BY 1'"
)]
pub enum Command {
    /// Runs a node. With no flags, a whole cluster of one
    #[command(after_help = "Examples:
  tailwater serve
  tailwater serve --data-dir /var/lib/tailwater --memory 8GiB --log-format json
  tailwater serve --listen 127.0.0.2:7410 --pg-listen 127.0.0.2:7432 --http-listen 127.0.0.2:7480 \\
    --data-dir second --peers 127.0.0.1:7410")]
    Serve(Box<serve::Serve>),

    /// Mirrors a MongoDB database, and shows progress until it has caught up
    #[command(after_help = "The password comes from a prompt, or from TAILWATER_SOURCE_PASSWORD.

Examples:
  tailwater mirror mongodb://localhost:27017 'app.$' --enable-images
  tailwater mirror mongodb+srv://db.example.com 'app.$' --user reader --exclude 'app.tmp$, app.log'
  tailwater mirror mongodb://localhost:27017 'bank.accounts, bank.ledger' --name books --consistent")]
    Mirror(mirror::Mirror),

    /// Runs statements from a flag, a file, a pipe or a shell
    #[command(after_help = "Examples:
  tailwater sql
  tailwater sql -e 'SELECT table_name, state, lag_seconds FROM information_schema.cdc_ingests'
  tailwater sql --format csv -e 'SELECT _id, doc.total FROM app.orders' > orders.csv
  tailwater sql -f setup.sql --server a:7410,b:7410 --tls-ca ca.crt")]
    Sql(sql::Sql),

    /// Shows the cluster, and takes nodes out of it
    #[command(after_help = "Examples:
  tailwater cluster status
  tailwater cluster drain worker-3:7410
  tailwater cluster remove worker-3:7410")]
    Cluster(cluster::Cluster),

    /// Rehearses a failover: takes a worker out and back, checks its tables, and reports the pause
    #[command(after_help = "Examples:
  tailwater drill
  tailwater drill --node worker-2:7410 --timeout 30m")]
    Drill(drill::Drill),

    /// Prints a script that completes these commands in your shell
    #[command(after_help = "Examples:
  source <(tailwater completions bash)
  tailwater completions zsh > ~/.zfunc/_tailwater
  tailwater completions fish > ~/.config/fish/completions/tailwater.fish")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Mirror(command) => command.run().await,
            Self::Sql(command) => command.run().await,
            Self::Cluster(command) => command.run().await,
            Self::Drill(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "tailwater", &mut script);
                terminal::print(&String::from_utf8_lossy(&script)).map(drop)
            }
        }
    }

    /// What tells of this command's failure.
    pub fn reporter(&self) -> fn(&Error) {
        match self {
            Self::Serve(command) if command.logging.is_json() => logging::report,
            _ => terminal::report,
        }
    }
}
