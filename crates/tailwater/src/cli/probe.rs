//! What a drill watches: the state of each table, and how long a new write takes to become readable.

use std::time::{Duration, Instant};

use serde::Deserialize;
use tailwater_client::Client;
use tailwater_model::{Error, ErrorKind, Result};

use super::ingest::{Ingest, bounded};
use super::quoting::table_name;

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
struct Differences {
    missing: u64,
    extra: u64,
    different: u64,
}

impl Ingest {
    /// This table in a later listing. It is an error if the table has gone, or has been loaded again since.
    pub fn find_in<'a>(&self, later: &'a [Self]) -> Result<&'a Self> {
        let failure = |what| Error::new(ErrorKind::WrongState, format!("table {} {what}", self.name()));
        let same =
            later.iter().find(|other| other.table_name == self.table_name && other.table_schema == self.table_schema);
        match same {
            None => Err(failure("has gone")),
            Some(now) if now.state == "loading" || now.rows_loaded != self.rows_loaded => Err(failure("was reloaded")),
            Some(now) => Ok(now),
        }
    }

    /// Waits until the table holds all that the source has committed, reads it, and returns how long that took.
    pub async fn round(&self, client: &Client) -> Result<Duration> {
        let sql = format!("SYNC CDC TABLE {0}; SELECT * FROM {0} LIMIT 1", table_name(&self.name()));
        let start = Instant::now();
        client.execute(bounded(&sql)).await.map_err(|cause| cause.context(format_args!("table {}", self.name())))?;
        Ok(start.elapsed())
    }

    /// Compares the table with its source, which takes as long as reading both.
    pub async fn verify(&self, client: &Client) -> Result<()> {
        let sql = format!("VERIFY CDC TABLE {}", table_name(&self.name()));
        match client.execute(&sql).await?.rows()?[..] {
            [Differences { missing: 0, extra: 0, different: 0 }] => Ok(()),
            [Differences { missing, extra, different }] => {
                let counts = format!("{missing} rows missing, {extra} extra, {different} different");
                Err(Error::new(
                    ErrorKind::WrongState,
                    format!("table {} differs from its source: {counts}", self.name()),
                )
                .with_hint(format!("`{sql}` shows some of their keys")))
            }
            _ => Err(Error::new(ErrorKind::Internal, format!("{sql} did not give one row"))),
        }
    }

    /// Makes rounds until one fails, or `go_on` says no. Returns the longest.
    pub async fn longest_round(&self, client: &Client, go_on: impl Fn() -> bool) -> Result<Duration> {
        let mut longest = self.round(client).await?;
        while go_on() {
            tokio::time::sleep(PAUSE_BETWEEN_ROUNDS).await;
            longest = longest.max(self.round(client).await?);
        }
        Ok(longest)
    }
}
