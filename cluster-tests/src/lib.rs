//! Real `mongod` and `tailwater` processes for the tests, the drills, the benchmarks and the demo.
//!
//! What cannot go on panics with its cause; a `try_` method returns the error instead. A process ends when its
//! owner is dropped or its parent dies. During a panic it prints the end of its log and keeps the rest.

mod bank;
mod certificates;
mod cluster;
mod comparison;
pub mod cosmos_gateway;
mod disk;
pub mod kafka;
mod links;
mod mongo;
mod mongo_setup;
mod node;
mod orders;
mod port;
pub mod postgres;
mod process;
mod reader;
mod scratch;
mod sql;
mod wait;

pub use bank::{Bank, Transfers};
pub use certificates::Certificates;
pub use cluster::{Cluster, Shard};
pub use comparison::{assert_equals_source, relaxed_json};
pub use disk::SmallDisk;
pub use links::{Flow, Links};
pub use mongo::Mongo;
pub use mongo_setup::MongoSetup;
pub use node::{Node, tailwater_binary, tailwater_command};
pub use orders::{insert_orders, order, order_id};
pub use port::Port;
pub use process::Process;
pub use reader::{CheckingReader, Readings};
pub use scratch::scratch_dir;
pub use sql::{Row, Sql, SqlError, literal};
pub use wait::{PATIENCE, eventually, eventually_within};
