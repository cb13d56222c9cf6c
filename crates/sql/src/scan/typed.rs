//! A table of typed rows as one query sees it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tailwater_model::{Column, Table, TableKind};

use super::exec::Request;
use super::lookup::{Wanted, constrains};
use super::{Content, OutputColumn, Pins, ROW_KEY, schema_of};
use crate::peer::Node;

#[derive(Clone)]
pub(super) struct TypedTable {
    pub table: Table,
    /// The table's own, and then the text of any that are wanted so.
    columns: Vec<OutputColumn>,
    schema: SchemaRef,
    pins: Arc<Pins>,
    node: Arc<Node>,
}

impl TypedTable {
    pub fn new(table: Table, pins: Arc<Pins>, node: Arc<Node>) -> Self {
        let output = |(position, column): (usize, &Column)| OutputColumn {
            name: column.name.clone(),
            content: match column.name == ROW_KEY {
                true => Content::StoredKey,
                false => Content::Cell { position, column: column.clone(), as_text: false },
            },
        };
        let columns: Vec<_> = table.columns.iter().enumerate().map(output).collect();
        Self { schema: schema_of(&columns), columns, table, pins, node }
    }

    /// The same with one more column, which has the text of the one at `position`.
    pub fn with_text(&self, position: usize, name: &str) -> Self {
        let mut wider = self.clone();
        let content = Content::Cell { position, column: self.table.columns[position].clone(), as_text: true };
        wider.columns.push(OutputColumn { name: name.to_owned(), content });
        wider.schema = schema_of(&wider.columns);
        wider
    }

    pub fn wanted(&self, filters: &[Expr]) -> Wanted {
        Wanted::by_key(&self.key(), filters)
    }

    /// The columns that the stored keys are made of.
    fn key(&self) -> Vec<&Column> {
        let names = self.table.key.iter().filter(|_| self.table.kind == TableKind::Typed);
        names.map_while(|name| self.table.columns.iter().find(|column| column.name == *name)).collect()
    }
}

impl std::fmt::Debug for TypedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.name.to_string().fmt(f)
    }
}

#[async_trait]
impl TableProvider for TypedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let key = self.key();
        let support = |filter: &&Expr| match key.iter().any(|column| constrains(filter, column)) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = self.wanted(filters);
        let request = Request { table: &self.table, columns: &self.columns, projection, wanted, limit };
        request.plan(&self.pins, &self.node, session.config().target_partitions())
    }
}
