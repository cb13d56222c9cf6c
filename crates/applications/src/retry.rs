//! What follows when a source or a target is out of reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tailwater_model::application::RetryPolicy;
use tailwater_model::{Error, ErrorKind, Result};

use crate::run::Run;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(4);

/// What an application's tasks are retrying after, each under a number of its own.
pub(crate) type Troubles = Arc<Mutex<BTreeMap<u64, Error>>>;

/// Whether the error says that this run can commit no more, which is no news for users.
pub(crate) fn is_deposed(error: &Error) -> bool {
    error.is_transient() || error.kind == ErrorKind::Fenced
}

/// One task's failures since it last got anywhere.
pub(crate) struct Retries<'a> {
    run: &'a Run,
    /// Without one there is no end to the attempts.
    policy: Option<RetryPolicy>,
    failures: u32,
    has_worked: bool,
    shown_as: Option<u64>,
}

impl<'a> Retries<'a> {
    pub fn new(run: &'a Run, policy: Option<RetryPolicy>) -> Self {
        Self { run, policy, failures: 0, has_worked: false, shown_as: None }
    }

    pub fn worked(&mut self) {
        (self.failures, self.has_worked) = (0, true);
        if let Some(number) = self.shown_as.take() {
            self.run.troubles.lock().remove(&number);
        }
    }

    /// Waits until the next attempt, or gives the error back if there is to be none.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if error.kind != ErrorKind::SourceUnreachable {
            return Err(error);
        }
        // A connection that breaks is not yet a failed attempt to connect. Mostly it is an election or a lost cursor.
        self.failures = self.failures.saturating_add(u32::from(!std::mem::take(&mut self.has_worked)));
        let delay = match self.policy {
            _ if self.failures == 0 => FIRST_DELAY,
            Some(policy) if self.failures >= policy.attempts => {
                let message = format!("gave up after attempt {} of ConnectionRetryPolicy", self.failures);
                return Err(Error { kind: ErrorKind::SourceFailed, ..error.context(message) });
            }
            Some(policy) => policy.interval,
            None => (FIRST_DELAY * (1 << self.failures.min(8))).min(MAX_DELAY),
        };
        tracing::warn!(application = self.run.name, %error, "delivery will retry");
        self.show(error);
        self.run.until_halted(tokio::time::sleep(delay)).await
    }

    /// Makes this the application's last error, until the task next gets anywhere.
    pub fn show(&mut self, error: Error) {
        let mut troubles = self.run.troubles.lock();
        let unused = troubles.last_key_value().map_or(0, |(number, _)| number + 1);
        troubles.insert(*self.shown_as.get_or_insert(unused), error);
    }
}

impl Drop for Retries<'_> {
    fn drop(&mut self) {
        self.worked();
    }
}

/// The connectors' hints speak of locations and tables.
pub(crate) fn reworded(mut error: Error, who: impl std::fmt::Display) -> Error {
    let is_foreign = |hint: &String| ["location", "USER", "ALTER CDC TABLE"].iter().any(|word| hint.contains(word));
    if error.hint.as_ref().is_some_and(is_foreign) {
        let hint = match error.kind {
            ErrorKind::SourceDenied => "Check Username, Password and AuthDB, and the user's privileges",
            ErrorKind::HistoryLost => "Drop the application, and create it with Mode: 'InitialLoadAndIncremental'",
            _ => {
                "Check ConnectionURL and the network. TLS is on for every host but localhost, unless it has ?tls=false"
            }
        };
        error.hint = Some(hint.to_owned());
    }
    error.message = error.message.replace("the location's user", "the user");
    error.context(who)
}
