//! One call of `READ_STREAM` as DataFusion sees it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use tailwater_model::{Column, RowBatch};

use super::{ROW_NUMBER, Read};
use crate::error::carry;
use crate::scan::EventColumns;

#[derive(Clone)]
pub(crate) struct StreamTable {
    pub(super) read: Arc<Read>,
    pub columns: EventColumns,
    /// The columns that `*` leaves out.
    pub(super) pseudo_columns: Vec<String>,
}

impl StreamTable {
    pub(super) fn new(read: Arc<Read>, named: &BTreeSet<String>) -> Self {
        let mut columns = read.source_columns();
        let mut pseudo: Vec<Column> = columns.split_off(read.stream.origin.columns.len());
        pseudo.extend(read.engine_columns());
        pseudo.retain(|column| named.contains(&column.name));
        let pseudo_columns = pseudo.iter().map(|column| column.name.clone()).collect();
        columns.extend(pseudo);
        Self { columns: EventColumns::new(read.source, &columns), read, pseudo_columns }
    }
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.read.stream.name)
    }
}

#[async_trait]
impl TableProvider for StreamTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.columns.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = Arc::new(Self { columns: self.columns.project(projection)?, ..self.clone() });
        let mut demand = self.read.demand.lock();
        demand.columns.extend(scan.columns.origins().map(|column| column.name.clone()));
        demand.passes += 1;
        let schema = Arc::clone(scan.columns.schema());
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], false, None)?))
    }
}

impl PartitionStream for StreamTable {
    fn schema(&self) -> &SchemaRef {
        self.columns.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (feed, columns, mut next_row) = (Arc::clone(self.read.feed()), self.columns.clone(), 1);
        let pages = feed.pass();
        let batch = move |page: tailwater_model::Result<RowBatch>| {
            let page = page.map_err(carry)?;
            let numbers = next_row..next_row + page.len() as i64;
            next_row = numbers.end;
            let of_engine = |field: &Field| -> ArrayRef {
                Arc::new(match field.name() == ROW_NUMBER {
                    true => Int64Array::from_iter_values(numbers.clone()),
                    false => Int64Array::from_value(feed.number as i64, page.len()),
                })
            };
            columns.batch(&feed.columns, &page, of_engine).map_err(carry)
        };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(self.columns.schema()), pages.map(batch)))
    }
}
