//! The catalog state machine, and placement. Nothing here does I/O or reads a clock.

pub mod applications;
mod catalog;
mod command;
mod intents;
pub mod mirrors;
mod named;
mod nodes;
mod objects;
pub mod placement;
pub mod plain;
pub mod streams;

pub use catalog::Catalog;
pub use command::{Command, Decided, IntentsOf, Reply, Request};
pub use nodes::{ClusterSpec, Duty, NodeRecord, ShardPlacement};
