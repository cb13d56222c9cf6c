//! Sources of changes.

mod mongo;
mod pieces;
mod source;
mod sources;

pub use pieces::{Piece, PieceCutter};
pub use source::{Feed, FeedPage, LoadPlan, Scan, ScanPage, Source};
pub use sources::{Connection, NewStream, Sources};
