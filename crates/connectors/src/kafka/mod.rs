//! Kafka topics.
//!
//! Tailwater joins no consumer group and commits nothing to a broker: a stream's position holds the next offset of
//! each partition, and commits with the rows.

mod chunk;
mod client;
mod config;
mod connector;
mod decode;
mod fetch;
mod offsets;
mod pool;
mod topic;
mod topic_id;

pub use config::client_config;
pub(crate) use connector::{connect, validate};
use tailwater_model::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub(crate) fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
