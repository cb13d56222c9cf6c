use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast;
use tailwater_model::{RequestId, Result};

use crate::parse::ReadCall;
use crate::plain::write::Write;
use crate::{Description, Outcome, Session};

/// One parsed statement. It is cheap to clone, and can be run many times.
#[derive(Clone, Debug)]
pub struct Statement(pub(crate) Command);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deallocate {
    All,
    Named(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Command {
    Query(Arc<Query>),
    Write(Arc<Write>),
    Run(Arc<dyn Runnable>),
    /// No value means the default. A local setting ends with the transaction.
    Set {
        name: String,
        value: Option<String>,
        local: bool,
    },
    /// No name means every setting.
    Reset(Option<String>),
    /// No name means every setting.
    Show(Option<String>),
    Transaction(TransactionControl),
    Deallocate(Deallocate),
    DiscardAll,
}

/// A statement that is neither a query nor about the session itself.
#[async_trait]
pub(crate) trait Runnable: std::fmt::Debug + Send + Sync {
    /// Whether it may take effect although it timed out.
    fn writes(&self) -> bool;

    async fn describe(&self, _session: &Session, _parameter_hints: &[Option<DataType>]) -> Result<Description> {
        Ok(Description { parameter_types: Vec::new(), schema: None })
    }

    async fn run(&self, session: &Session, parameters: Vec<ScalarValue>, request: RequestId) -> Result<Outcome>;
}

#[derive(Clone, Debug)]
pub(crate) enum TransactionControl {
    Begin { read_only: Option<bool> },
    SetMode { read_only: Option<bool> },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// What another node parses to get the same query.
    pub text: String,
    pub tree: ast::Statement,
    pub parameter_count: usize,
    pub selects: usize,
    /// The tree refers to these by number.
    pub reads: Vec<ReadCall>,
    /// Whether it is part of a statement that writes, or is never run.
    pub may_consume: bool,
    /// Whether the answer is the plan in place of the rows.
    pub explain: bool,
}

impl Statement {
    /// The prepared statements that a front end should forget once this has run.
    pub fn deallocates(&self) -> Option<Deallocate> {
        match &self.0 {
            Command::Deallocate(which) => Some(which.clone()),
            Command::DiscardAll => Some(Deallocate::All),
            _ => None,
        }
    }
}
