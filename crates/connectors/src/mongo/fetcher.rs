//! Fetches a feed's batches ahead of their use, in order.
//!
//! One cursor is one thread on the server, and that is the limit on catching up. So a feed that is far behind is cut
//! into slices of cluster time, which a few cursors read at once. No transaction spans two slices.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use tailwater_model::{Error, ErrorKind, Result, SourceTime, failpoint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::change_cursor::{Batch, ChangeCursor, Watch};
use super::pace::{Pace, SLICE_BYTES};

const CURSORS: usize = 3;
/// A slice that turns out larger than this waits for those before it.
const BUFFER_BYTES: usize = 10 << 20;

/// Small batches that arrive during one commit share the next. Large ones are limited by the node's memory.
const PREFETCHED_BATCHES: usize = 8;

/// The batches after a cluster time.
pub(super) struct Batches {
    fetched: mpsc::Receiver<Result<Batch>>,
    /// Aborts the fetching task on drop.
    _fetcher: JoinSet<()>,
}

impl Batches {
    pub fn after(watch: Watch, time: SourceTime) -> Self {
        let ((batches, fetched), mut task) = (mpsc::channel(PREFETCHED_BATCHES), JoinSet::new());
        task.spawn(async move {
            let fetcher = Fetcher { watch, batches };
            let Err(error) = fetcher.fetch(time).await;
            let _ = fetcher.batches.send(Err(error)).await;
        });
        Self { fetched, _fetcher: task }
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Batch> {
        self.fetched.recv().await.ok_or_else(stopped)?
    }
}

struct Fetcher {
    watch: Watch,
    batches: mpsc::Sender<Result<Batch>>,
}

type Slice = mpsc::UnboundedReceiver<Result<(Batch, OwnedSemaphorePermit)>>;

impl Fetcher {
    async fn fetch(&self, after: SourceTime) -> Result<Infallible> {
        let mut cursor = ChangeCursor::open_after(&self.watch, after).await?;
        let (mut before, mut pace) = (SourceTime::default(), Pace::default());
        loop {
            let batch = cursor.next_batch().await?;
            let (reached, is_large) = (batch.whole_through, batch.memory.is_some());
            let bytes = batch.reply.as_bytes().len() as u64;
            pace.note(batch.token_time);
            self.hand_on(batch).await?;
            pace.adjust(std::mem::replace(&mut before, reached), reached, bytes);
            if is_large
                && bytes >= SLICE_BYTES / 2
                && cursor.can_be_sliced_after(pace.end_of_slices(reached, CURSORS as u64))
                && let Ok(_turn) = self.watch.limits.catch_ups.try_acquire()
            {
                before = self.fetch_slices(cursor, reached, &mut pace).await?;
                cursor = ChangeCursor::open_after(&self.watch, before).await?;
            }
        }
    }

    /// Reads up to about where the source stood at the start, and returns that time.
    async fn fetch_slices(&self, mut first: ChangeCursor, from: SourceTime, pace: &mut Pace) -> Result<SourceTime> {
        let (horizon, event_bytes) = (first.committed(), first.event_bytes());
        let (mut readers, mut slices) = (JoinSet::new(), VecDeque::new());
        let mut end = pace.end_of_slices(from, 1);
        first.stop_after(end, event_bytes);
        slices.push_back((from, start_slice(&mut readers, async { Ok(first) })));
        loop {
            while slices.len() < CURSORS && pace.end_of_slices(end, 1) < horizon {
                let (watch, start) = (self.watch.clone(), end);
                end = pace.end_of_slices(start, 1);
                let open = async move {
                    let mut cursor = ChangeCursor::open_after(&watch, start).await?;
                    cursor.stop_after(end, event_bytes);
                    Ok(cursor)
                };
                slices.push_back((start, start_slice(&mut readers, open)));
            }
            let Some((start, mut slice)) = slices.pop_front() else { return Ok(end) };
            let mut bytes = 0;
            loop {
                let (batch, _buffered) = slice.recv().await.ok_or_else(stopped)??;
                let (reached, is_last) = (batch.whole_through, batch.ends_slice);
                bytes += batch.reply.as_bytes().len() as u64;
                pace.note(batch.token_time);
                self.hand_on(batch).await?;
                if is_last {
                    failpoint::pass("feed.after_slice");
                    pace.adjust(start, reached, bytes);
                    break;
                }
            }
            while readers.try_join_next().is_some() {}
        }
    }

    async fn hand_on(&self, batch: Batch) -> Result<()> {
        self.batches.send(Ok(batch)).await.map_err(|_| stopped())
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Internal, "a feed's fetcher has stopped")
}

fn start_slice(readers: &mut JoinSet<()>, open: impl Future<Output = Result<ChangeCursor>> + Send + 'static) -> Slice {
    let (batches, slice) = mpsc::unbounded_channel();
    readers.spawn(async move {
        let read = async {
            let (mut cursor, buffer) = (open.await?, Arc::new(Semaphore::new(BUFFER_BYTES)));
            loop {
                let batch = cursor.next_batch().await?;
                let (bytes, is_last) = (batch.reply.as_bytes().len().min(BUFFER_BYTES), batch.ends_slice);
                let buffered = buffer.clone().acquire_many_owned(bytes as u32).await.map_err(|_| stopped())?;
                if batches.send(Ok((batch, buffered))).is_err() || is_last {
                    return Ok(());
                }
            }
        };
        if let Err(error) = read.await {
            let _ = batches.send(Err(error));
        }
    });
    slice
}
