//! What a query's names can refer to. Only the tables that it names are looked at.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, lit};
use tailwater_catalog::Catalog;
use tailwater_model::{DEFAULT_SCHEMA, TableName};

use super::{evaluate, no_such_table};
use crate::error::{carry, unsupported};
use crate::information_schema::{self, ViewProvider};
use crate::json::{Function, Syntax};
use crate::numeric::Checked;
use crate::peer::Node;
use crate::scan::{CdcTable, Fields, Pins};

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

pub(super) struct Context<'a> {
    pub state: &'a SessionState,
    pub catalog: Arc<Catalog>,
    pub node: &'a Arc<Node>,
    pub pins: Arc<Pins>,
}

impl Context<'_> {
    fn provider(&self, name: &TableName) -> Option<Arc<dyn TableProvider>> {
        if name.schema == information_schema::NAME {
            return Some(Arc::new(ViewProvider::new(&name.name, &self.catalog, self.node)?));
        }
        let table = self.catalog.table(name)?.clone();
        Some(Arc::new(CdcTable {
            table,
            fields: Fields::All,
            pins: Arc::clone(&self.pins),
            node: Arc::clone(self.node),
        }))
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, reference: TableReference) -> Result<Arc<dyn TableSource>> {
        let schema = reference.schema().unwrap_or(DEFAULT_SCHEMA).to_owned();
        let name = TableName { schema, name: reference.table().to_owned() };
        if name.schema == "pg_catalog" {
            return Err(carry(unsupported("pg_catalog").with_hint("Select from information_schema")));
        }
        self.provider(&name).map(provider_as_source).ok_or_else(|| carry(no_such_table(&name)))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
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
