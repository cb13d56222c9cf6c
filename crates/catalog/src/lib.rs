//! The catalog state machine, and placement. Nothing here does I/O or reads a clock.

mod catalog;
mod command;
mod intents;
mod named;
mod nodes;
mod objects;
pub mod placement;

pub use catalog::Catalog;
pub use command::{Command, Reply, Request};
pub use nodes::{ClusterSpec, Duty, NodeRecord, ShardPlacement};
