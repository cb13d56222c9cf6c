//! What `information_schema` and `tailwater cluster status` show.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Peer, Role, ShardId, SourcePosition, TableId, UnixMillis};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IngestState {
    #[default]
    Detached,
    Paused,
    Loading,
    Streaming,
    Retrying,
    Error,
}

impl IngestState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Detached => "detached",
            Self::Paused => "paused",
            Self::Loading => "loading",
            Self::Streaming => "streaming",
            Self::Retrying => "retrying",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableStatus {
    pub table: TableId,
    pub state: IngestState,
    /// The address of the node that leads the table's shard.
    pub worker: Option<String>,
    pub rows_loaded: u64,
    pub rows_estimated: Option<u64>,
    pub changes_applied: u64,
    /// The age of the newest source moment that readers' copy holds whole. `None` until a load has caught up.
    pub lag: Option<Duration>,
    pub last_commit_at: Option<UnixMillis>,
    pub last_error: Option<Error>,
    /// Where the feed stands, once it has started.
    pub position: Option<SourcePosition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    Up,
    Down,
    /// Asked to give up its shards, and still holding some.
    Draining,
    Drained,
}

impl NodeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
            Self::Draining => "draining",
            Self::Drained => "drained",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub peer: Peer,
    pub role: Role,
    pub state: NodeState,
    pub version: String,
    pub leads_catalog: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardStatus {
    pub shard: ShardId,
    pub leader: Option<Peer>,
    /// The voting members.
    pub replicas: Vec<Peer>,
    pub tables: u64,
    pub bytes: u64,
    /// Whether its members and leader are the ones that placement wants.
    pub settled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub nodes: Vec<NodeStatus>,
    /// The shards that have been started.
    pub shards: Vec<ShardStatus>,
}
