//! The statements that run no query.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use tailwater_catalog::Catalog;
use tailwater_catalog::plain::PlainCommand;
use tailwater_model::plain::View;
use tailwater_model::{RequestId, Result, SourceKind, TableName};

use super::assign;
use crate::error::{from_datafusion, unsupported};
use crate::plan::{Planner, table_name};
use crate::statement::{Query, Runnable};
use crate::{Outcome, Session};

#[derive(Debug)]
pub(super) enum Definition {
    /// With its tag.
    Catalog(&'static str, PlainCommand),
    CreateView {
        name: TableName,
        columns: Vec<String>,
        query: Arc<Query>,
        if_not_exists: bool,
        or_replace: bool,
    },
    Truncate(TableName),
    Reposition {
        stream: String,
        partition: i32,
        offset: i64,
    },
}

#[async_trait]
impl Runnable for Definition {
    fn writes(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, _: Vec<ScalarValue>, request: RequestId) -> Result<Outcome> {
        let tag = match self {
            Self::Catalog(tag, _) => tag,
            Self::CreateView { .. } => "CREATE VIEW",
            Self::Truncate(_) => "TRUNCATE TABLE",
            Self::Reposition { .. } => "ALTER STREAM",
        };
        session.begin_write(tag)?;
        let engine = &session.engine;
        let (catalog, plain) = (engine.node.backend.catalog().await?, engine.node.backend.plain()?);
        match self {
            Self::Catalog(_, command) => {
                if matches!(command, PlainCommand::CreateTable { .. }) {
                    plain.shard().await?;
                }
                plain.define(command.clone(), request).await?;
            }
            Self::CreateView { name, columns, query, if_not_exists, or_replace } => {
                let (planner, name, columns, query) =
                    (Arc::clone(&engine.planner), name.clone(), columns.clone(), Arc::clone(query));
                let view = async move { view(&planner, &catalog, name, &columns, &query).map_err(from_datafusion) };
                let (view, if_not_exists, or_replace) =
                    (engine.brief_executor.run(view).await?, *if_not_exists, *or_replace);
                plain.define(PlainCommand::CreateView { view, if_not_exists, or_replace }, request).await?;
            }
            Self::Truncate(name) => plain.truncate(catalog.require_plain_table(name)?.id, request).await?,
            Self::Reposition { stream, partition, offset } => {
                let stream = catalog.require_free_stream(stream)?;
                if catalog.location_by_id(stream.location).is_none_or(|location| location.source != SourceKind::Kafka) {
                    return Err(unsupported("for this kind of source, ALTER STREAM").with_hint(
                        "Only a Kafka stream can be repositioned. READ_SNAPSHOT moves another to the present",
                    ));
                }
                plain.reposition(stream, *partition, *offset, request).await?;
            }
        }
        Ok(Outcome::done(tag))
    }
}

fn view(
    planner: &Planner,
    catalog: &Arc<Catalog>,
    name: TableName,
    names: &[String],
    query: &Query,
) -> datafusion::common::Result<View> {
    let plan = planner.analyze(planner.resolve(query, Arc::clone(catalog), &[])?.plan, Vec::new())?;
    let (named, _) = resolve_table_references(&Statement::Statement(Box::new(query.tree.clone())), true)?;
    let is_ours = |name: &TableName| catalog.table(name).is_some() || catalog.view(name).is_some();
    Ok(View {
        name,
        text: query.text.clone(),
        columns: assign::columns_of(&plan, names)?,
        relations: named.iter().map(table_name).filter(is_ours).collect(),
        streams: query.reads.iter().map(|read| read.stream.clone()).collect(),
    })
}
