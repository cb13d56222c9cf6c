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
use super::reply::just_before;

const CURSORS: usize = 3;
/// Slices differ in size, so a cursor that is done begins another while the earliest is still being read.
const SLICES: usize = CURSORS + 2;
/// A slice that turns out larger than this waits for those before it.
const BUFFER_BYTES: usize = 7 << 20;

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
                && bytes >= SLICE_BYTES / 8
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
        let (horizon, event_bytes) = (just_before(first.committed()), first.event_bytes());
        let (mut readers, mut slices) = (JoinSet::new(), VecDeque::new());
        let (mut end, mut scanned) = (pace.end_of_slices(from, 1).min(horizon), from);
        first.stop_after(end, event_bytes);
        slices.push_back(Slice::start(&mut readers, from, async { Ok(first) }));
        loop {
            while readers.len() < CURSORS && slices.len() < SLICES && end < horizon {
                let (watch, start) = (self.watch.clone(), end);
                // Each slice that ended inside a stretch with no events would scan all the rest of it.
                let unseen = start.max(scanned);
                end = pace.end_of_slices(unseen, 1).min(horizon);
                let open = async move {
                    let mut cursor = ChangeCursor::open_after(&watch, start).await?;
                    cursor.stop_after(end, event_bytes);
                    Ok(cursor)
                };
                slices.push_back(Slice::start(&mut readers, unseen, open));
            }
            let has_slices = !slices.is_empty();
            if !has_slices && end >= horizon {
                return Ok(end);
            }
            let (batch, _buffered) = tokio::select! {
                biased;
                Some(_) = readers.join_next() => continue,
                batch = async { slices[0].batches.recv().await }, if has_slices => batch.ok_or_else(stopped)??,
            };
            let (reached, is_last) = (batch.whole_through, batch.ends_slice);
            scanned = scanned.max(batch.token_time);
            slices[0].bytes += batch.reply.as_bytes().len() as u64;
            pace.note(batch.token_time);
            self.hand_on(batch).await?;
            if let Some(slice) = slices.pop_front_if(|_| is_last) {
                failpoint::pass("feed.after_slice");
                pace.adjust(slice.start, reached, slice.bytes);
            }
        }
    }

    async fn hand_on(&self, batch: Batch) -> Result<()> {
        self.batches.send(Ok(batch)).await.map_err(|_| stopped())
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Internal, "a feed's fetcher has stopped")
}

struct Slice {
    /// Where its length is measured from.
    start: SourceTime,
    batches: mpsc::UnboundedReceiver<Result<(Batch, OwnedSemaphorePermit)>>,
    /// Of the batches that have been handed on.
    bytes: u64,
}

impl Slice {
    fn start(
        readers: &mut JoinSet<()>,
        start: SourceTime,
        open: impl Future<Output = Result<ChangeCursor>> + Send + 'static,
    ) -> Self {
        let (sender, batches) = mpsc::unbounded_channel();
        readers.spawn(async move {
            let read = async {
                let (mut cursor, buffer) = (open.await?, Arc::new(Semaphore::new(BUFFER_BYTES)));
                loop {
                    let batch = cursor.next_batch().await?;
                    let (bytes, is_last) = (batch.reply.as_bytes().len().min(BUFFER_BYTES), batch.ends_slice);
                    let buffered = buffer.clone().acquire_many_owned(bytes as u32).await.map_err(|_| stopped())?;
                    if sender.send(Ok((batch, buffered))).is_err() || is_last {
                        return Ok(());
                    }
                }
            };
            if let Err(error) = read.await {
                let _ = sender.send(Err(error));
            }
        });
        Self { start, batches, bytes: 0 }
    }
}
