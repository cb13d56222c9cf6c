//! A query's way through DataFusion, on state that is built once and shared by every statement.

mod bounded;
mod budget;
mod context;
mod lookup;
mod state;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::alias::AliasGenerator;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::{FunctionRegistry, SessionState, TaskContext};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast;
use tailwater_catalog::Catalog;
use tailwater_model::{Error, ErrorKind, Table, TableName};
pub(crate) use tailwater_row::TIME_ZONE;

pub(crate) use self::context::table_name;
use self::context::{Context, Shared};
pub(crate) use self::state::configure;
use crate::error::from_datafusion;
use crate::peer::{self, Node};
use crate::plain::assign::Filled;
use crate::plain::reads::{self, Read, Reads};
use crate::scan::{Pins, exact, narrow_scans, table_of};
use crate::statement::Query;
use crate::{EngineOptions, json, numeric};

/// Operators size their batches in rows, and a row may be a whole document.
pub(crate) const BATCH_ROWS: usize = 2048;

pub(crate) struct Planner {
    node: Arc<Node>,
    spill_dir: PathBuf,
    pub local: Mode,
    pub distributed: Mode,
    lookups: Mode,
}

/// One way to make and run physical plans.
pub(crate) struct Mode {
    pub state: SessionState,
    pub task_context: Arc<TaskContext>,
}

/// A plan whose tables are known and not yet pinned.
pub(crate) struct Resolved {
    pub plan: LogicalPlan,
    pub tables: Vec<Table>,
    pub reads: Vec<Arc<Read>>,
    pub pins: Arc<Pins>,
    /// Some operators cannot be sent to another node.
    pub can_be_distributed: bool,
    /// Whether [`Planner::plan_lookup`] is worth trying.
    pub may_be_lookup: bool,
}

impl Planner {
    pub fn new(node: &Arc<Node>, options: &EngineOptions, threads: usize) -> Result<Self, Error> {
        let builder = state::builder(options, threads)?;
        let mode = |state: SessionState| Mode { task_context: state.task_ctx(), state };
        Ok(Self {
            node: Arc::clone(node),
            spill_dir: options.spill_dir.clone(),
            local: mode(builder().build()),
            lookups: mode(lookup::with_few_rules(builder()).build()),
            distributed: mode(peer::distribute(builder(), node).map_err(from_datafusion)?.build()),
        })
    }

    pub fn resolve(&self, query: &Query, catalog: Arc<Catalog>, types: &[Option<DataType>]) -> Result<Resolved> {
        self.resolve_for(query, catalog, types, None)
    }

    /// If the query is the `VALUES` of an `INSERT`, they are planned for the columns that they fill.
    pub fn resolve_for(
        &self,
        query: &Query,
        catalog: Arc<Catalog>,
        types: &[Option<DataType>],
        values: Option<(&ast::Values, Filled)>,
    ) -> Result<Resolved> {
        let reads = Reads::new(&self.node, self.spill_dir.clone());
        let (state, node, selects) = (&self.local.state, &self.node, Cell::new(query.selects));
        let statement = Shared { state, catalog, node, pins: Arc::default(), reads, selects };
        let context = Context::new(&statement, query, 0)?;
        let field = |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
        let fields = types.iter().map(|data_type| data_type.as_ref().map(field)).collect();
        let parameters = &mut PlannerContext::new().with_prepare_param_data_types(fields);
        let plan = match values {
            Some((values, filled)) => {
                filled.values(context.plan_values(filled.with_exact_numbers(values), parameters)?)?
            }
            None => context.plan(query.tree.clone(), parameters)?,
        };
        let reads = reads::of_plan(&plan, query.may_consume)?;
        let (mut can_be_distributed, mut tables) = (reads.is_empty(), BTreeMap::new());
        plan.apply_with_subqueries(|node| {
            can_be_distributed &= !matches!(node, LogicalPlan::RecursiveQuery(_));
            if let LogicalPlan::TableScan(scan) = node
                && let Some(table) = table_of(source_as_provider(&scan.source)?.as_ref())
            {
                tables.entry(table.id).or_insert_with(|| table.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Resolved {
            may_be_lookup: reads.is_empty() && tables.len() == 1 && lookup::only_filters_a_scan(&plan)?,
            plan,
            tables: tables.into_values().collect(),
            reads,
            pins: Arc::clone(&statement.pins),
            can_be_distributed,
        })
    }

    /// Gives the parameters to the reads, and analyzes the plan.
    pub fn bind(&self, resolved: Resolved, parameters: Vec<ScalarValue>) -> Result<Resolved> {
        resolved.reads.iter().try_for_each(|read| read.bind(&parameters))?;
        Ok(Resolved { plan: self.analyze(resolved.plan, parameters)?, ..resolved })
    }

    /// Fills in the parameters and settles every type. The result's schema is the query's.
    pub fn analyze(&self, mut plan: LogicalPlan, parameters: Vec<ScalarValue>) -> Result<LogicalPlan> {
        if !parameters.is_empty() {
            plan = plan.with_param_values(parameters)?;
        }
        let state = &self.local.state;
        numeric::check_plan(state.analyzer().execute_and_check(
            json::lower(exact(plan)?)?,
            state.config_options(),
            |_, _| {},
        )?)
    }
}

impl Mode {
    pub async fn physical_plan(&self, analyzed: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.physical_plan_of_optimized(&self.optimize(analyzed)?).await
    }

    fn optimize(&self, analyzed: LogicalPlan) -> Result<LogicalPlan> {
        let statement = Optimizing { state: &self.state, started: Utc::now(), aliases: Arc::default() };
        narrow_scans(self.state.optimizer().optimize(analyzed, &statement, |_, _| {})?)
    }

    async fn physical_plan_of_optimized(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.state.query_planner().create_physical_plan(plan, &self.state).await
    }
}

/// The little that the optimizer needs for one statement, in place of a copy of the whole state.
struct Optimizing<'a> {
    state: &'a SessionState,
    started: DateTime<Utc>,
    aliases: Arc<AliasGenerator>,
}

impl OptimizerConfig for Optimizing<'_> {
    fn query_execution_start_time(&self) -> Option<DateTime<Utc>> {
        Some(self.started)
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.aliases
    }

    fn options(&self) -> Arc<ConfigOptions> {
        Arc::clone(self.state.config_options())
    }

    fn function_registry(&self) -> Option<&dyn FunctionRegistry> {
        Some(self.state)
    }
}

/// Rewrites one node's expressions, and keeps the names of its columns.
pub(crate) fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&plan);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    plan.map_expressions(|expr| match expr {
        // Each of its members is a column.
        Expr::GroupingSet(_) => expr.map_children(named),
        _ => named(expr),
    })
}

/// The value of an expression that reads no rows.
pub(crate) fn evaluate(expr: Expr) -> Result<ScalarValue> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
    let schema = DFSchema::empty();
    match simplifier.simplify(numeric::check_expression(simplifier.coerce(expr, &schema)?, &schema)?.data)? {
        Expr::Literal(value, _) => Ok(value),
        other => plan_err!("{other} is not a constant"),
    }
}

pub(crate) fn no_such_table(name: &TableName) -> Error {
    Error::new(ErrorKind::NotFound, format!("table {name} does not exist"))
        .with_hint("information_schema.tables lists the tables")
}
