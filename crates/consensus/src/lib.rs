//! Many Raft groups over one RocksDB log and gRPC.
//!
//! Commands and replies are bytes here, so the catalog and the shards run on the same code.

mod consensus;
mod figures;
mod group;
mod log;
mod machine;
mod network;
mod peers;
mod retention;
mod service;
mod state_machine;
mod steering;
mod types;

pub use consensus::{Consensus, ConsensusOptions};
pub use figures::GroupFigures;
pub use group::Group;
pub use log::{GroupLog, LogDb, storage_error};
pub use machine::{Machine, SnapshotFiles, blocking};
pub use peers::{Lane, Peers};
pub use state_machine::StateMachine;
pub use types::{Command, GroupId, RaftTypes};
