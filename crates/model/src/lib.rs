//! Ids, definitions, positions, change batches and errors, with no I/O.

pub mod application;
pub mod codec;
mod column;
mod ddl;
mod definition;
mod error;
pub mod events;
pub mod failpoint;
mod id;
pub mod limits;
mod mirror;
mod node;
mod options;
mod pattern;
pub mod plain;
mod position;
mod rows;
mod secret;
mod status;
mod time;
mod verification;

pub use column::*;
pub use ddl::*;
pub use definition::*;
pub use error::{Error, ErrorKind, Result};
pub use id::*;
pub use mirror::*;
pub use node::{Peer, Role};
pub use options::Options;
pub use pattern::{Pattern, Selection};
pub use position::*;
pub use rows::*;
pub use secret::{Secret, StoredSecret};
pub use status::*;
pub use time::UnixMillis;
pub use verification::{Difference, Verification};
