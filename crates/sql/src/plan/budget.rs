//! The memory that all of a node's queries share.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// What can spill does so once half of the budget is in use. The rest is for what cannot, which includes the merge
/// that reads spilled rows back: a pool that lets sorts fill it fails them at the very end.
#[derive(Debug)]
pub(super) struct Budget {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, used_bytes: AtomicUsize::new(0) }
    }
}

impl MemoryPool for Budget {
    fn name(&self) -> &str {
        "queries"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        // Spilling next to nothing frees next to nothing.
        let should_spill = reservation.consumer().can_spill() && reservation.size() > self.limit_bytes / 32;
        let ceiling = if should_spill { self.limit_bytes / 2 } else { self.limit_bytes };
        let grown = |used: usize| used.checked_add(bytes).filter(|&total| total <= ceiling);
        match self.used_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, grown) {
            Ok(_) => Ok(()),
            Err(_) => resources_err!("{} cannot have {bytes} bytes of {self}", reservation.consumer().name()),
        }
    }

    fn reserved(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit_bytes)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a budget of {} bytes, of which {} are used", self.limit_bytes, self.reserved())
    }
}
