use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A moment in one source's own order of commits. For MongoDB it is the cluster time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SourceTime(pub u64);

/// A place in a source's feed of changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourcePosition {
    /// The connector's own record of the place. Without one, the feed starts just after `whole_through`.
    pub token: Option<String>,
    /// Every change up to and including this time lies before the position.
    pub whole_through: SourceTime,
}

/// What a commit must start from. The counters keep an old proposal from matching by accident.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Raised by every statement that changes what the table's ingestion should do.
    pub generation: u64,
    /// Raised by every commit that moves the feed.
    pub commits: u64,
    pub source: SourcePosition,
}

impl Position {
    /// The position after one commit that moves the feed to `source`.
    pub fn advanced_to(&self, source: SourcePosition) -> Self {
        Self { generation: self.generation, commits: self.commits + 1, source }
    }
}

/// The unread part of one slice of a load. The bounds are the connector's own, in the source's order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanRange {
    /// Inclusive. `None` is open.
    pub start: Option<Bytes>,
    /// Whether the row at `start` is already loaded.
    pub start_loaded: bool,
    /// Exclusive. `None` is open.
    pub end: Option<Bytes>,
}
