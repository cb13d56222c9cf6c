//! A query's way through DataFusion, on state that is built once and shared by every statement.

mod bounded;
mod budget;
mod context;
mod state;

use std::collections::{BTreeMap, HashMap};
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
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::OptimizerConfig;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use tailwater_catalog::Catalog;
use tailwater_model::{Error, ErrorKind, Table, TableName};

use self::context::Context;
pub(crate) use self::state::configure;
use crate::error::from_datafusion;

use crate::peer::{self, Node};
use crate::scan::{CdcTable, Pins, narrow_scans};
use crate::statement::Query;
use crate::{EngineOptions, json, numeric};

pub(crate) const TIME_ZONE: &str = "+00:00";
/// Operators size their batches in rows, and a row may be a whole document.
pub(crate) const BATCH_ROWS: usize = 2048;

pub(crate) struct Planner {
    node: Arc<Node>,
    pub local: Mode,
    pub distributed: Mode,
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
    pub pins: Arc<Pins>,
    /// Some operators cannot be sent to another node.
    pub can_be_distributed: bool,
}

impl Planner {
    pub fn new(node: &Arc<Node>, options: &EngineOptions, threads: usize) -> Result<Self, Error> {
        let builder = state::builder(options, threads)?;
        let mode = |state: SessionState| Mode { task_context: state.task_ctx(), state };
        Ok(Self {
            node: Arc::clone(node),
            local: mode(builder().build()),
            distributed: mode(peer::distribute(builder(), node).map_err(from_datafusion)?.build()),
        })
    }

    pub fn resolve(&self, query: &Query, catalog: Arc<Catalog>, types: &[Option<DataType>]) -> Result<Resolved> {
        let context = Context { state: &self.local.state, catalog, node: &self.node, pins: Arc::default() };
        let field = |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
        let fields = types.iter().map(|data_type| data_type.as_ref().map(field)).collect();
        let options = ParserOptions::from(&self.local.state.config_options().sql_parser);
        let plan = SqlToRel::new_with_options(&context, options).sql_statement_to_plan_with_context(
            query.tree.clone(),
            &mut PlannerContext::new().with_prepare_param_data_types(fields),
        )?;
        let (mut can_be_distributed, mut tables) = (true, BTreeMap::new());
        plan.apply_with_subqueries(|node| {
            can_be_distributed &= !matches!(node, LogicalPlan::RecursiveQuery(_));
            if let LogicalPlan::TableScan(scan) = node
                && let Some(CdcTable { table, .. }) = source_as_provider(&scan.source)?.downcast_ref()
            {
                tables.entry(table.id).or_insert_with(|| table.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Resolved { plan, tables: tables.into_values().collect(), pins: context.pins, can_be_distributed })
    }

    /// Fills in the parameters and settles every type. The result's schema is the query's.
    pub fn analyze(&self, mut plan: LogicalPlan, parameters: Vec<ScalarValue>) -> Result<LogicalPlan> {
        if !parameters.is_empty() {
            plan = plan.with_param_values(parameters)?;
        }
        let state = &self.local.state;
        numeric::check_plan(state.analyzer().execute_and_check(
            json::lower(plan)?,
            state.config_options(),
            |_, _| {},
        )?)
    }
}

impl Mode {
    pub async fn physical_plan(&self, analyzed: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let statement = Optimizing { state: &self.state, started: Utc::now(), aliases: Arc::default() };
        let optimized = narrow_scans(self.state.optimizer().optimize(analyzed, &statement, |_, _| {})?)?;
        self.state.query_planner().create_physical_plan(&optimized, &self.state).await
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

/// The types that a plan implies for its parameters, by name. As in Postgres, `$1::INT` is an integer.
pub(crate) fn parameter_types(plan: &LogicalPlan) -> Result<HashMap<String, Option<DataType>>> {
    let mut types = plan.get_parameter_types()?;
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut note = |expr: &Expr| {
            if let Some((Expr::Placeholder(parameter), data_type)) = typed_operand(expr, &schema) {
                types.entry(parameter.id.clone()).or_default().get_or_insert(data_type);
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut note))
    })?;
    Ok(types)
}

/// An operand and the type that it is used as, where DataFusion does not infer that: in a cast, and in `= ANY (…)`.
fn typed_operand<'e>(expr: &'e Expr, schema: &DFSchema) -> Option<(&'e Expr, DataType)> {
    match expr {
        Expr::Cast(cast) => Some((&cast.expr, cast.field.data_type().clone())),
        Expr::ScalarFunction(call) if call.name() == "array_has" => {
            Some((call.args.first()?, DataType::new_list(call.args.get(1)?.get_type(schema).ok()?, true)))
        }
        _ => match json::Function::Undecided.arguments_in(expr)? {
            [_, operator, list] if *operator == lit(json::ANY_MARK) => {
                Some((list, DataType::new_list(DataType::Utf8, true)))
            }
            _ => None,
        },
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
