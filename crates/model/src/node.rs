use std::fmt;

use serde::{Deserialize, Serialize};

use crate::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    All,
    Coordinator,
    Worker,
}

impl Role {
    pub fn coordinates(self) -> bool {
        self != Self::Worker
    }

    pub fn works(self) -> bool {
        self != Self::Coordinator
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Coordinator => "coordinator",
            Self::Worker => "worker",
        }
    }
}

/// A node and where it listens. Calls name both, since a new node may take an old one's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Peer {
    pub id: NodeId,
    /// `host:port`, as the node advertises it.
    pub address: String,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}
