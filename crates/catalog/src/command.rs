use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Column, Intent, LocationId, NodeId, ObjectName, OnHistoryLost, RequestId, ShardId, SourceKind, SourcePosition,
    StoredSecret, TableAction, TableId, TableName, UnixMillis,
};

use crate::placement::Move;
use crate::{ClusterSpec, Duty, NodeRecord};

/// One entry of the catalog's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Set for a user's statement, so that a retry applies once.
    pub id: Option<RequestId>,
    pub command: Command,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// The first command of a cluster. A repeat does nothing.
    Found {
        spec: ClusterSpec,
        nodes: Vec<NodeRecord>,
    },
    /// Adds a node or updates its record. An earlier node at the same address is forgotten.
    Register(NodeRecord),
    SetDuty {
        node: NodeId,
        duty: Duty,
    },
    RemoveNode(NodeId),
    Move(Move),
    /// The shard's members and leader are those of that version of its placement.
    Settle {
        shard: ShardId,
        version: u64,
    },
    CreateLocation {
        name: String,
        if_not_exists: bool,
        source: SourceKind,
        url: String,
        user: Option<String>,
        password: Option<StoredSecret>,
        created: UnixMillis,
    },
    /// Replaces a password that was stored before the cluster had a secret key.
    SealPassword {
        location: LocationId,
        sealed: Bytes,
    },
    CreateStream {
        name: String,
        if_not_exists: bool,
        location: LocationId,
        object: String,
        identity: Option<Bytes>,
        position: SourcePosition,
    },
    CreateTable {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<Column>,
        on_history_lost: OnHistoryLost,
        /// The nodes that did not answer just now. A new shard avoids them.
        down: BTreeSet<NodeId>,
    },
    AlterTable {
        name: TableName,
        action: TableAction,
    },
    Drop {
        object: ObjectName,
        if_exists: bool,
    },
    /// The table's shard has applied the intent, and its feed stood at `position`.
    FinishIntent {
        table: TableId,
        number: u64,
        position: Option<SourcePosition>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// The statement is accepted, and done once this intent is finished.
    Intended {
        table: TableId,
        shard: ShardId,
        intent: Intent,
    },
    /// Nothing was done: finish this earlier intent, then ask again.
    Blocked {
        table: TableId,
        shard: ShardId,
        intent: Intent,
    },
}
