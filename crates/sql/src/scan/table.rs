//! A table of documents as one query sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tailwater_document::key_from_text;
use tailwater_model::{ColumnType, Table};

use super::exec::Request;
use super::lookup::Wanted;
use super::{Content, Fields, OutputColumn, Pins, schema_of};
use crate::json::KEY;
use crate::peer::Node;

#[derive(Clone)]
pub(super) struct DocumentTable {
    pub table: Table,
    /// What is used of its documents.
    pub fields: Fields,
    pub pins: Arc<Pins>,
    pub node: Arc<Node>,
}

impl DocumentTable {
    pub fn wanted(filters: &[Expr]) -> Result<Wanted> {
        let wanted =
            filters.iter().map(|filter| ids(filter).ok_or_else(|| internal_datafusion_err!("{filter} is no lookup")));
        let wanted = wanted.collect::<Result<Vec<_>>>()?.into_iter().reduce(|some, others| &some & &others);
        let keys = |ids: BTreeSet<&str>| ids.into_iter().rev().filter_map(key_from_text).map(Into::into).collect();
        Ok(wanted.map_or_else(Wanted::all, |ids| Wanted::Keys(keys(ids))))
    }

    fn columns(&self) -> Vec<OutputColumn> {
        let content = |column_type: &ColumnType| match column_type {
            ColumnType::Json => Content::Document(self.fields.clone()),
            _ => Content::Key,
        };
        let columns = self.table.columns.iter();
        columns
            .map(|column| OutputColumn { name: column.name.clone(), content: content(&column.column_type) })
            .collect()
    }
}

impl std::fmt::Debug for DocumentTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.table.name)
    }
}

#[async_trait]
impl TableProvider for DocumentTable {
    fn schema(&self) -> SchemaRef {
        schema_of(&self.columns())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match ids(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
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
        let wanted = Self::wanted(filters)?;
        let request = Request { table: &self.table, columns: &self.columns(), projection, wanted, limit };
        request.plan(&self.pins, &self.node, session.config().target_partitions())
    }
}

/// The values of `_id` that pass a filter, if it does nothing but list them.
fn ids(filter: &Expr) -> Option<BTreeSet<&str>> {
    fn text(expr: &Expr) -> Option<Option<&str>> {
        expr.as_literal().filter(|value| value.data_type() == KEY)?.try_as_str()
    }
    let is_id = |expr: &Expr| matches!(expr, Expr::Column(column) if column.name == "_id");
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_id(left) => {
            Some(text(right)?.into_iter().collect())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => Some(&ids(left)? | &ids(right)?),
        Expr::InList(list) if !list.negated && is_id(&list.expr) => {
            Some(list.list.iter().map(text).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
        }
        _ => None,
    }
}
