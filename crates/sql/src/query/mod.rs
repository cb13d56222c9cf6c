//! Runs a query where its tables' leaders are, and again elsewhere if they move before a row has gone out.

mod freshness;
mod output;
mod rows;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::future::{select_all, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tailwater_model::{Error, ErrorKind, Result, ShardId, TableId};
use tokio::time::Instant;

pub use self::output::is_json;
pub(crate) use self::rows::{Rows, fail_on, pump};
use crate::error::from_datafusion;
use crate::json::is_untyped;
use crate::peer::{self, PinnedTable};
use crate::plan::{Resolved, parameter_types};
use crate::statement::Query;
use crate::{Description, Engine};

/// Several times what an election takes.
const RETRY_WINDOW: Duration = Duration::from_secs(10);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Request {
    pub query: Arc<Query>,
    pub parameters: Vec<ScalarValue>,
    pub max_staleness: Option<Duration>,
}

pub(crate) struct Answer {
    pub notices: Vec<String>,
    pub schema: SchemaRef,
    pub batches: Rows,
}

type TablesByShard = BTreeMap<ShardId, Vec<TableId>>;

impl Request {
    pub fn new(query: Arc<Query>, parameters: Vec<ScalarValue>, max_staleness: Option<Duration>) -> Result<Self> {
        if parameters.len() < query.parameter_count {
            let message =
                format!("the query uses ${}, but {} parameters were given", query.parameter_count, parameters.len());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let unmarked = |value: ScalarValue| match value.data_type() {
            kept if is_untyped(&kept) => Ok(value),
            found => value.cast_to(&output::plain_type(&found)),
        };
        let parameters = parameters.into_iter().map(unmarked).collect::<Result<_, _>>().map_err(from_datafusion)?;
        Ok(Self { query, parameters, max_staleness })
    }
}

pub(crate) async fn describe(engine: &Engine, query: &Arc<Query>, hints: &[Option<DataType>]) -> Result<Description> {
    let catalog = engine.node.backend.catalog().await?;
    let (planner, query) = (Arc::clone(&engine.planner), Arc::clone(query));
    let mut hints: Vec<_> = hints.iter().map(|hint| hint.as_ref().map(output::plain_type)).collect();
    hints.resize(hints.len().max(query.parameter_count), None);
    let describe = move || {
        // If the plan cannot be made without the missing types, it is tried with text for them.
        let inferred =
            planner.resolve(&query, Arc::clone(&catalog), &hints).and_then(|found| parameter_types(&found.plan));
        let mut inferred = inferred.unwrap_or_default();
        let parameter_type = |(hint, number): (Option<DataType>, usize)| {
            let found = hint.or_else(|| inferred.remove(&format!("${number}")).flatten());
            found.filter(|found| !found.is_null()).map_or(DataType::Utf8, |found| output::parameter_type(&found))
        };
        let parameter_types: Vec<_> = hints.into_iter().zip(1..).map(parameter_type).collect();
        let types: Vec<_> = parameter_types.iter().cloned().map(Some).collect();
        let nulls = parameter_types.iter().map(ScalarValue::try_from).collect::<Result<_, _>>()?;
        let plan = planner.analyze(planner.resolve(&query, catalog, &types)?.plan, nulls)?;
        Ok(Description { parameter_types, schema: Some(output::schema(&query, &plan)) })
    };
    engine.executor.run(async { describe().map_err(from_datafusion) }).await
}

pub(crate) async fn run(engine: &Engine, request: &Request) -> Result<Answer> {
    let (give_up_at, mut pause) = (Instant::now() + RETRY_WINDOW, FIRST_RETRY_PAUSE);
    loop {
        let (resolved, shards) = resolve(engine, request).await?;
        match attempt(engine, request, resolved, &shards).await {
            Err(error) if error.is_transient() => {
                shards.keys().for_each(|&shard| engine.node.backend.forget_leader(shard));
                if shards.is_empty() || Instant::now() >= give_up_at {
                    return Err(error);
                }
            }
            answer => return answer,
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_RETRY_PAUSE);
    }
}

/// Runs a query that another node has sent here. If this node does not lead its shards, the sender looks again.
pub(crate) async fn run_forwarded(engine: &Engine, request: &Request) -> Result<Answer> {
    let (resolved, shards) = resolve(engine, request).await?;
    run_here(engine, request, resolved, &shards).await
}

async fn resolve(engine: &Engine, request: &Request) -> Result<(Resolved, TablesByShard)> {
    let catalog = engine.node.backend.catalog().await?;
    let (planner, query, parameters) =
        (Arc::clone(&engine.planner), Arc::clone(&request.query), request.parameters.clone());
    let resolve = move || {
        let types: Vec<_> = parameters.iter().map(|value| Some(value.data_type())).collect();
        let resolved = planner.resolve(&query, catalog, &types)?;
        Ok(Resolved { plan: planner.analyze(resolved.plan, parameters)?, ..resolved })
    };
    let resolved: Resolved = engine.executor.run(async { resolve().map_err(from_datafusion) }).await?;
    let mut shards = TablesByShard::new();
    resolved.tables.iter().for_each(|table| shards.entry(table.shard()).or_default().push(table.id));
    Ok((resolved, shards))
}

async fn attempt(engine: &Engine, request: &Request, resolved: Resolved, shards: &TablesByShard) -> Result<Answer> {
    let node = &engine.node;
    let leaders = try_join_all(shards.keys().map(|&shard| node.backend.leader(shard))).await?;
    if leaders.iter().all(|leader| leader.id == node.backend.node_id()) {
        return run_here(engine, request, resolved, shards).await;
    }
    if leaders.iter().all(|leader| leader.id == leaders[0].id) {
        drop(resolved);
        return started(peer::forward(node, &leaders[0], request).await?).await;
    }
    let parts = engine.planner.distributed.state.config().target_partitions() * peer::TASKS_PER_SCAN;
    let leasing = shards.iter().zip(leaders).map(|((&shard, tables), leader)| node.lease(leader, shard, tables, parts));
    let (pinned, keepers): (Vec<_>, Vec<_>) = try_join_all(leasing).await?.into_iter().unzip();
    let distributed = resolved.can_be_distributed;
    let mut answer = execute(engine, request, resolved, pinned.into_iter().flatten().collect(), distributed)?;
    // The rows own the leases, and fail as soon as a node that keeps one falls silent.
    answer.batches = fail_on(answer.batches, select_all(keepers).map(|(error, ..)| error));
    started(answer).await
}

async fn run_here(engine: &Engine, request: &Request, resolved: Resolved, shards: &TablesByShard) -> Result<Answer> {
    let pinned = try_join_all(shards.iter().map(|(&shard, tables)| engine.node.pin(shard, tables))).await?;
    started(execute(engine, request, resolved, pinned.into_iter().flatten().collect(), false)?).await
}

fn execute(
    engine: &Engine,
    request: &Request,
    resolved: Resolved,
    pinned: HashMap<TableId, PinnedTable>,
    distributed: bool,
) -> Result<Answer> {
    let Resolved { plan, tables, pins, .. } = resolved;
    let notices =
        tables.iter().map(|table| freshness::check(&table.name, &pinned[&table.id].status, request.max_staleness));
    let notices = notices.filter_map(Result::transpose).collect::<Result<_>>()?;
    pins.get_or_init(|| pinned);
    let (schema, explain) = (output::schema(&request.query, &plan), request.query.explain);
    let (planner, output_schema) = (Arc::clone(&engine.planner), Arc::clone(&schema));
    let start = move |plan: LogicalPlan| async move {
        let mode = if distributed { &planner.distributed } else { &planner.local };
        let plan = mode.physical_plan(plan).await?;
        if explain {
            return Ok(stream::iter([output::explanation(plan.as_ref())]).boxed());
        }
        execute_stream(plan, Arc::clone(&mode.task_context)).map(StreamExt::boxed)
    };
    let batches = stream::once(start(plan))
        .try_flatten()
        .map_ok(move |batch| stream::iter(output::batches(batch, Arc::clone(&output_schema))))
        .try_flatten()
        .map_err(from_datafusion);
    Ok(Answer { notices, schema, batches: pump(engine.executor.handle(), batches.boxed()) })
}

/// Waits for the first rows or the end, since until then a failure can still be retried.
async fn started(mut answer: Answer) -> Result<Answer> {
    answer.batches = match answer.batches.try_next().await? {
        Some(first) => stream::iter([Ok(first)]).chain(answer.batches).boxed(),
        None => stream::empty().boxed(),
    };
    Ok(answer)
}
