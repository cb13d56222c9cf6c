use std::fmt;

use bytes::Bytes;
use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EmptyNode, EntryPayload};
use serde::{Deserialize, Serialize};
use tailwater_model::ShardId;

use crate::StateMachine;

openraft::declare_raft_types!(
    /// Memberships hold ids alone. Addresses can change, so they are looked up in [`crate::Peers`].
    pub RaftTypes: D = Command, R = Bytes, NodeId = u64, Node = EmptyNode
);

pub(crate) type Raft = openraft::Raft<RaftTypes, StateMachine>;
pub(crate) type Entry = EntryOf<RaftTypes>;
pub(crate) type LogId = LogIdOf<RaftTypes>;
pub(crate) type Vote = VoteOf<RaftTypes>;
pub(crate) type StoredMembership = StoredMembershipOf<RaftTypes>;

/// A machine's own encoding of a command. It prints as its size, since it holds users' documents.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Command(pub Bytes);

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn command_of(entry: &Entry) -> Option<&Bytes> {
    match &entry.payload {
        EntryPayload::Normal(command) => Some(&command.0),
        _ => None,
    }
}

/// About how much an entry takes to store or send.
pub(crate) fn size_of_entry(entry: &Entry) -> usize {
    256 + command_of(entry).map_or(0, Bytes::len)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum GroupId {
    Catalog,
    Shard(ShardId),
}

impl GroupId {
    /// The group's number in log keys and on the wire.
    pub(crate) fn number(self) -> u32 {
        match self {
            Self::Catalog => 0,
            Self::Shard(shard) => shard.0 + 1,
        }
    }

    pub(crate) fn from_number(number: u32) -> Self {
        number.checked_sub(1).map_or(Self::Catalog, |shard| Self::Shard(ShardId(shard)))
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Catalog => f.write_str("catalog"),
            Self::Shard(shard) => write!(f, "shard-{shard}"),
        }
    }
}
