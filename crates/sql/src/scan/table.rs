//! A CDC table as one query sees it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tailwater_document::key_from_text;
use tailwater_model::{ColumnType, Table, TableId};

use super::{Content, Fields, OutputColumn, Part, Reading, Scan, ScanExec, schema_of};
use crate::error::carry;
use crate::json::KEY;
use crate::peer::{Node, PinnedTable};

/// A query's tables, once it has been planned far enough to know them and they are pinned.
pub(crate) type Pins = OnceLock<HashMap<TableId, PinnedTable>>;

#[derive(Clone)]
pub(crate) struct CdcTable {
    pub table: Table,
    /// What is used of its documents.
    pub fields: Fields,
    pub pins: Arc<Pins>,
    pub node: Arc<Node>,
}

impl CdcTable {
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

impl std::fmt::Debug for CdcTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.table.name)
    }
}

#[async_trait]
impl TableProvider for CdcTable {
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
        let pinned = self.pins.get().and_then(|pins| pins.get(&self.table.id));
        let pinned = pinned.ok_or_else(|| internal_datafusion_err!("{} is not pinned", self.table.name))?;
        let mut columns = self.columns();
        if let Some(projection) = projection {
            columns = projection.iter().map(|&position| columns[position].clone()).collect();
        }
        let wanted =
            filters.iter().map(|filter| ids(filter).ok_or_else(|| internal_datafusion_err!("{filter} is no lookup")));
        let wanted = wanted.collect::<Result<Vec<_>>>()?.into_iter().reduce(|some, others| &some & &others);
        let threads = session.config().target_partitions();
        let (parts, partitions) = match wanted {
            Some(ids) => {
                (vec![Part::Keys(ids.into_iter().rev().filter_map(key_from_text).map(Into::into).collect())], 1)
            }
            None => {
                let (ranges, partitions) = pinned.ranges(self.table.id, threads).map_err(carry)?;
                (ranges.into_iter().map(Part::Range).collect(), partitions)
            }
        };
        let reading = Reading { table: self.table.id, columns, parts, limit };
        let scan = Scan { table_name: self.table.name.to_string(), reading, partitions, bytes: pinned.bytes };
        Ok(Arc::new(ScanExec::new(scan, pinned.source.clone(), Arc::clone(&self.node))))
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
