//! Statements, JSON functions and table providers on DataFusion.

pub mod application;
mod backend;
mod definition;
mod engine;
mod error;
mod executor;
mod information_schema;
mod json;
mod numeric;
mod parse;
mod peer;
mod pg_catalog;
pub mod plain;
mod plan;
mod query;
mod scan;
mod session;
mod statement;

pub use backend::{Backend, RowVisitor, ShardSnapshot};
pub use datafusion::arrow;
pub use datafusion::common::ScalarValue;
pub use engine::{Engine, EngineOptions};
pub use json::untyped;
pub use numeric::exact_decimal;
pub use parse::parse;
pub use query::is_json;
pub use session::{Access, Description, Outcome, Output, Session, TransactionStatus};
pub use statement::{Deallocate, Statement};
