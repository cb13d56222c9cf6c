//! Cosmos DB for MongoDB.
//!
//! The `mongodb` crate refuses the wire versions of API 3.2 to 4.2, and an account is a single gateway with no
//! topology to follow, so [`Client`] speaks the protocol itself. The rest is built on what the service documents:
//! a change stream for each physical partition, with no deletes, no times, and pages that are empty when throttled.
//! The module comments of `clock` and `proof` argue why a table is nonetheless known to be whole.

mod backoff;
mod changes;
mod client;
mod clock;
mod collection;
mod connector;
mod cursor;
mod deletes;
mod endpoint;
mod errors;
mod feed;
mod link;
mod page;
mod partition;
mod position;
mod probe;
mod proof;
mod raw;
mod read;
mod scan;
mod scram;
mod screening;
mod wire;

pub use backoff::Backoff;
pub(crate) use backoff::retry_after;
pub use client::Client;
pub(crate) use connector::{connect, validate};
pub use deletes::Deletes;
pub use page::{Change, ChangePage};
pub use wire::read_reply;
