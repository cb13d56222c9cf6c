//! Plans and runs a translated query, over the tables that it names.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, visit_relations};
use futures::{StreamExt, TryStreamExt, future, stream};
use tailwater_model::Result;

use super::objects::Objects;
use super::recognize::bare;
use super::{functions, tables, translate};
use crate::Session;
use crate::error::from_datafusion;
use crate::parse::shown_name;
use crate::query::{Rows, pump};

pub(super) struct Planned {
    pub schema: SchemaRef,
    state: SessionState,
    plan: LogicalPlan,
}

pub(super) async fn plan(session: &Session, tree: &ast::Statement, parameters: Vec<ScalarValue>) -> Result<Planned> {
    let (catalog, settings) = (session.engine.node.backend.catalog().await?, session.all_settings());
    let (planner, mut tree) = (Arc::clone(&session.engine.planner), tree.clone());
    let planning = async move {
        translate::bind(&mut tree, &parameters);
        let objects = Arc::new(Objects::new(&catalog, settings));
        let context = context(&planner.local.state, &objects);
        let mut names = BTreeSet::new();
        let _ = visit_relations(&tree, |name| {
            names.extend(bare(name));
            ControlFlow::<()>::Continue(())
        });
        for (name, table) in names.iter().filter_map(|name| Some((name, tables::find(name)?))) {
            context.register_batch(name, table.batch(&objects)?)?;
        }
        let state = context.state();
        let plan = state.statement_to_plan(parser::Statement::Statement(Box::new(tree))).await?;
        let field = |field: &FieldRef| Field::new(shown_name(field.name()), shown_type(field.data_type()), true);
        let schema = Arc::new(Schema::new(plan.schema().fields().iter().map(field).collect::<Vec<_>>()));
        Ok(Planned { schema, state, plan })
    };
    session.engine.brief_executor.run(async { planning.await.map_err(from_datafusion) }).await
}

impl Planned {
    pub fn rows(self, session: &Session) -> Rows {
        let Self { schema, state, plan } = self;
        let start = async move { execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx()) };
        let convert = move |batch: RecordBatch| {
            let columns =
                batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
            RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_, _>>()?)
        };
        let batches =
            stream::once(start).try_flatten().and_then(move |batch| future::ready(convert(batch).map_err(Into::into)));
        pump(session.engine.executor.handle(), batches.map_err(from_datafusion).boxed())
    }
}

/// It shares the memory budget of all queries, and has only functions whose results are small.
fn context(shared: &SessionState, objects: &Arc<Objects>) -> SessionContext {
    let mut config = SessionConfig::new().with_target_partitions(1);
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
    let borrowed = functions::BORROWED.iter().filter_map(|name| shared.scalar_functions().get(*name).cloned());
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(Arc::clone(shared.runtime_env()))
        .with_expr_planners(SessionStateDefaults::default_expr_planners())
        .with_scalar_functions(borrowed.chain(functions::all(objects)).collect())
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions());
    SessionContext::new_with_state(state.build())
}

fn shown_type(inner: &DataType) -> DataType {
    match inner {
        DataType::Null | DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::UInt64 => DataType::Int64,
        DataType::List(item) => DataType::new_list(shown_type(item.data_type()), true),
        other => other.clone(),
    }
}
