//! Waiting out throttling.

use std::time::Duration;

use tailwater_model::{Error, ErrorKind, Options, Result};

use super::errors::THROTTLED;

pub(super) const OPTIONS: [&str; 2] = ["overload_retry_interval_ms", "overload_max_retries"];
const DEFAULT_INTERVAL_MS: u32 = 1000;
const DEFAULT_RETRIES: u32 = 10;
const MAX_ADVISED_WAIT: Duration = Duration::from_secs(300);

/// The waits between the attempts at one request.
///
/// `RetryAfterMs` takes the place of the interval. It is often a few milliseconds, so the retries are used up only
/// once they have also lasted as long as they would have at the interval.
#[derive(Clone, Debug)]
pub struct Backoff {
    interval: Duration,
    max_retries: u32,
    /// Without a stated policy the waits grow up to the interval, and their end counts as an outage.
    is_stated: bool,
    retries: u32,
    waited: Duration,
}

impl Backoff {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let [interval_ms, max_retries] = OPTIONS.map(|name| {
            let refusal = |_| Error::new(ErrorKind::Invalid, format!("{} must be a whole number", name.to_uppercase()));
            let number = options.get(name).map(|text| text.trim().parse::<u64>().map_err(refusal));
            number.transpose().map(|number| number.map(|number| u32::try_from(number).unwrap_or(u32::MAX)))
        });
        let (interval_ms, max_retries) = (interval_ms?, max_retries?);
        Ok(Self {
            interval: Duration::from_millis(interval_ms.unwrap_or(DEFAULT_INTERVAL_MS).into()),
            max_retries: max_retries.unwrap_or(DEFAULT_RETRIES),
            is_stated: interval_ms.or(max_retries).is_some(),
            retries: 0,
            waited: Duration::ZERO,
        })
    }

    /// Waits as the message of a throttled request advises, or fails if the retries are used up.
    pub async fn wait(&mut self, message: &str) -> Result<()> {
        if self.retries >= self.max_retries && self.waited >= self.interval.saturating_mul(self.max_retries) {
            let kind = if self.is_stated { ErrorKind::LimitExceeded } else { ErrorKind::SourceUnreachable };
            let message = format!("Cosmos DB throttled a request and {} retries of it: {message}", self.retries);
            return Err(Error::new(kind, message).with_hint("Provision more request units"));
        }
        let growing = Duration::from_millis(1 << self.retries.min(20)).min(self.interval);
        let wait = match retry_after(message) {
            Some(advised) => advised.max(growing),
            None if self.is_stated => self.interval,
            None => (growing * 16).min(self.interval),
        };
        tokio::time::sleep(wait).await;
        self.retries = self.retries.saturating_add(1);
        self.waited += wait;
        Ok(())
    }

    /// Waits if a single attempt was throttled. Any other error is passed on.
    pub(super) async fn after(&mut self, error: Error) -> Result<()> {
        if error.kind == THROTTLED { self.wait(&error.message).await } else { Err(error) }
    }
}

pub(crate) fn retry_after(message: &str) -> Option<Duration> {
    let (_, rest) = message.split_once("RetryAfterMs=")?;
    let millis = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    Some(Duration::from_millis(millis).min(MAX_ADVISED_WAIT))
}
