//! One client's statements, in order.

mod settings;
mod state;

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tailwater_model::{Error, ErrorKind, RequestId, Result};
use tokio::time::Instant;

pub(crate) use self::settings::POSTGRES_VERSION;
use self::state::State;
use crate::error::from_datafusion;
use crate::plain::write;
use crate::statement::{Command, Query};
use crate::{Engine, Statement, query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Full,
    /// Nothing that writes, consumes or defines.
    ReadOnly,
}

/// An error does not abort a transaction, since no statement's effect waits for the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InTransaction,
}

#[derive(Clone, Debug)]
pub struct Description {
    pub parameter_types: Vec<DataType>,
    /// `None` for a statement that returns no rows.
    pub schema: Option<SchemaRef>,
}

pub struct Outcome {
    pub notices: Vec<String>,
    pub output: Output,
}

pub enum Output {
    /// The rows are whole only if the stream ends without an error. Dropping it cancels the query.
    Rows {
        schema: SchemaRef,
        batches: BoxStream<'static, Result<RecordBatch>>,
    },
    Done {
        tag: String,
    },
}

impl Outcome {
    pub(crate) fn rows(batch: RecordBatch) -> Self {
        let output = Output::Rows { schema: batch.schema(), batches: stream::iter([Ok(batch)]).boxed() };
        Self { notices: Vec::new(), output }
    }

    pub(crate) fn done(tag: &str) -> Self {
        Self { notices: Vec::new(), output: Output::Done { tag: tag.to_owned() } }
    }
}

pub struct Session {
    pub(crate) engine: Arc<Engine>,
    access: Access,
    state: Mutex<State>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, access: Access) -> Self {
        Self { engine, access, state: Mutex::default() }
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        if self.state.lock().in_transaction() { TransactionStatus::InTransaction } else { TransactionStatus::Idle }
    }

    /// The settings that differ from their defaults, as [`Session::set`] takes them.
    pub fn settings(&self) -> Vec<(String, String)> {
        self.state.lock().settings().changed()
    }

    pub(crate) fn all_settings(&self) -> Vec<(String, String)> {
        self.state.lock().settings().all().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.state.lock().set(name, Some(value))
    }

    /// Finds the types of a statement's parameters and columns without running it. A parameter that has no hint and
    /// whose type does not follow from its use is text.
    pub async fn describe(&self, statement: &Statement, parameter_hints: &[Option<DataType>]) -> Result<Description> {
        let schema = match &statement.0 {
            Command::Query(query) => return query::describe(&self.engine, query, parameter_hints).await,
            Command::Write(statement) => return write::describe(&self.engine, statement, parameter_hints).await,
            Command::Show(name) => Some(self.show(name.as_deref())?.schema()),
            Command::Run(statement) => return statement.describe(self, parameter_hints).await,
            _ => None,
        };
        Ok(Description { parameter_types: Vec::new(), schema })
    }

    /// Runs a statement. A repeat under the same request id applies once.
    pub async fn execute(
        &self,
        statement: &Statement,
        parameters: Vec<ScalarValue>,
        request: RequestId,
    ) -> Result<Outcome> {
        let Some(limit) = self.state.lock().settings().statement_timeout() else {
            return self.run(&statement.0, parameters, request).await;
        };
        let deadline = Instant::now() + limit;
        let running = tokio::time::timeout_at(deadline, self.run(&statement.0, parameters, request));
        let mut outcome = running.await.map_err(|_| match &statement.0 {
            Command::Run(statement) if statement.writes() => timed_out(limit).with_hint("It may still take effect"),
            Command::Write(_) => timed_out(limit).with_hint("If it was about to commit, it may still take effect"),
            _ => timed_out(limit),
        })??;
        if let Output::Rows { schema, batches } = outcome.output {
            let expiry = async move {
                tokio::time::sleep_until(deadline).await;
                timed_out(limit)
            };
            outcome.output = Output::Rows { schema, batches: query::fail_on(batches, expiry) };
        }
        Ok(outcome)
    }

    async fn run(&self, command: &Command, parameters: Vec<ScalarValue>, request: RequestId) -> Result<Outcome> {
        let before = self.state.lock().writes();
        let outcome = self.dispatch(command, parameters, request).await;
        outcome.inspect_err(|error| self.state.lock().note_failure(before, error))
    }

    async fn dispatch(&self, command: &Command, parameters: Vec<ScalarValue>, request: RequestId) -> Result<Outcome> {
        match command {
            Command::Query(query) => {
                let request = self.request(query, parameters)?;
                let query::Answer { notices, schema, batches } = query::run(&self.engine, &request).await?;
                Ok(Outcome { notices, output: Output::Rows { schema, batches } })
            }
            Command::Write(statement) => {
                self.begin_write(statement.verb())?;
                let query = self.request(&statement.query, parameters)?;
                let write::Written { notices, tag } = write::run(&self.engine, statement, &query, request).await?;
                Ok(Outcome { notices, output: Output::Done { tag } })
            }
            Command::Run(statement) => statement.run(self, parameters, request).await,
            Command::Show(name) => self.show(name.as_deref()).map(Outcome::rows),
            Command::Set { name, value, local } => {
                let set = if *local { State::set_local } else { State::set };
                set(&mut self.state.lock(), name, value.as_deref()).map(|()| Outcome::done("SET"))
            }
            Command::Reset(Some(name)) => self.state.lock().set(name, None).map(|()| Outcome::done("RESET")),
            Command::Reset(None) | Command::DiscardAll => {
                self.state.lock().reset_all();
                Ok(Outcome::done(if matches!(command, Command::DiscardAll) { "DISCARD ALL" } else { "RESET" }))
            }
            Command::Transaction(control) => self.state.lock().control(control),
            Command::Deallocate(crate::Deallocate::All) => Ok(Outcome::done("DEALLOCATE ALL")),
            Command::Deallocate(_) => Ok(Outcome::done("DEALLOCATE")),
        }
    }

    fn request(&self, query: &Arc<Query>, parameters: Vec<ScalarValue>) -> Result<query::Request> {
        query::Request::new(Arc::clone(query), parameters, self.state.lock().settings().max_staleness())
    }

    /// Refuses a statement that writes if this session may not, and notes it for `ROLLBACK` otherwise.
    pub(crate) fn begin_write(&self, tag: &str) -> Result<()> {
        let denied = |why| Error::new(ErrorKind::PermissionDenied, format!("{tag} is not allowed {why}"));
        if self.access == Access::ReadOnly {
            return Err(denied("with a read-only token").with_hint("Connect with the full token"));
        }
        if self.state.lock().read_only() {
            return Err(denied("in a read-only transaction"));
        }
        self.state.lock().note_write();
        Ok(())
    }

    fn show(&self, name: Option<&str>) -> Result<RecordBatch> {
        let state = self.state.lock();
        let columns = match name {
            Some(name) => state.settings().get(name).map(|(name, value)| vec![(name, vec![value])])?,
            None => {
                let (names, values) = state.settings().all().unzip();
                vec![("name", names), ("setting", values)]
            }
        };
        let column =
            |(name, values): (&'static str, Vec<&str>)| (name, Arc::new(StringArray::from(values)) as ArrayRef);
        RecordBatch::try_from_iter(columns.into_iter().map(column)).map_err(|cause| from_datafusion(cause.into()))
    }
}

fn timed_out(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::new(ErrorKind::Timeout, format!("the statement ran longer than statement_timeout, which is {limit}"))
}
