//! A stream's events in Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use tailwater_model::{Column, Result, RowBatch, SourceKind};
use tailwater_row::{RowDecoder, field};

use crate::error::from_datafusion;
use crate::json::KEY;

/// A document's `_id` is a key here, as it is in a table, so that the same comparisons are refused.
pub(crate) fn event_schema(source: SourceKind, columns: &[Column]) -> SchemaRef {
    let has_documents = matches!(source, SourceKind::MongoDb | SourceKind::CosmosDb);
    let marked = |column: &Column| match has_documents && column.name == "_id" {
        true => field(column).with_data_type(KEY),
        false => field(column),
    };
    Arc::new(Schema::new(columns.iter().map(marked).collect::<Vec<_>>()))
}

pub(crate) fn event_batch(source: SourceKind, columns: &[Column], rows: &RowBatch) -> Result<RecordBatch> {
    let mut decoder = RowDecoder::new(columns);
    rows.iter().try_for_each(|row| decoder.push(row.value.unwrap_or_default()))?;
    let (schema, decoded) = (event_schema(source, columns), decoder.finish()?);
    let options = RecordBatchOptions::new().with_row_count(Some(decoded.num_rows()));
    let marked = decoded.columns().iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
    let marked = marked.collect::<Result<_, _>>();
    marked
        .and_then(|arrays| RecordBatch::try_new_with_options(schema, arrays, &options))
        .map_err(|cause| from_datafusion(cause.into()))
}
