use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailwater_model::{Error, Position, ScanRange, SourceTime, StageId, StreamId, UnixMillis};

/// Counts a table's loads. Each fills a key range of its own, so a swap moves no rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CopyId(pub u32);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    #[default]
    Detached,
    Paused,
    Running,
    Failed(Error),
    /// Remembered, so that a delayed intent cannot bring the table back.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub copy: CopyId,
    /// What is unread of each range.
    pub ranges: Vec<Option<ScanRange>>,
    /// The copy is right once it is scanned and the feed is past this time.
    pub catch_up_to: SourceTime,
}

impl Load {
    pub fn is_scanned(&self) -> bool {
        self.ranges.iter().all(Option::is_none)
    }
}

/// All that a shard knows about a table, besides its rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    pub activity: Activity,
    pub last_intent: u64,
    /// The stream that `position` belongs to. It outlasts `DETACH`, so that the same stream can go on.
    pub stream: Option<StreamId>,
    pub position: Position,
    /// Whether the next thing to do is to begin a load.
    pub needs_load: bool,
    pub load: Option<Load>,
    /// The latest copy that was loaded whole.
    pub serving: Option<CopyId>,
    /// The stream and the source time that `serving` has reached. A new copy must not be swapped in before it.
    pub serving_through: Option<(StreamId, SourceTime)>,
    /// The newest source moment that `serving` is known to hold whole.
    pub whole_as_of: Option<UnixMillis>,
    pub last_copy: CopyId,
    /// How many parts each attempt has staged.
    pub staged: BTreeMap<StageId, u32>,
    pub rows_loaded: u64,
    pub rows_estimated: Option<u64>,
    pub changes_applied: u64,
    pub last_commit_at: Option<UnixMillis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plain: Option<Box<crate::plain::State>>,
}

impl TableState {
    /// The copy that queries read. During the first load that is the partial one.
    pub fn readable_copy(&self) -> Option<CopyId> {
        self.serving.or(self.loading_copy())
    }

    pub(crate) fn loading_copy(&self) -> Option<CopyId> {
        self.load.as_ref().map(|load| load.copy)
    }

    pub fn is_loading(&self) -> bool {
        self.needs_load || self.load.is_some()
    }
}
