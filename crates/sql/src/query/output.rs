//! From the types inside a plan to the few that clients get.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, StringBuilder};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::display_plan_ascii;
use futures::{StreamExt, TryFutureExt, TryStreamExt, future, stream};
use tailwater_document::write_json;
use tailwater_model::Error;
use tailwater_row::TYPE_KEY;

use super::{Rows, pump};
use crate::error::from_datafusion;
use crate::executor::{Executor, run_on};
use crate::json::{JSON, cell, holds_json};
use crate::parse::shown_name;
use crate::statement::Query;

const PLAN_COLUMN: &str = "QUERY PLAN";
const EXTENSION_KEY: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";
/// Of text and JSON before it is rendered. A single larger row goes alone.
const BATCH_BYTES: usize = 1 << 20;
/// Fewer are not worth a task.
const PARALLEL_ROWS: usize = 16;
const MAX_RENDERED_AT_ONCE: usize = 4;

/// Whether a result column's text is JSON.
pub fn is_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION_KEY).is_some_and(|name| name == JSON_EXTENSION)
}

pub(super) fn schema(query: &Query, plan: &LogicalPlan) -> SchemaRef {
    if query.explain {
        return Arc::new(Schema::new(vec![Field::new(PLAN_COLUMN, DataType::Utf8, true)]));
    }
    let field = |field: &FieldRef| match holds_json(field.data_type()) {
        true => Field::new(shown_name(field.name()), DataType::Utf8, true)
            .with_metadata(HashMap::from([(EXTENSION_KEY.to_owned(), JSON_EXTENSION.to_owned())])),
        false => Field::new(shown_name(field.name()), column_type(field.data_type()), true)
            .with_metadata(field.metadata().clone().into_iter().filter(|(key, _)| key == TYPE_KEY).collect()),
    };
    Arc::new(Schema::new(plan.schema().fields().iter().map(field).collect::<Vec<_>>()))
}

/// The plan, a line to a row.
pub(super) fn explanation(plan: &dyn ExecutionPlan) -> Result<RecordBatch> {
    let lines = StringArray::from_iter_values(display_plan_ascii(plan, false).lines().collect::<Vec<_>>());
    Ok(RecordBatch::try_from_iter([(PLAN_COLUMN, Arc::new(lines) as ArrayRef)])?)
}

fn column_type(inner: &DataType) -> DataType {
    match inner {
        DataType::Null => DataType::Utf8,
        // Such as row_number(). Postgres has no unsigned type.
        DataType::UInt64 => DataType::Int64,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        DataType::List(item) | DataType::LargeList(item) => DataType::new_list(column_type(item.data_type()), true),
        other => plain_type(other),
    }
}

/// The same values without views, dictionaries or the types that are marks.
pub(super) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::new_list(plain_type(item.data_type()), true)
        }
        DataType::Struct(fields) => {
            let plain = |field: &FieldRef| field.as_ref().clone().with_data_type(plain_type(field.data_type()));
            DataType::Struct(fields.iter().map(plain).collect())
        }
        other => other.clone(),
    }
}

/// What a client should send for a parameter that is used as `inferred`.
pub(super) fn parameter_type(inferred: &DataType) -> DataType {
    match inferred {
        &JSON => DataType::Utf8,
        DataType::List(item) => DataType::new_list(parameter_type(item.data_type()), true),
        other => column_type(other),
    }
}

/// The rows as clients get them, in small batches. Several large ones are rendered at once.
pub(super) fn rendered(batches: Rows, schema: SchemaRef, executor: &Executor) -> Rows {
    let runtime = executor.handle().clone();
    let render = move |slice: RecordBatch| {
        let (runtime, schema) = (runtime.clone(), Arc::clone(&schema));
        let is_large = slice.num_rows() >= PARALLEL_ROWS && schema.fields().iter().any(|field| is_json(field));
        let work = async move { convert(&slice, &schema).map_err(from_datafusion) };
        async move { if is_large { run_on(&runtime, work).await } else { work.await } }
    };
    // A plan must not be polled again after it has failed.
    let batches = stream::try_unfold(batches, |mut rest| async {
        Ok::<_, Error>(rest.try_next().await?.map(|batch| (batch, rest)))
    });
    let slices = batches.map_ok(|batch| stream::iter(slices(batch).map(Ok::<_, Error>))).try_flatten();
    let at_once = executor.handle().metrics().num_workers().min(MAX_RENDERED_AT_ONCE);
    // An error keeps its place behind the rows before it.
    let rendering = slices.map(move |slice| future::ready(slice).and_then(render.clone())).buffered(at_once);
    pump(executor.handle(), rendering.boxed())
}

fn slices(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut rows = batch.num_rows().checked_sub(start).filter(|&left| left > 0)?;
        while rows > 1 && batch.columns().iter().map(|column| bytes(column, start, rows)).sum::<usize>() > BATCH_BYTES {
            rows /= 2;
        }
        let slice = batch.slice(start, rows);
        start += rows;
        Some(slice)
    })
}

fn bytes(column: &dyn Array, start: usize, rows: usize) -> usize {
    let between = |offsets: &[i64]| (offsets[start + rows] - offsets[start]) as usize;
    match column.data_type() {
        DataType::LargeBinary => between(column.as_binary::<i64>().offsets()),
        DataType::LargeUtf8 => between(column.as_string::<i64>().offsets()),
        DataType::Utf8 => {
            let offsets = column.as_string::<i32>().offsets();
            (offsets[start + rows] - offsets[start]) as usize
        }
        DataType::Binary => {
            let offsets = column.as_binary::<i32>().offsets();
            (offsets[start + rows] - offsets[start]) as usize
        }
        _ => 0,
    }
}

fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |(column, field): (&ArrayRef, &FieldRef)| match holds_json(column.data_type()) {
        true => render(column),
        false => Ok(cast_with_options(column, field.data_type(), &CastOptions { safe: false, ..Default::default() })?),
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// A list of JSON comes out as a JSON array.
fn render(column: &ArrayRef) -> Result<ArrayRef> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = column.data_type()
    else {
        return cell::to_text::<i32>(column, |value, text| write_json(value, text).map(|()| true));
    };
    let mut arrays = StringBuilder::new();
    for list in cast(column, &DataType::List(Arc::clone(item)))?.as_list::<i32>().iter() {
        let items = list.as_ref().map(render).transpose()?;
        arrays.append_option(items.map(|items| {
            let items: Vec<_> = items.as_string::<i32>().iter().map(|item| item.unwrap_or("null")).collect();
            format!("[{}]", items.join(","))
        }));
    }
    Ok(Arc::new(arrays.finish()))
}
