//! Stored rows into Arrow batches. Only the wanted fields are copied.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, LargeBinaryBuilder, LargeStringBuilder, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tailwater_document::{Value, write_key_text};
use tailwater_model::{Error, ErrorKind, Result, TableId};

use super::{Content, Fields, Part, Reading, schema_of};
use crate::ShardSnapshot;
use crate::error::from_datafusion;
use crate::json::cell;
use crate::plan::BATCH_ROWS;

/// Of stored documents. It bounds a batch's memory, and how long one read holds its thread.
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
            ..Batch::default()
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
                        self.snapshot.get(self.table, &key, &mut |key, document| batch.push(key, document))?;
                    }
                    self.parts.extend((!keys.is_empty()).then_some(Part::Keys(keys)));
                }
                Part::Range(mut range) => {
                    let mut resume_at = None;
                    self.snapshot.scan(self.table, &range, &mut |key, document| {
                        batch.push(key, document).map_break(|()| resume_at = Some([key, &[0]].concat()))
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

#[derive(Default)]
struct Batch {
    columns: Vec<Builder>,
    rows: usize,
    bytes: usize,
    rows_wanted: usize,
    emitted: bool,
    unreadable_key: bool,
    text: String,
    narrowed: Vec<u8>,
}

enum Builder {
    Key(LargeStringBuilder),
    Document(Fields, LargeBinaryBuilder),
}

impl Builder {
    fn new(content: &Content) -> Self {
        match content {
            Content::Key => Self::Key(LargeStringBuilder::with_capacity(0, 0)),
            Content::Document(fields) => Self::Document(fields.clone(), LargeBinaryBuilder::with_capacity(0, 0)),
        }
    }
}

impl Batch {
    fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS.min(self.rows_wanted) || self.bytes >= BATCH_BYTES
    }

    #[inline]
    fn push(&mut self, key: &[u8], document: &[u8]) -> ControlFlow<()> {
        for column in &mut self.columns {
            match column {
                Builder::Key(texts) => {
                    self.text.clear();
                    self.unreadable_key |= write_key_text(key, &mut self.text).is_err();
                    texts.append_value(&self.text);
                }
                Builder::Document(Fields::All, cells) => cell::append(cells, Some(Value::document(document))),
                Builder::Document(fields, cells) => {
                    self.narrowed.clear();
                    fields.copy(Value::document(document), &mut self.narrowed);
                    cell::append(cells, Some(Value::document(&self.narrowed)));
                }
            }
        }
        self.rows += 1;
        self.bytes += document.len();
        if self.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn finish(&mut self, schema: &SchemaRef) -> Result<RecordBatch> {
        if self.unreadable_key {
            return Err(Error::new(ErrorKind::Storage, "a stored key is damaged").with_hint("RELOAD the table"));
        }
        let finish = |column: &mut Builder| match column {
            Builder::Key(texts) => Arc::new(texts.finish()) as ArrayRef,
            Builder::Document(_, cells) => Arc::new(cells.finish()),
        };
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        self.rows_wanted -= self.rows;
        (self.rows, self.bytes, self.emitted) = (0, 0, true);
        RecordBatch::try_new_with_options(Arc::clone(schema), self.columns.iter_mut().map(finish).collect(), &options)
            .map_err(|cause| from_datafusion(cause.into()))
    }
}
