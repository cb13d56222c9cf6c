//! Sources of changes, and outside targets.

mod bson_builder;
mod connector;
pub mod cosmos;
pub mod kafka;
pub mod mongo;
mod pieces;
mod postgres;
mod source;
mod sources;
pub mod targets;
mod tls;

pub use connector::{Connector, Events, Fitness, Listed, NewStream, SourceRequest, Tuning};
pub use pieces::{Piece, PieceCutter};
pub use source::{Feed, FeedPage, LoadPlan, Scan, ScanPage, Source};
pub use sources::{Connection, Sources, check_table};
