use bson::Document;
use rand::RngExt;

use super::Settings;
use super::wire::refusal;

/// The share of requests that are throttled in each way. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Throttle {
    /// Code 16500 with `RetryAfterMs`. Half of such writes are refused from one of their statements on.
    pub refused: f64,
    /// Code 16500 without it.
    pub unadvised: f64,
    /// Code 50.
    pub timed_out: f64,
    /// Of the other requests, those for a change stream's page or a query's next one.
    pub empty_pages: f64,
    pub retry_after_ms: u64,
}

impl Throttle {
    /// About every other page, in all the forms.
    pub fn heavy() -> Self {
        Self { refused: 0.2, unadvised: 0.05, timed_out: 0.05, empty_pages: 0.3, retry_after_ms: 5 }
    }
}

impl Settings {
    pub(super) fn throttled_reply(&mut self) -> Option<Document> {
        let Throttle { refused, unadvised, timed_out, retry_after_ms, .. } = self.throttle;
        let reply = match self.random.random::<f64>() {
            draw if draw < refused => {
                refusal(16500, &format!("Error=16500, RetryAfterMs={retry_after_ms}, Details='TooManyRequests (429)'"))
            }
            draw if draw < refused + unadvised => refusal(16500, "Request rate is large"),
            draw if draw < refused + unadvised + timed_out => refusal(50, "Request timed out"),
            _ => return None,
        };
        self.counts.throttled += 1;
        Some(reply)
    }

    pub(super) fn empties_page(&mut self) -> bool {
        let empties = self.random.random_bool(self.throttle.empty_pages);
        self.counts.throttled += u64::from(empties);
        empties
    }
}
