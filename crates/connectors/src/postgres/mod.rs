//! Postgres, through logical replication.
//!
//! A stream is a publication of one table and a slot. Source time is the WAL position: every transaction whose commit
//! record begins before a position lies before it. Load and feed both take values in Postgres' text form, through one
//! parser, so they cannot differ.

mod address;
mod changed_row;
mod changes;
mod connector;
mod errors;
mod events;
mod feed;
mod large_values;
mod login;
mod prerequisites;
mod reader;
mod replication;
mod scan;
mod server;
mod settling;
mod shape;
mod slot;
mod source;
mod table;
mod values;
mod wire;

pub(crate) use connector::{connect, validate};
pub(crate) use prerequisites::check_table;
