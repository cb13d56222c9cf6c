//! The one place that decides what follows a failure.

use std::time::Duration;

use tailwater_model::{ErrorKind, OnHistoryLost};
use tailwater_store::{CopyId, TableState};

/// Failures at one and the same position before a table stops. The waits between them add up to 3.5 s.
const BUDGET: u32 = 4;
/// Loads in a row that may lose history again before a table stops.
const RELOAD_BUDGET: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(4);
const CLUSTER_DELAY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The cluster moved on, which is no news for users. Start again from what it committed.
    Restart(Duration),
    /// Show the table as `retrying`, and start again.
    Retry(Duration),
    Reload,
    /// Record the error and stop.
    Fail,
}

/// One table's recent failures.
#[derive(Debug, Default)]
pub struct Attempts {
    stuck_at: (u64, u64),
    serving: Option<CopyId>,
    outages: u32,
    failures: u32,
    reloads: u32,
}

impl Attempts {
    pub fn after(&mut self, failure: ErrorKind, table: &TableState, on_history_lost: OnHistoryLost) -> Recovery {
        // Between the rounds of a load the feed moves whether or not the scans do.
        let is_scanning = table.load.as_ref().is_some_and(|load| !load.is_scanned());
        let place = (if is_scanning { 0 } else { table.position.commits }, table.rows_loaded);
        if std::mem::replace(&mut self.stuck_at, place) != place {
            (self.outages, self.failures) = (0, 0);
        }
        let has_loaded = std::mem::replace(&mut self.serving, table.serving) != table.serving;
        if has_loaded || !table.is_loading() {
            self.reloads = 0;
        }
        match failure {
            ErrorKind::NotLeader | ErrorKind::Unavailable | ErrorKind::Fenced => Recovery::Restart(CLUSTER_DELAY),
            ErrorKind::SourceUnreachable => {
                self.outages = self.outages.saturating_add(1);
                // An election or a killed cursor is usually over by the time that it is noticed.
                Recovery::Retry(if self.outages == 1 { CLUSTER_DELAY } else { delay(self.outages - 1) })
            }
            ErrorKind::HistoryLost if on_history_lost == OnHistoryLost::Reload && self.reloads < RELOAD_BUDGET => {
                self.reloads += 1;
                Recovery::Reload
            }
            _ => {
                self.failures += 1;
                if self.failures < BUDGET { Recovery::Retry(delay(self.failures)) } else { Recovery::Fail }
            }
        }
    }
}

fn delay(attempt: u32) -> Duration {
    (FIRST_DELAY * (1 << (attempt - 1).min(8))).min(MAX_DELAY)
}
