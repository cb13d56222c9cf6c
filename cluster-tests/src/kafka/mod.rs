//! Kafka brokers to test against.

mod broker;
mod cluster;
mod log;
mod protocol;
mod sasl;
mod wire;

pub use broker::{Broker, Guards};
pub use cluster::{Consumed, Kafka};
pub use log::{Log, Topic};
