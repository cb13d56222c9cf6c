//! What the feed must mind while its copy is loading.
//!
//! An update leaves out large values that it did not change, and the shard takes them from the stored row. During a
//! load that row may be missing, or newer than the feed. Under one key this does no harm: a missing row is yet to be
//! scanned or to be deleted, and a newer value is one that the feed will come to. But a change of key would carry a
//! wrong value, or none, to a key that nothing visits again. So such a row is read from the source, which makes its new
//! key as unsettled as a scanned one, until the feed is past that read.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use tailwater_model::{Result, SourceTime};

use super::changes::Transaction;
use super::slot::Slot;

pub(super) struct Settling {
    /// `None` while there are scans to come.
    scans_end: Option<SourceTime>,
    /// Hashes of the keys that were read again.
    reread: HashSet<u64>,
    hasher: RandomState,
    /// No row that was read again is newer than this, unless `has_newer_reads`.
    read_at: SourceTime,
    has_newer_reads: bool,
    /// The transactions of this page, which the next scan must see.
    transactions: Vec<u32>,
}

impl Settling {
    pub fn until(scans_end: Option<SourceTime>) -> Self {
        let (reread, hasher, read_at, transactions) = Default::default();
        Self { scans_end, reread, hasher, read_at, has_newer_reads: false, transactions }
    }

    pub fn begin(&mut self, transaction: &Transaction) {
        if self.scans_end.is_none() {
            self.transactions.push(transaction.id);
        }
        if !self.has_newer_reads && transaction.commit >= self.read_at && !self.reread.is_empty() {
            self.reread = HashSet::new();
        }
    }

    /// Whether the stored row at `key` is known to be the one that the transaction changed.
    pub fn trusts(&self, key: &[u8], transaction: &Transaction) -> bool {
        self.scans_end.is_some_and(|end| transaction.commit >= end) && !self.reread.contains(&self.hasher.hash_one(key))
    }

    pub fn note_reread(&mut self, key: &[u8]) {
        self.has_newer_reads = true;
        if self.scans_end.is_some() {
            self.reread.insert(self.hasher.hash_one(key));
        }
    }

    /// Returns a time no earlier than any row that was read again.
    pub async fn end_page(&mut self, slot: &Slot) -> Result<SourceTime> {
        if !self.transactions.is_empty() {
            slot.server.wait_until_visible(&self.transactions).await?;
            self.transactions.clear();
        }
        if self.has_newer_reads {
            self.read_at = slot.mark().await?;
            self.has_newer_reads = false;
        }
        Ok(self.read_at)
    }
}
