//! The one pass over a source that all of a read's scans share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tailwater_model::events::{EventPage, Exception, ReadPosition, ReadRequest};
use tailwater_model::plain::KEPT_EXCEPTIONS;
use tailwater_model::{Column, Error, ErrorKind, Result, RowBatch};

use super::Read;
use super::spool::Spool;
use crate::error::out_of_memory;
use crate::parse::bad_limit;
use crate::plain::{Consumed, Pages};

/// Of a skipped message. All that a stream keeps must fit into one entry.
const KEPT_DATA_BYTES: usize = 2 << 10;

pub(super) struct Feed {
    /// What each row holds.
    pub columns: Vec<Column>,
    /// The value of `$stream_read_seq`.
    pub number: u64,
    source: Arc<tokio::sync::Mutex<Source>>,
    /// The whole read on disk, if the plan goes through it more than once.
    spool: Option<Shared<BoxFuture<'static, Result<Arc<Spool>>>>>,
    has_begun: AtomicBool,
}

struct Source {
    pages: Pages,
    /// Kept, since the plan may have dropped the scan that met it.
    failure: Option<Error>,
    end: Option<ReadPosition>,
    latest_skipped: VecDeque<Exception>,
    skipped: usize,
}

impl Source {
    async fn next(&mut self) -> Result<Option<RowBatch>> {
        if self.failure.is_none() {
            match self.pages.try_next().await {
                Ok(Some(EventPage { rows, skipped, end })) => {
                    skipped.into_iter().for_each(|exception| self.keep(exception));
                    self.end = end;
                    return Ok(Some(rows));
                }
                Ok(None) if self.end.is_some() => {}
                Ok(None) => self.failure = Some(broke_off()),
                Err(error) => self.failure = Some(error),
            }
        }
        self.failure.clone().map_or(Ok(None), Err)
    }

    fn keep(&mut self, mut exception: Exception) {
        if let Some(data) = &mut exception.data {
            *data = data[..data.floor_char_boundary(KEPT_DATA_BYTES)].to_owned();
        }
        if self.latest_skipped.len() == KEPT_EXCEPTIONS {
            self.latest_skipped.pop_front();
        }
        self.latest_skipped.push_back(exception);
        self.skipped += 1;
    }
}

fn broke_off() -> Error {
    Error::new(ErrorKind::SourceFailed, "the read of the stream broke off")
}

fn pages_of(source: &Arc<tokio::sync::Mutex<Source>>) -> BoxStream<'static, Result<RowBatch>> {
    let next = |source: Arc<tokio::sync::Mutex<Source>>| async move {
        let page = source.lock().await.next().await?;
        Ok(page.map(|page| (page, source)))
    };
    stream::try_unfold(Arc::clone(source), next).boxed()
}

impl Feed {
    /// One pass over the rows.
    pub fn pass(&self) -> BoxStream<'static, Result<RowBatch>> {
        match self.spool.clone() {
            Some(spool) => stream::once(spool).map_ok(Spool::pages).try_flatten().boxed(),
            // A join that has run out of memory would start its input again.
            None if self.has_begun.swap(true, Ordering::Relaxed) => stream::iter([Err(out_of_memory())]).boxed(),
            None => pages_of(&self.source),
        }
    }
}

impl Read {
    /// To be called once every scan has been planned.
    pub(super) fn feed(&self) -> &Arc<Feed> {
        self.feed.get_or_init(|| {
            let (demand, call) = (self.demand.lock(), &self.call);
            let mut columns = self.source_columns();
            columns.retain(|column| demand.columns.contains(&column.name));
            let request = demand.limit.ok_or_else(bad_limit).map(|limit| ReadRequest {
                columns: columns.clone(),
                limit: (limit > 0).then_some(limit),
                consume: call.consume,
                snapshot: call.snapshot,
                detailed_ops: call.detailed_ops,
            });
            let (stream, from) = (self.stream.clone(), demand.cursor.as_ref().map(|cursor| cursor.position.clone()));
            let pages =
                self.node.stream_on_host(|backend| async move { backend.plain()?.read(stream, from, request?).await });
            let source = Source { pages, failure: None, end: None, latest_skipped: VecDeque::new(), skipped: 0 };
            let source = Arc::new(tokio::sync::Mutex::new(source));
            let spool =
                (demand.passes > 1).then(|| Spool::fill(self.spill_dir.clone(), pages_of(&source)).boxed().shared());
            let number = demand.cursor.as_ref().map_or(0, |cursor| cursor.commits + 1);
            Arc::new(Feed { columns, number, source, spool, has_begun: AtomicBool::new(false) })
        })
    }

    /// Reads what the plan left unread. Returns what there is to commit, and a notice if messages were skipped.
    pub async fn finish(&self) -> Result<(Consumed, Option<String>)> {
        let feed = self.feed();
        if let Some(spool) = feed.spool.clone() {
            spool.await?;
        }
        let mut source = feed.source.lock().await;
        while source.next().await?.is_some() {}
        let (name, count) = (&self.stream.name, source.skipped);
        let notice = (count > 0).then(|| {
            let plural = if count == 1 { "" } else { "s" };
            format!("skipped {count} message{plural} of stream {name}; see information_schema.exceptions")
        });
        let skipped = source.latest_skipped.drain(..).map(|skip| Exception { origin: name.clone(), ..skip }).collect();
        Ok((Consumed { end: source.end.clone().ok_or_else(broke_off)?, skipped }, notice))
    }
}
