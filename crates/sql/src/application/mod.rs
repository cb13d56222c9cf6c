//! Statements about applications.

mod parse;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use tailwater_model::application::{Application, ApplicationStatus, Checkpoint, Statement};
use tailwater_model::events::Exception;
use tailwater_model::{RequestId, Result};

pub(crate) use self::parse::parse;
use crate::error::from_datafusion;
use crate::plan::TIME_ZONE;
use crate::statement::Runnable;
use crate::{Description, Outcome, Session};

/// The session's setting that says which application `CREATE SOURCE` and `CREATE TARGET` add to.
const OPEN_APPLICATION: &str = "open_application";

#[async_trait]
pub trait ApplicationBackend: Send + Sync {
    /// It may give a notice. A repeat under the same request id applies once.
    async fn run(&self, statement: Statement, request: RequestId) -> Result<Option<String>>;

    async fn status(&self, application: &Application) -> Result<ApplicationStatus>;

    /// The last checkpoints, the latest first.
    async fn history(&self, application: &Application) -> Result<Vec<Checkpoint>>;

    /// What it has skipped or passed over, for `information_schema.exceptions`.
    async fn exceptions(&self) -> Result<Vec<Exception>>;
}

#[derive(Debug)]
enum Command {
    Change {
        tag: &'static str,
        statement: Statement,
    },
    /// `DEPLOY` and `UNDEPLOY`. An application is always where it can run.
    Deployment {
        tag: &'static str,
        name: String,
    },
    History(String),
}

#[async_trait]
impl Runnable for Command {
    fn writes(&self) -> bool {
        matches!(self, Self::Change { .. })
    }

    async fn describe(&self, _: &Session, _: &[Option<DataType>]) -> Result<Description> {
        let schema = history_rows(&[])?.schema();
        Ok(Description { parameter_types: Vec::new(), schema: matches!(self, Self::History(_)).then_some(schema) })
    }

    async fn run(&self, session: &Session, _: Vec<ScalarValue>, request: RequestId) -> Result<Outcome> {
        let backend = &session.engine.node.backend;
        match self {
            Self::Change { tag, statement } => change(session, tag, statement.clone(), request).await,
            Self::Deployment { tag, name } => {
                session.begin_write(tag)?;
                backend.catalog().await?.require_application(name).map(|_| Outcome::done(tag))
            }
            Self::History(name) => {
                let application = backend.catalog().await?.require_application(name)?.clone();
                history_rows(&backend.applications()?.history(&application).await?).map(Outcome::rows)
            }
        }
    }
}

async fn change(session: &Session, tag: &str, mut statement: Statement, request: RequestId) -> Result<Outcome> {
    session.begin_write(tag)?;
    let open = session.settings().into_iter().find(|(name, _)| name == OPEN_APPLICATION).map(|(_, open)| open);
    if let Statement::Add { application, .. } = &mut statement {
        *application = open;
    } else if let Statement::Open(name) = &statement {
        // Also if this fails, so that what follows cannot end up in another session's application.
        session.set(OPEN_APPLICATION, name)?;
    }
    let ends = matches!(statement, Statement::End(_));
    let notice = session.engine.node.backend.applications()?.run(statement, request).await?;
    if ends {
        session.set(OPEN_APPLICATION, "")?;
    }
    Ok(Outcome { notices: notice.into_iter().collect(), ..Outcome::done(tag) })
}

fn history_rows(history: &[Checkpoint]) -> Result<RecordBatch> {
    let numbers = |number: fn(&Checkpoint) -> u64| {
        Arc::new(Int64Array::from_iter_values(history.iter().map(|checkpoint| number(checkpoint) as i64))) as ArrayRef
    };
    let times = history.iter().map(|checkpoint| checkpoint.at.0.saturating_mul(1000));
    let tokens = history.iter().map(|checkpoint| {
        let lines = checkpoint.tokens.iter().map(|(collection, token)| format!("{collection}: ResumeToken[{token}]"));
        lines.collect::<Vec<_>>().join(", ")
    });
    let columns = [
        ("checkpoint", numbers(|checkpoint| checkpoint.number)),
        ("time", Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone(TIME_ZONE)) as ArrayRef),
        ("events", numbers(|checkpoint| checkpoint.events)),
        ("tokens", Arc::new(StringArray::from_iter_values(tokens)) as ArrayRef),
    ];
    RecordBatch::try_from_iter(columns).map_err(|cause| from_datafusion(cause.into()))
}
