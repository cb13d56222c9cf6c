use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Wall-clock time. It is shown to people and never decides what is committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnixMillis(pub i64);

impl UnixMillis {
    pub fn now() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
    }

    /// Zero for a time in the future, as another machine's clock can give.
    pub fn age(self) -> Duration {
        Duration::from_millis(Self::now().0.saturating_sub(self.0).max(0) as u64)
    }
}
