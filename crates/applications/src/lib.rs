//! The actors that deliver a source's events to outside targets.
//!
//! An application's actor runs on the leader of its shard. For each order it starts a run, with a task for each source
//! and below that one for each collection. A run holds nothing that it cannot rebuild from the last checkpoint, and a
//! checkpoint commits only once every target holds its events. So delivery is at least once.

mod actor;
mod collection;
mod delivery;
mod environment;
mod events;
mod ledger;
mod reader;
mod repair;
mod report;
mod retry;
mod run;
mod settings;
mod source;
mod supervisor;

pub use environment::Environment;
pub use report::{exceptions, history};
pub use supervisor::Supervisor;
