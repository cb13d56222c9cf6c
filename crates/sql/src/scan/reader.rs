//! Stored rows into Arrow batches. Only the wanted fields are copied.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryBuilder, LargeBinaryBuilder, LargeStringBuilder, RecordBatch, RecordBatchOptions,
};
use datafusion::arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tailwater_document::{Value, write_key_text};
use tailwater_model::{Column, Error, ErrorKind, Result, TableId};
use tailwater_row::{Form, RowDecoder};

use super::narrowing::Narrowing;
use super::{Content, OutputColumn, Part, Reading, schema_of};
use crate::ShardSnapshot;
use crate::error::from_datafusion;
use crate::json::cell;
use crate::plan::BATCH_ROWS;

/// Of stored rows. It bounds a batch's memory, and how long one read holds its thread.
const BATCH_BYTES: usize = 2 << 20;

/// Each poll blocks for one batch, so the stream belongs on the query threads.
pub(crate) fn read(snapshot: Arc<dyn ShardSnapshot>, reading: Reading) -> BoxStream<'static, Result<RecordBatch>> {
    let mut parts = reading.parts;
    parts.reverse();
    let reader = Reader {
        snapshot,
        table: reading.table,
        schema: schema_of(&reading.columns),
        parts,
        batch: Batch {
            columns: reading.columns.iter().map(|column| Builder::new(&column.content)).collect(),
            rows_wanted: reading.limit.unwrap_or(usize::MAX),
            cells: RowDecoder::of(reading.columns.iter().filter_map(wanted_cell)),
            rows: 0,
            bytes: 0,
            emitted: false,
            failure: None,
            text: String::new(),
            narrowed: Vec::new(),
        },
    };
    let next = |mut reader: Reader| async move {
        if reader.parts.is_empty() || reader.batch.rows_wanted == 0 {
            return Ok(None);
        }
        if reader.batch.emitted {
            tokio::task::yield_now().await;
        }
        reader.next_batch().map(|batch| Some((batch, reader)))
    };
    stream::try_unfold(reader, next).boxed()
}

fn wanted_cell(output: &OutputColumn) -> Option<(usize, &Column, Form)> {
    let Content::Cell { position, column, as_text } = &output.content else { return None };
    Some((*position, column, if *as_text { Form::Text } else { Form::Typed }))
}

struct Reader {
    snapshot: Arc<dyn ShardSnapshot>,
    table: TableId,
    schema: SchemaRef,
    /// What is left, last first.
    parts: Vec<Part>,
    batch: Batch,
}

impl Reader {
    fn next_batch(&mut self) -> Result<RecordBatch> {
        let batch = &mut self.batch;
        while !batch.is_full()
            && let Some(part) = self.parts.pop()
        {
            match part {
                Part::Keys(mut keys) => {
                    while !batch.is_full()
                        && let Some(key) = keys.pop()
                    {
                        self.snapshot.get(self.table, &key, &mut |key, row| batch.push(key, row))?;
                    }
                    self.parts.extend((!keys.is_empty()).then_some(Part::Keys(keys)));
                }
                Part::Range(mut range) => {
                    let mut resume_at = None;
                    self.snapshot.scan(self.table, &range, &mut |key, row| {
                        batch.push(key, row).map_break(|()| resume_at = Some([key, &[0]].concat()))
                    })?;
                    if let Some(start) = resume_at {
                        range.start = start.into();
                        self.parts.push(Part::Range(range));
                    }
                }
            }
        }
        batch.finish(&self.schema)
    }
}

struct Batch {
    columns: Vec<Builder>,
    /// Fills every [`Builder::Cell`].
    cells: RowDecoder,
    rows: usize,
    bytes: usize,
    rows_wanted: usize,
    emitted: bool,
    failure: Option<Error>,
    text: String,
    narrowed: Vec<u8>,
}

enum Builder {
    Key(LargeStringBuilder),
    Document(Narrowing, LargeBinaryBuilder),
    Cell,
    StoredKey(BinaryBuilder),
}

impl Builder {
    fn new(content: &Content) -> Self {
        match content {
            Content::Key => Self::Key(LargeStringBuilder::with_capacity(0, 0)),
            Content::Document(fields) => {
                Self::Document(Narrowing::new(fields), LargeBinaryBuilder::with_capacity(0, 0))
            }
            Content::Cell { .. } => Self::Cell,
            Content::StoredKey => Self::StoredKey(BinaryBuilder::with_capacity(0, 0)),
        }
    }
}

impl Batch {
    fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS.min(self.rows_wanted) || self.bytes >= BATCH_BYTES || self.failure.is_some()
    }

    #[inline]
    fn push(&mut self, key: &[u8], row: &[u8]) -> ControlFlow<()> {
        for column in &mut self.columns {
            match column {
                Builder::Key(texts) => {
                    self.text.clear();
                    if write_key_text(key, &mut self.text).is_err() {
                        let damaged = Error::new(ErrorKind::Storage, "a stored key is damaged");
                        self.failure = Some(damaged.with_hint("RELOAD the table"));
                    }
                    texts.append_value(&self.text);
                }
                Builder::Document(fields, cells) if fields.keeps_all() => {
                    cell::append(cells, Some(Value::document(row)))
                }
                Builder::Document(fields, cells) => {
                    self.narrowed.clear();
                    fields.copy(Value::document(row), &mut self.narrowed);
                    cell::append(cells, Some(Value::document(&self.narrowed)));
                }
                Builder::Cell => {}
                Builder::StoredKey(keys) => keys.append_value(key),
            }
        }
        if let Err(unreadable) = self.cells.push(row) {
            self.failure = Some(unreadable);
        }
        self.rows += 1;
        self.bytes += row.len();
        if self.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn finish(&mut self, schema: &SchemaRef) -> Result<RecordBatch> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let mut cells = self.cells.finish()?.into_parts().1.into_iter();
        let finish = |column: &mut Builder| match column {
            Builder::Key(texts) => Some(Arc::new(texts.finish()) as ArrayRef),
            Builder::Document(_, documents) => Some(Arc::new(documents.finish()) as ArrayRef),
            Builder::Cell => cells.next(),
            Builder::StoredKey(keys) => Some(Arc::new(keys.finish()) as ArrayRef),
        };
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        self.rows_wanted -= self.rows;
        (self.rows, self.bytes, self.emitted) = (0, 0, true);
        RecordBatch::try_new_with_options(
            Arc::clone(schema),
            self.columns.iter_mut().filter_map(finish).collect(),
            &options,
        )
        .map_err(|cause| from_datafusion(cause.into()))
    }
}
