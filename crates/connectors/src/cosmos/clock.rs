//! Source time, for a source that has none.
//!
//! A time here is a reading of this process's own clock, which never repeats or goes back. A feed is whole through
//! `t` once every partition has delivered all that was written before `t` was read. So if `SYNC`, or a scan's
//! reply, reads `s`, then any `t >= s` of the same process stands for a later moment and covers it.
//!
//! Times are stored, though, and after a failover they meet those of a clock that may be anywhere. Two rules keep
//! that safe.
//!
//! 1. A feed never repeats the time of the position that it starts from. It reports zero until it has a proof of its
//!    own. So a clock that was ahead cannot satisfy a later `SYNC`, which reads the clock of the feed's process.
//! 2. The only stored time that anything waits for is that of a load's scans, and the feed that must reach it is
//!    opened after they have ended. Every proof of that feed covers them, whatever the numbers say.
//!
//! The numbers then only decide how long a load waits, and [`observe`] makes that no time at all.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use tailwater_model::{SourceTime, UnixMillis};

static LATEST_MICROS: AtomicU64 = AtomicU64::new(0);
/// Tests set the clock of a debug build ahead.
static LEAD_MILLIS: LazyLock<u64> = LazyLock::new(|| {
    let setting = std::env::var("TAILWATER_CLOCK_LEAD_MS").ok().filter(|_| cfg!(debug_assertions));
    setting.and_then(|millis| millis.parse().ok()).unwrap_or(0)
});

/// A time later than every one that was read or observed before.
pub(super) fn tick() -> SourceTime {
    observe(SourceTime((UnixMillis::now().0 as u64 + *LEAD_MILLIS).saturating_mul(1000)));
    SourceTime(LATEST_MICROS.fetch_add(1, Ordering::SeqCst) + 1)
}

pub(super) fn observe(time: SourceTime) {
    LATEST_MICROS.fetch_max(time.0, Ordering::SeqCst);
}
