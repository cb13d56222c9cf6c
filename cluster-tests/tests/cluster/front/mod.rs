//! The ways in: the command line, the Rust client, the Postgres wire, access control and the Helm chart.

mod access;
mod chart;
mod cli;
mod client;
mod drill;
pub mod kubernetes;
mod limits;
mod mirror_command;
mod overload;
mod pods;
mod postgres;
pub mod program;
mod serve;
mod shell;
mod wire;

/// A query that gives no row and does not end.
const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 9000000000000000) AS s(n) WHERE n % 7 = 9";
