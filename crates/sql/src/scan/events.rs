//! A stream's events in Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use tailwater_model::{Column, Result, RowBatch, SourceKind};
use tailwater_row::{Form, RowDecoder, field};

use crate::error::from_datafusion;
use crate::json::KEY;

/// A document's `_id` is a key here, as it is in a table, so that the same comparisons are refused.
fn event_schema(source: SourceKind, columns: &[Column]) -> SchemaRef {
    let has_documents = matches!(source, SourceKind::MongoDb | SourceKind::CosmosDb);
    let marked = |column: &Column| match has_documents && column.name == "_id" {
        true => field(column).with_data_type(KEY),
        false => field(column),
    };
    Arc::new(Schema::new(columns.iter().map(marked).collect::<Vec<_>>()))
}

/// The columns that one mention of a stream offers to a plan.
#[derive(Clone)]
pub(crate) struct EventColumns {
    /// What each field is made from.
    origins: Vec<(Column, Form)>,
    schema: SchemaRef,
}

impl EventColumns {
    pub fn new(source: SourceKind, columns: &[Column]) -> Self {
        let origins = columns.iter().map(|column| (column.clone(), Form::Typed)).collect();
        Self { origins, schema: event_schema(source, columns) }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn project(&self, projection: Option<&Vec<usize>>) -> datafusion::common::Result<Self> {
        let Some(projection) = projection else { return Ok(self.clone()) };
        let schema = Arc::new(self.schema.project(projection)?);
        Ok(Self { origins: projection.iter().map(|&position| self.origins[position].clone()).collect(), schema })
    }

    /// The stream's column that each field is made from.
    pub fn origins(&self) -> impl Iterator<Item = &Column> {
        self.origins.iter().map(|(column, _)| column)
    }

    /// Adds a field with the text of the one at `position`.
    pub(super) fn add_text(&mut self, position: usize, name: &str) {
        self.origins.push((self.origins[position].0.clone(), Form::Text));
        let fields = self.schema.fields().iter().cloned().chain([Arc::new(Field::new(name, DataType::Utf8, true))]);
        self.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    }

    /// A batch of rows that hold the columns `held`. `other` makes each field that is not from those.
    pub fn batch(&self, held: &[Column], rows: &RowBatch, other: impl Fn(&Field) -> ArrayRef) -> Result<RecordBatch> {
        let cells: Vec<_> =
            self.origins().map(|origin| held.iter().position(|held| held.name == origin.name)).collect();
        let wanted =
            cells.iter().zip(&self.origins).filter_map(|(cell, (column, form))| Some(((*cell)?, column, *form)));
        let mut decoder = RowDecoder::of(wanted);
        rows.iter().try_for_each(|row| decoder.push(row.value.unwrap_or_default()))?;
        let mut decoded = decoder.finish()?.into_parts().1.into_iter();
        let array = |(cell, field): (&Option<usize>, &FieldRef)| match cell.and_then(|_| decoded.next()) {
            Some(array) => cast(&array, field.data_type()),
            None => Ok(other(field)),
        };
        let arrays = cells.iter().zip(self.schema.fields()).map(array).collect::<Result<_, _>>();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        arrays
            .and_then(|arrays| RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options))
            .map_err(|cause| from_datafusion(cause.into()))
    }
}
