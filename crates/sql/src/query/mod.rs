//! Runs a query where its tables' leaders are, and again elsewhere if they move before a row has gone out.

mod backoff;
mod freshness;
mod output;
mod parameters;
mod pinned;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tailwater_model::{Error, ErrorKind, Result};

pub(crate) use self::backoff::Backoff;
pub use self::output::is_json;
pub(crate) use self::parameters::{hints_for, infer_parameters, types_of};
use self::pinned::{Pinned, TablesByShard};
pub(crate) use self::rows::{Rows, fail_on, pump};
use crate::error::from_datafusion;
use crate::executor::Executor;
use crate::json::is_untyped;
use crate::peer;
use crate::plan::Resolved;
use crate::statement::Query;
use crate::{Description, Engine};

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
    let (planner, query, hints) = (Arc::clone(&engine.planner), Arc::clone(query), hints_for(query, hints));
    let describe = move || {
        let parameter_types = infer_parameters(&planner, &query, &catalog, hints);
        let nulls: Vec<_> = parameter_types.iter().map(ScalarValue::try_from).collect::<Result<_, _>>()?;
        let plan = planner.bind(planner.resolve(&query, catalog, &types_of(&nulls))?, nulls)?.plan;
        Ok(Description { parameter_types, schema: Some(output::schema(&query, &plan)) })
    };
    engine.brief_executor.run(async { describe().map_err(from_datafusion) }).await
}

pub(crate) async fn run(engine: &Engine, request: &Request) -> Result<Answer> {
    let mut backoff = Backoff::start();
    loop {
        let (resolved, shards) = resolve(engine, request).await?;
        match attempt(engine, request, resolved, &shards).await {
            Err(error) if error.is_transient() => {
                shards.keys().for_each(|&shard| engine.node.backend.forget_leader(shard));
                if shards.is_empty() || !backoff.pause().await {
                    return Err(error);
                }
            }
            answer => return answer,
        }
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
    let resolve = move || planner.bind(planner.resolve(&query, catalog, &types_of(&parameters))?, parameters);
    let resolved = engine.brief_executor.run(async { resolve().map_err(from_datafusion) }).await?;
    let shards = shards_of(&resolved);
    Ok((resolved, shards))
}

fn shards_of(resolved: &Resolved) -> TablesByShard {
    let mut shards = TablesByShard::new();
    resolved.tables.iter().for_each(|table| shards.entry(table.shard()).or_default().push(table.id));
    shards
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
    let (pinned, distributed) = (Pinned::leased(engine, shards, leaders).await?, resolved.can_be_distributed);
    answer(engine, request, resolved, pinned, distributed).await
}

async fn run_here(engine: &Engine, request: &Request, resolved: Resolved, shards: &TablesByShard) -> Result<Answer> {
    answer(engine, request, resolved, Pinned::here(engine, shards).await?, false).await
}

/// Runs all of a plan on this node, which fetches the rows that others have. Gives notices, and the plan's own batches.
pub(crate) async fn start_here(engine: &Engine, request: &Request, resolved: Resolved) -> Result<(Vec<String>, Rows)> {
    let (backend, shards) = (&engine.node.backend, shards_of(&resolved));
    let leaders = try_join_all(shards.keys().map(|&shard| backend.leader(shard))).await?;
    let pinned = match leaders.iter().all(|leader| leader.id == backend.node_id()) {
        true => Pinned::here(engine, &shards).await,
        false => Pinned::leased(engine, &shards, leaders).await,
    };
    let mut pinned = pinned.inspect_err(|_| shards.keys().for_each(|&shard| backend.forget_leader(shard)))?;
    let Execution { notices, batches, .. } = execute(engine, request, resolved, &mut pinned, false).await?;
    Ok((notices, pinned.guard(batches)))
}

async fn answer(
    engine: &Engine,
    request: &Request,
    resolved: Resolved,
    mut pinned: Pinned,
    distributed: bool,
) -> Result<Answer> {
    let schema = output::schema(&request.query, &resolved.plan);
    let Execution { notices, batches, executor } = execute(engine, request, resolved, &mut pinned, distributed).await?;
    let batches = pinned.guard(output::rendered(batches, Arc::clone(&schema), executor));
    started(Answer { notices, schema, batches }).await
}

struct Execution<'a> {
    notices: Vec<String>,
    batches: Rows,
    /// Where the batches belong.
    executor: &'a Executor,
}

async fn execute<'a>(
    engine: &'a Engine,
    request: &Request,
    resolved: Resolved,
    pinned: &mut Pinned,
    distributed: bool,
) -> Result<Execution<'a>> {
    let Resolved { plan, tables, pins, may_be_lookup, .. } = resolved;
    let pinned = pins.get_or_init(|| std::mem::take(&mut pinned.tables));
    let notices = (tables.iter().filter(|table| table.is_cdc()))
        .map(|table| freshness::check(&table.name, &pinned[&table.id].status, request.max_staleness));
    let notices = notices.filter_map(Result::transpose).collect::<Result<_>>()?;
    let (planner, explain) = (Arc::clone(&engine.planner), request.query.explain);
    let (mut plan, mut lookup) = (plan, None);
    if may_be_lookup && !distributed {
        let planner = Arc::clone(&planner);
        let planning = async move { Ok((planner.plan_lookup(plan.clone()).await, plan)) };
        (lookup, plan) = engine.brief_executor.run(planning).await?;
    }
    let executor = if lookup.is_some() { &engine.brief_executor } else { &engine.executor };
    let start = move |plan: LogicalPlan| async move {
        let mode = if distributed { &planner.distributed } else { &planner.local };
        let plan = match lookup {
            Some(lookup) => lookup,
            None => mode.physical_plan(plan).await?,
        };
        if explain {
            return Ok(stream::iter([output::explanation(plan.as_ref())]).boxed());
        }
        execute_stream(plan, Arc::clone(&mode.task_context)).map(StreamExt::boxed)
    };
    Ok(Execution {
        notices,
        batches: stream::once(start(plan)).try_flatten().map_err(from_datafusion).boxed(),
        executor,
    })
}

/// Waits for the first rows or the end, since until then a failure can still be retried.
async fn started(mut answer: Answer) -> Result<Answer> {
    answer.batches = match answer.batches.try_next().await? {
        Some(first) => stream::iter([Ok(first)]).chain(answer.batches).boxed(),
        None => stream::empty().boxed(),
    };
    Ok(answer)
}
