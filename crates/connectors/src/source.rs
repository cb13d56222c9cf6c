use async_trait::async_trait;
use tailwater_model::{Result, RowBatch, ScanRange, SourcePosition, SourceTime};
use tokio::sync::OwnedSemaphorePermit;

use crate::Piece;

/// One stream's collection. Nothing here retries: after an error, the caller starts again from what it committed.
#[async_trait]
pub trait Source: Send + Sync {
    /// A time no earlier than any write that the source has acknowledged.
    async fn now(&self) -> Result<SourceTime>;

    async fn plan_load(&self) -> Result<LoadPlan>;

    /// Reads a range as it is at some times after `feed`, which stands still meanwhile.
    async fn scan(&self, range: ScanRange, feed: &SourcePosition) -> Result<Box<dyn Scan>>;

    async fn feed(&self, from: &SourcePosition) -> Result<Box<dyn Feed>>;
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
}

pub struct FeedPage {
    pub pieces: Vec<Piece>,
    /// A large page's share of the node's memory, to be held as long as the pieces are.
    pub memory: Option<OwnedSemaphorePermit>,
}
