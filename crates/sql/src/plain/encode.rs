//! A query's batches as the rows that a shard stores, cut to the size of an entry.

use datafusion::arrow::array::{AsArray, RecordBatch};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Column, Error, ErrorKind, Result, Row, RowBatch, RowBatchBuilder};
use tailwater_row::RowEncoder;

use crate::query::Rows;

/// Room for an event with both images of the largest document, and well within one message between nodes.
const MAX_ROW_BYTES: usize = 64 << 20;

/// With no columns, the batches hold the keys of rows to delete. The last part may be empty.
pub(super) fn parts(batches: Rows, columns: Option<&[Column]>) -> BoxStream<'static, Result<RowBatch>> {
    let (mut encoder, mut cutter) = (columns.map(RowEncoder::new), Cutter::default());
    let encode = move |batch: Result<Option<RecordBatch>>| {
        match (batch?, &mut encoder) {
            (Some(batch), Some(encoder)) => encoder.encode(&batch, |row| cutter.push(&[], Some(row)))?,
            (Some(batch), None) => {
                batch.column(0).as_binary::<i32>().iter().flatten().try_for_each(|key| cutter.push(key, None))?;
            }
            (None, _) => cutter.full.push(Ok(cutter.open.take())),
        }
        Ok::<_, Error>(stream::iter(std::mem::take(&mut cutter.full)))
    };
    batches.map_ok(Some).chain(stream::iter([Ok(None)])).map(encode).try_flatten().boxed()
}

#[derive(Default)]
struct Cutter {
    open: RowBatchBuilder,
    full: Vec<Result<RowBatch>>,
}

impl Cutter {
    #[inline]
    fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let bytes = value.map_or(0, <[u8]>::len);
        if bytes > MAX_ROW_BYTES {
            return Err(Error::new(ErrorKind::LimitExceeded, format!("a row can hold {} MiB", MAX_ROW_BYTES >> 20)));
        }
        if self.open.size_bytes() + bytes > ENTRY_TARGET_BYTES && !self.open.is_empty() {
            self.full.push(Ok(self.open.take()));
            self.open.reserve(ENTRY_TARGET_BYTES + 64);
        }
        self.open.push(Row { key, value });
        Ok(())
    }
}
