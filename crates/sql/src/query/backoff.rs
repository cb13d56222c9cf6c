use std::time::Duration;

use tokio::time::Instant;

/// Several times what an election takes.
const WINDOW: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Paces the attempts at a statement while leaders change.
pub(crate) struct Backoff {
    give_up_at: Instant,
    pause: Duration,
}

impl Backoff {
    pub fn start() -> Self {
        Self { give_up_at: Instant::now() + WINDOW, pause: FIRST_PAUSE }
    }

    /// Returns false, at once, when it is time to give up.
    pub async fn pause(&mut self) -> bool {
        if Instant::now() >= self.give_up_at {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        true
    }
}
