use std::time::Duration;

use tailwater_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep_until};

/// When a call must have ended, if ever.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    pub async fn bound<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.0 else { return work.await };
        // The clock comes first, or rows that never stop coming would outlast it.
        tokio::select! {
            biased;
            () = sleep_until(deadline) => Err(Error::new(ErrorKind::Timeout, "the call passed its deadline")
                .with_hint("A write may still take effect; to be sure, send it again under the same request id")),
            result = work => result,
        }
    }
}
