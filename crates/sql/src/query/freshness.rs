//! What a reader is told about a table that may be behind its source.

use std::time::Duration;

use humantime::format_duration;
use tailwater_model::{Error, ErrorKind, IngestState, Result, TableName, TableStatus};

/// Refuses a table that is staler than allowed. Otherwise gives a notice if it is not streaming.
pub(super) fn check(
    table: &TableName,
    status: &TableStatus,
    max_staleness: Option<Duration>,
) -> Result<Option<String>> {
    let condition = match status.state {
        IngestState::Streaming => "is streaming",
        IngestState::Loading => "is loading",
        IngestState::Detached => "is detached from any stream",
        IngestState::Paused => "is paused",
        IngestState::Retrying => "is retrying",
        IngestState::Error => "is stopped by an error",
    };
    let age = match status.lag {
        Some(lag) => format!("{:.3} s behind its source", lag.as_secs_f64()),
        None => "not known to hold its source whole".to_owned(),
    };
    let cause = status.last_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    if let Some(limit) = max_staleness
        && (status.state == IngestState::Loading || status.lag.is_none_or(|lag| lag > limit))
    {
        let message =
            format!("table {table} {condition} and {age}, but max_staleness is {}{cause}", format_duration(limit));
        let hint = format!("Wait with SYNC CDC TABLE {table}, or RESET max_staleness to read it as it is");
        return Err(Error::new(ErrorKind::Stale, message).with_hint(hint));
    }
    Ok((status.state != IngestState::Streaming).then(|| format!("table {table} {condition} and {age}{cause}")))
}
