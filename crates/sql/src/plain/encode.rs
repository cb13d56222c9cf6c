//! A query's batches as the rows that a shard stores, cut to the size of an entry.

use datafusion::arrow::array::AsArray;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Column, Error, ErrorKind, Result, Row, RowBatch, RowBatchBuilder};
use tailwater_row::RowEncoder;

use crate::query::Rows;

/// Room for an event with both images of the largest document, and well within one message between nodes.
const MAX_ROW_BYTES: usize = 64 << 20;

type Parts = BoxStream<'static, Result<RowBatch>>;

pub(super) fn rows(batches: Rows, columns: &[Column]) -> Parts {
    let mut encoder = RowEncoder::new(columns);
    cut(batches, move |batch, cutter| encoder.encode(&batch, |row| cutter.push(&[], Some(row))))
}

/// The batches have one column, of stored keys.
pub(super) fn deletions(batches: Rows) -> Parts {
    cut(batches, |batch, cutter| {
        batch.column(0).as_binary::<i32>().iter().flatten().try_for_each(|key| cutter.push(key, None))
    })
}

pub(super) fn verbatim(pages: Parts) -> Parts {
    cut(pages, |page, cutter| page.iter().try_for_each(|row| cutter.push(&[], row.value)))
}

/// The last part may be empty.
fn cut<T: Send + 'static>(
    items: BoxStream<'static, Result<T>>,
    mut push: impl FnMut(T, &mut Cutter) -> Result<()> + Send + 'static,
) -> Parts {
    let mut cutter = Cutter::default();
    let parts = move |item: Result<Option<T>>| {
        match item? {
            Some(item) => push(item, &mut cutter)?,
            None => cutter.full.push(Ok(cutter.open.take())),
        }
        Ok::<_, Error>(stream::iter(std::mem::take(&mut cutter.full)))
    };
    items.map_ok(Some).chain(stream::iter([Ok(None)])).map(parts).try_flatten().boxed()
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
