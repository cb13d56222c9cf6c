use std::sync::Arc;

use async_trait::async_trait;
use tailwater_model::{Result, RowBatch, ScanRange, SourcePosition, SourceTime};
use tokio::sync::OwnedSemaphorePermit;

use crate::Piece;

/// One stream's collection or table. After an error, the caller starts again from what it committed.
#[async_trait]
pub trait Source: Send + Sync {
    /// A time no earlier than any write that the source has acknowledged.
    async fn now(&self) -> Result<SourceTime>;

    async fn plan_load(&self) -> Result<LoadPlan>;

    /// Reads a range as it is at some times after `feed`, which stands still meanwhile.
    async fn scan(&self, range: ScanRange, feed: &SourcePosition) -> Result<Box<dyn Scan>>;

    async fn feed(&self, from: &SourcePosition) -> Result<Box<dyn Feed>>;

    /// The feed for a copy that is loading, whose rows may be missing or newer than the feed until `settles_at`.
    /// That is `None` while ranges are still to be scanned.
    async fn feed_during_load(&self, from: &SourcePosition, _settles_at: Option<SourceTime>) -> Result<Box<dyn Feed>> {
        self.feed(from).await
    }

    /// A feed beside the table's own, of which only the keys count. It starts at `from`, or at a later position that
    /// the table has committed.
    async fn peek(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        self.feed(from).await
    }
}

pub struct LoadPlan {
    pub position: SourcePosition,
    /// Together they cover every key.
    pub ranges: Vec<ScanRange>,
    pub rows_estimated: Option<u64>,
}

#[async_trait]
pub trait Scan: Send {
    /// Must not be called after the page that leaves nothing unread.
    async fn next_page(&mut self) -> Result<ScanPage>;
}

pub struct ScanPage {
    pub rows: RowBatch,
    pub unread: Option<ScanRange>,
    /// No row is newer than this.
    pub scanned_at: SourceTime,
}

#[async_trait]
pub trait Feed: Send {
    /// Returns soon even if nothing has changed. The page after it is already being fetched.
    async fn next_page(&mut self) -> Result<FeedPage>;

    /// Says that the caller waits for `whole_through` to reach `time`, which another node may have stored.
    fn must_reach(&mut self, _time: SourceTime) {}

    /// Says that all before `position` is durable on a quorum.
    fn confirm(&mut self, _position: &SourcePosition) {}

    /// In a feed of several objects, the indexes of those that the last error is about. None, if it is the feed's own.
    fn failed_members(&self) -> Vec<usize> {
        Vec::new()
    }
}

#[derive(Default)]
pub struct FeedPage {
    pub pieces: Vec<Piece>,
    /// If rows were read from the source in place of its log, a time no earlier than any of them.
    pub read_at: SourceTime,
    /// The page's shares of the node's memory, to be held as long as the pieces are.
    pub memory: Vec<Arc<OwnedSemaphorePermit>>,
}
