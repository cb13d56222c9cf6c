//! What a query's names can refer to. Only the tables that it names are looked at.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF, lit,
};
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;
use tailwater_catalog::Catalog;
use tailwater_model::plain::View;
use tailwater_model::{Column, ColumnType, DEFAULT_SCHEMA, TableName};

use super::{evaluate, no_such_table};
use crate::error::{carry, unsupported};
use crate::information_schema::{self, ViewProvider};
use crate::json::{Function, Syntax};
use crate::numeric::Checked;
use crate::parse::{MAX_SELECTS, READ_FUNCTION, over_limit, prepare, query_tree};
use crate::peer::Node;
use crate::plain::KEYED;
use crate::plain::reads::{Reads, StreamTable, dollar_names, hide_pseudo_columns};
use crate::scan::{self, Pins, ROW_KEY};
use crate::statement::Query;

/// These could forge the types that mark JSON and `_id`, or build a value of any size outside the memory budget.
const WITHHELD: [&str; 8] = [
    "arrow_cast",
    "arrow_try_cast",
    "cast_to_type",
    "try_cast_to_type",
    "array_repeat",
    "array_resize",
    "range",
    "generate_series",
];

const MAX_VIEW_DEPTH: usize = 32;
/// A view is parsed at each use, so this much of its text counts as one `SELECT`.
const VIEW_BYTES_PER_SELECT: usize = 16 << 10;

/// What a statement's query shares with the views that it uses.
pub(super) struct Shared<'a> {
    pub state: &'a SessionState,
    pub catalog: Arc<Catalog>,
    pub node: &'a Arc<Node>,
    pub pins: Arc<Pins>,
    pub reads: Reads,
    pub selects: Cell<usize>,
}

pub(super) struct Context<'a> {
    shared: &'a Shared<'a>,
    state: &'a SessionState,
    /// One for each of the query's reads.
    streams: Vec<StreamTable>,
    /// Inside how many views the query is.
    depth: usize,
}

pub(crate) fn table_name(reference: &TableReference) -> TableName {
    TableName { schema: reference.schema().unwrap_or(DEFAULT_SCHEMA).to_owned(), name: reference.table().to_owned() }
}

impl<'a> Context<'a> {
    pub fn new(shared: &'a Shared<'a>, query: &Query, depth: usize) -> Result<Self> {
        let named = if query.reads.is_empty() { BTreeSet::new() } else { dollar_names(&query.tree) };
        let streams = query.reads.iter().map(|call| shared.reads.table(call, &named, &shared.catalog).map_err(carry));
        Ok(Self { shared, state: shared.state, streams: streams.collect::<Result<_>>()?, depth })
    }

    fn translator(&self) -> SqlToRel<'_, Self> {
        SqlToRel::new_with_options(self, ParserOptions::from(&self.options().sql_parser))
    }

    pub fn plan(&self, mut tree: ast::Statement, parameters: &mut PlannerContext) -> Result<LogicalPlan> {
        hide_pseudo_columns(&mut tree, &self.streams);
        self.translator().sql_statement_to_plan_with_context(tree, parameters)
    }

    pub fn plan_values(&self, mut values: ast::Values, parameters: &mut PlannerContext) -> Result<Vec<Vec<Expr>>> {
        hide_pseudo_columns(&mut values, &self.streams);
        let (translator, no_columns) = (self.translator(), DFSchema::empty());
        let mut plan = |value: ast::Expr| match &value {
            ast::Expr::Identifier(word) if word.to_string().eq_ignore_ascii_case("DEFAULT") => {
                Ok(lit(ScalarValue::Null))
            }
            _ => translator.sql_to_expr(value, &no_columns, parameters),
        };
        values.rows.into_iter().map(|row| row.content.into_iter().map(&mut plan).collect()).collect()
    }

    fn provider(&self, name: &TableName, with_keys: bool) -> Option<Arc<dyn TableProvider>> {
        let Shared { catalog, node, pins, .. } = self.shared;
        if name.schema == information_schema::NAME {
            return Some(Arc::new(ViewProvider::new(&name.name, catalog, node)?));
        }
        let mut table = catalog.table(name)?.clone();
        if with_keys && !table.is_cdc() {
            table.columns.push(Column::new(ROW_KEY, ColumnType::Bytea));
        }
        Some(scan::provider(table, Arc::clone(pins), Arc::clone(node)))
    }

    /// DataFusion puts the view's plan in the place of its name.
    fn view(&self, view: &View) -> Result<Arc<dyn TableProvider>> {
        let selects = &self.shared.selects;
        if self.depth == MAX_VIEW_DEPTH || selects.get() > MAX_SELECTS {
            let limit = format!("views can be nested {MAX_VIEW_DEPTH} deep, with {MAX_SELECTS} SELECTs in all");
            return Err(carry(over_limit(limit)));
        }
        let query = query_tree(&view.text).and_then(|tree| prepare(tree, String::new())).map_err(carry)?;
        selects.set(selects.get() + query.selects.max(view.text.len() / VIEW_BYTES_PER_SELECT));
        let plan = Context::new(self.shared, &query, self.depth + 1)?.plan(query.tree, &mut PlannerContext::new())?;
        let columns = plan.schema().columns().into_iter().zip(&view.columns);
        let named: Vec<_> = columns.map(|(found, column)| Expr::Column(found).alias(&column.name)).collect();
        Ok(Arc::new(ViewTable::new(LogicalPlanBuilder::from(plan).project(named)?.build()?, None)))
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, reference: TableReference) -> Result<Arc<dyn TableSource>> {
        let name = table_name(&reference);
        if name.schema == "pg_catalog" {
            return Err(carry(unsupported("pg_catalog").with_hint("Select from information_schema")));
        }
        if let Some(view) = self.shared.catalog.view(&name) {
            return self.view(view).map(provider_as_source);
        }
        let provider = self.provider(&name, reference.catalog() == Some(KEYED));
        provider.map(provider_as_source).ok_or_else(|| carry(no_such_table(&name)))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        if let (READ_FUNCTION, [Expr::Literal(ScalarValue::Int64(Some(number)), _)]) = (name, &arguments[..])
            && let Some(table) = self.streams.get(*number as usize)
        {
            return Ok(provider_as_source(Arc::new(table.clone())));
        }
        let function = self.state.table_functions().get(name);
        let function = function.ok_or_else(|| carry(unsupported(format!("the table function {name}"))))?;
        let arguments =
            arguments.into_iter().map(|argument| evaluate(argument).map(lit)).collect::<Result<Vec<_>>>()?;
        function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.state)).map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Syntax))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = self.state.scalar_functions().get(name)?;
        let is_internal = function.inner().downcast_ref::<Checked>().is_some()
            || Function::of(function).is_some_and(|ours| !ours.is_public());
        (!is_internal && !WITHHELD.contains(&function.name())).then(|| Arc::clone(function))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().filter(|name| self.get_function_meta(name).is_some()).cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
