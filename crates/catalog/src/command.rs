use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Location, LocationId, MirrorId, NodeId, ObjectName, OnHistoryLost, RequestId, Secret, ShardId, SourcePosition,
    TableAction, TableId, TableName, TableShape,
};

use crate::applications::ApplicationCommand;
use crate::mirrors::MirrorCommand;
use crate::placement::Move;
use crate::plain::PlainCommand;
use crate::streams::StreamCommand;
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
    /// The catalog gives the location its id.
    CreateLocation {
        location: Location,
        if_not_exists: bool,
    },
    AlterLocation {
        before: Box<Location>,
        after: Box<Location>,
    },
    /// Replaces a password that was stored before the cluster had a secret key.
    SealPassword {
        location: LocationId,
        plain: Secret,
        sealed: Bytes,
    },
    Stream(StreamCommand),
    CreateTable {
        name: TableName,
        if_not_exists: bool,
        shape: TableShape,
        on_history_lost: OnHistoryLost,
        /// The nodes that did not answer just now. A new shard avoids them.
        down: BTreeSet<NodeId>,
    },
    AlterTable {
        name: TableName,
        action: TableAction,
    },
    Mirror(MirrorCommand),
    Plain(PlainCommand),
    Application(ApplicationCommand),
    Drop {
        object: ObjectName,
        if_exists: bool,
    },
    FinishIntents(Vec<Decided>),
}

/// The table's shard has applied the intent with this number, and its feed stood at `position`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decided {
    pub table: TableId,
    pub number: u64,
    pub position: Option<SourcePosition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// The id of what was made.
    Created(u64),
    /// The statement is accepted, and done once these intents are finished.
    Intended(IntentsOf),
    /// Nothing was done: finish these earlier intents, then ask again.
    Blocked(IntentsOf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IntentsOf {
    Table(TableId),
    Mirror(MirrorId),
}
