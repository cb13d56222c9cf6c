//! When a machine is flushed, and how much log is kept. Both go by bytes.
//!
//! A machine has no write-ahead log of its own, so the Raft log is purged only up to a flush.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Group;
use crate::steering::{answers, matched};

/// The log between two flushes, which is also the most that a restart replays.
const CHECKPOINT_BYTES: usize = 64 << 20;
/// Counted for every entry on top of its size, since many small ones take long to replay too.
const ENTRY_COST_BYTES: usize = 4 << 10;
/// Checkpoints' worth of log kept for a replica that is down, or that may lag when this node comes to lead.
const KEPT_FOR_ABSENT: usize = 2;
/// And for one that answers: it must be able to follow on from the snapshot that it is being sent.
const KEPT_FOR_PRESENT: usize = 64;

#[derive(Default)]
pub(crate) struct Checkpoints {
    unflushed_bytes: AtomicUsize,
    /// The indexes that were flushed, the latest first.
    flushed: Mutex<VecDeque<u64>>,
    changed: Notify,
}

impl Checkpoints {
    pub fn note_applied(&self, bytes: usize) {
        if self.unflushed_bytes.fetch_add(bytes + ENTRY_COST_BYTES, Ordering::Relaxed) >= CHECKPOINT_BYTES {
            self.changed.notify_one();
        }
    }

    pub fn note_flushed(&self, index: u64) {
        let mut flushed = self.flushed.lock();
        flushed.push_front(index);
        flushed.truncate(KEPT_FOR_PRESENT + 1);
        self.changed.notify_one();
    }

    /// Flushes at the next chance, however little has been applied.
    pub fn request(&self) {
        self.note_applied(CHECKPOINT_BYTES);
    }

    fn before_last(&self, kept: usize) -> Option<u64> {
        self.flushed.lock().get(kept).copied()
    }
}

impl Group {
    pub(crate) async fn keep_log_short(&self) {
        loop {
            if self.checkpoints.unflushed_bytes.load(Ordering::Relaxed) >= CHECKPOINT_BYTES {
                self.checkpoints.unflushed_bytes.store(0, Ordering::Relaxed);
                // This and the purge fail only once Raft has stopped, which is reported elsewhere.
                let _ = self.raft.trigger().snapshot().await;
            }
            if let Some(index) = self.purgeable() {
                let _ = self.raft.trigger().purge_log(index).await;
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), self.checkpoints.changed.notified()).await;
        }
    }

    /// The index to purge up to, if that is further than has been.
    fn purgeable(&self) -> Option<u64> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let mut through = self.checkpoints.before_last(0);
        for (&node, _) in metrics.membership_config.nodes().filter(|(node, _)| **node != metrics.id) {
            let kept = if answers(&metrics, node) { KEPT_FOR_PRESENT } else { KEPT_FOR_ABSENT };
            through = through.min(matched(&metrics, node).max(self.checkpoints.before_last(kept)));
        }
        through.filter(|index| Some(*index) > metrics.purged.index())
    }
}
