use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, LocationId, MirrorId, Options, Selection, ShardId};

/// What `CREATE MIRROR` asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorSpec {
    pub database: String,
    pub collections: Selection,
    pub enable_images: bool,
    pub consistent: bool,
    /// Given to each of its streams.
    pub options: Options,
}

/// A schema with a CDC table for each matching collection of one database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub id: MirrorId,
    pub name: String,
    pub location: LocationId,
    pub spec: MirrorSpec,
    pub state: MirrorState,
    /// Where all the tables of a consistent mirror are, once it has had one.
    pub shard: Option<ShardId>,
    /// The collections that can have no table, and why.
    pub skipped: BTreeMap<String, String>,
    /// Counts the changes to its tables, so that one look at the source cannot undo a later one.
    pub revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MirrorState {
    Running,
    Paused,
    /// It goes with its last table.
    Dropping,
}

/// A table's part in a mirror.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub mirror: MirrorId,
    pub condition: Condition,
}

/// A collection when its mirror last looked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Sound,
    /// It does not meet a prerequisite. Its table starts by itself once it does.
    Unfit(Error),
    Dropped,
}
