//! Statements about locations, streams, CDC tables and mirrors.

mod options;
mod parse;
mod verification;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use tailwater_model::{Ddl, ObjectName, RequestId, Result, TableName, Verification};

pub(crate) use self::parse::{check_schema, parse};
use crate::statement::Runnable;
use crate::{Description, Outcome, Session};

#[derive(Debug)]
pub(crate) enum Definition {
    Define(Ddl),
    /// `option` is the one that named the object.
    CreateStream {
        ddl: Ddl,
        option: &'static str,
    },
    Sync(TableName),
    SyncMirror(String),
    Verify(TableName),
}

#[async_trait]
impl Runnable for Definition {
    fn writes(&self) -> bool {
        matches!(self, Self::Define(_) | Self::CreateStream { .. })
    }

    async fn describe(&self, _: &Session, _: &[Option<DataType>]) -> Result<Description> {
        let schema = verification::row(&Verification::default(), None)?.schema();
        Ok(Description { parameter_types: Vec::new(), schema: matches!(self, Self::Verify(_)).then_some(schema) })
    }

    async fn run(&self, session: &Session, _: Vec<ScalarValue>, request: RequestId) -> Result<Outcome> {
        let backend = &session.engine.node.backend;
        match self {
            Self::Define(ddl) => define(session, ddl.clone(), None, request).await,
            Self::CreateStream { ddl, option } => define(session, ddl.clone(), Some(option), request).await,
            Self::Sync(name) => {
                backend.sync(backend.catalog().await?.require_cdc_table(name)?.id).await?;
                Ok(Outcome::done("SYNC CDC TABLE"))
            }
            Self::SyncMirror(name) => {
                backend.sync_mirror(backend.catalog().await?.require_mirror(name)?.id).await?;
                Ok(Outcome::done("SYNC MIRROR"))
            }
            Self::Verify(name) => {
                let table = backend.catalog().await?.require_cdc_table(name)?.clone();
                verification::row(&backend.verify(table.id).await?, Some(&table)).map(Outcome::rows)
            }
        }
    }
}

async fn define(session: &Session, mut ddl: Ddl, object_option: Option<&str>, request: RequestId) -> Result<Outcome> {
    let (backend, tag) = (&session.engine.node.backend, tag(&ddl));
    session.begin_write(tag)?;
    if let Ddl::CreateStream { location, .. } | Ddl::CreateMirror { location, .. } = &mut ddl {
        let catalog = backend.catalog().await?;
        // `CREATE LOCATION Prod` makes `prod`, and `LOCATION = 'Prod'` means it.
        if catalog.location(location).is_none() {
            location.make_ascii_lowercase();
        }
        if let Some((found, given)) = catalog.location(location).zip(object_option)
            && found.source.object_option() != given
        {
            let message = format!("location {location} is a {} source, and has no {given}", found.source.as_str());
            return Err(options::invalid(message).with_hint(format!("Write {} = '…'", found.source.object_option())));
        }
    }
    backend.define(ddl, request).await.map(|()| Outcome::done(tag))
}

fn tag(ddl: &Ddl) -> &'static str {
    match ddl {
        Ddl::CreateLocation { .. } => "CREATE LOCATION",
        Ddl::AlterLocation { .. } => "ALTER LOCATION",
        Ddl::CreateStream { .. } => "CREATE STREAM",
        Ddl::CreateCdcTable { .. } => "CREATE CDC TABLE",
        Ddl::AlterCdcTable { .. } => "ALTER CDC TABLE",
        Ddl::CreateMirror { .. } => "CREATE MIRROR",
        Ddl::AlterMirror { .. } | Ddl::SetMirror { .. } => "ALTER MIRROR",
        Ddl::Drop { object: ObjectName::Location(_), .. } => "DROP LOCATION",
        Ddl::Drop { object: ObjectName::Stream(_), .. } => "DROP STREAM",
        Ddl::Drop { object: ObjectName::CdcTable(_), .. } => "DROP CDC TABLE",
        Ddl::Drop { object: ObjectName::Mirror(_), .. } => "DROP MIRROR",
    }
}
