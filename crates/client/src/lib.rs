#![doc = include_str!("../README.md")]

mod client;
mod columns;
mod deadline;
mod json;
mod options;
mod output;
mod request;
mod results;
mod types;
mod value;
pub mod wire;

pub use arrow;
pub use client::Client;
pub use columns::values;
pub use json::write_json_lines;
pub use options::{ClientOptions, tls_trusting};
pub use output::Output;
pub use request::{Request, Settings};
pub use results::{Event, Results};
pub use tailwater_model::{
    ClusterStatus, Error, ErrorKind, NodeState, NodeStatus, Peer, RequestId, Result, Role, ShardStatus,
};
pub use types::{is_json, is_numeric_text, special_time};
pub use value::{Interval, Value};
