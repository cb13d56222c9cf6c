//! The actors that move changes from sources into shards.
//!
//! Each replica has a supervisor. While the node leads the shard, that runs a writer and one actor for each running
//! table. An actor holds nothing that it cannot rebuild from the committed position, so every failure is handled by
//! a restart, and the shard's fence makes it harmless for an old actor to overlap with a new one.

mod committer;
mod context;
mod convoy;
mod feed;
mod load;
mod policy;
mod progress;
mod replica;
mod supervisor;
mod sync;
mod table_actor;
mod verify;
mod writer;

pub use context::{Context, IngestOptions};
pub use policy::{Attempts, Recovery};
pub use replica::Replica;
