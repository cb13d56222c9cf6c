//! One call of `READ_STREAM` as DataFusion sees it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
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
use crate::scan::{event_batch, event_schema};

#[derive(Clone)]
pub(crate) struct StreamTable {
    pub(super) read: Arc<Read>,
    schema: SchemaRef,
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
        Self { schema: event_schema(read.source, &columns), read, pseudo_columns }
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
        Arc::clone(&self.schema)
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
        let schema = match projection {
            Some(projection) => Arc::new(self.schema.project(projection)?),
            None => Arc::clone(&self.schema),
        };
        let mut demand = self.read.demand.lock();
        demand.columns.extend(schema.fields().iter().map(|field| field.name().clone()));
        demand.passes += 1;
        let scan = Arc::new(Self { schema: Arc::clone(&schema), ..self.clone() });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], false, None)?))
    }
}

impl PartitionStream for StreamTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (feed, source, schema) = (self.read.feed(), self.read.source, Arc::clone(&self.schema));
        let columns = feed.columns.clone();
        let (read_number, mut next_row) = (feed.number as i64, 1);
        let batch = move |page: tailwater_model::Result<RowBatch>| {
            let page = page.map_err(carry)?;
            let events = event_batch(source, &columns, &page).map_err(carry)?;
            let numbers = next_row..next_row + page.len() as i64;
            next_row = numbers.end;
            let column = |field: &FieldRef| -> ArrayRef {
                match events.column_by_name(field.name()) {
                    Some(column) => Arc::clone(column),
                    None if field.name() == ROW_NUMBER => Arc::new(Int64Array::from_iter_values(numbers.clone())),
                    None => Arc::new(Int64Array::from_value(read_number, page.len())),
                }
            };
            let options = RecordBatchOptions::new().with_row_count(Some(page.len()));
            let columns = schema.fields().iter().map(column).collect();
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), feed.pass().map(batch)))
    }
}
