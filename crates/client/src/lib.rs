//! The Rust client for Tailwater.
//!
//! ```no_run
//! use tailwater_client::{Client, ClientOptions, Request};
//!
//! # async fn example() -> tailwater_client::Result<()> {
//! let client = Client::connect(ClientOptions::new(["127.0.0.1:7410"])).await?;
//! client.execute("SYNC CDC TABLE orders").await?;
//! let request = Request::new("SELECT doc FROM orders WHERE doc.total > $1").bind(100);
//! for row in client.rows(request).await? {
//!     println!("{}", row["doc"]["status"]);
//! }
//! # Ok(())
//! # }
//! ```

mod client;
mod json;
mod options;
mod output;
mod request;
mod results;
pub mod wire;

pub use client::Client;
pub use json::{is_json, write_json_lines};
pub use options::{ClientOptions, is_loopback, tls_trusting};
pub use output::Output;
pub use request::{Parameter, Request, Settings};
pub use results::{Event, Results};
pub use tailwater_model::{
    ClusterStatus, Error, ErrorKind, NodeState, NodeStatus, Peer, RequestId, Result, Role, ShardStatus,
};
