//! Turns changes into pages of rows. A task reads on while the last page commits, so pages grow with the load.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailwater_model::{Change, Error, ErrorKind, Result, Row, SourcePosition, SourceTime, UnixMillis};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::changed_row::ChangedRow;
use super::changes::{Changes, Event, Transaction};
use super::errors::history_lost;
use super::replication::Confirmer;
use super::server::Flushed;
use super::settling::Settling;
use super::shape::Shape;
use super::source::TableSource;
use super::table::SourceTable;
use super::values::write_row;
use super::wire::Inbox;
use crate::{Feed, FeedPage, PieceCutter};

/// A page grows past the first size only with a share of the node's memory.
const PAGE_BYTES: usize = 256 << 10;
const LARGE_PAGE_BYTES: usize = 4 << 20;
const IDLE_PAGE_INTERVAL: Duration = Duration::from_millis(200);
const CATALOG_INTERVAL: Duration = Duration::from_secs(5);
/// The server sends each change by itself, and waking us for each slows it down. So after a read this small, if no
/// page is wanted yet, changes are left to gather for a moment.
const SMALL_READ_BYTES: usize = 32 << 10;
const GATHERING: Duration = Duration::from_millis(1);

pub(super) struct TableFeed {
    pages: mpsc::Receiver<Result<FeedPage>>,
    confirmer: Confirmer,
    /// Aborts the reading task on drop.
    _reader: JoinSet<()>,
}

/// The table as the catalog last showed it, and the shape that the next position will have.
pub(super) struct Watch {
    pub table: SourceTable,
    pub shape: Shape,
}

impl TableFeed {
    /// Without a `watch`, only the keys of the rows count.
    pub fn start(
        source: Arc<TableSource>,
        (inbox, confirmer): (Inbox, Confirmer),
        from: SourcePosition,
        watch: Option<Watch>,
        settling: Option<Settling>,
    ) -> Self {
        let names = source.columns.iter().map(|column| column.name.clone());
        let (changed, seen_transaction, flushed, memory, whole_as_of) = Default::default();
        let reader = PageReader {
            changes: Changes::new(inbox, &source.slot, names, &source.origin.key),
            cutter: PieceCutter::starting_at(from),
            source,
            watch,
            watched_at: Instant::now(),
            seen_transaction,
            shape_changed: true,
            settling,
            changed,
            page_bytes: 0,
            open_rows: false,
            has_news: false,
            memory,
            flushed,
            whole_as_of,
        };
        let ((sender, pages), mut task) = (mpsc::channel(1), JoinSet::new());
        task.spawn(reader.run(sender));
        Self { pages, confirmer, _reader: task }
    }
}

#[async_trait]
impl Feed for TableFeed {
    async fn next_page(&mut self) -> Result<FeedPage> {
        self.pages.recv().await.ok_or_else(stopped)?
    }

    fn confirm(&mut self, position: &SourcePosition) {
        self.confirmer.confirm(position.whole_through);
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Internal, "a feed's reader has stopped")
}

struct PageReader {
    source: Arc<TableSource>,
    changes: Changes,
    cutter: PieceCutter,
    watch: Option<Watch>,
    watched_at: Instant,
    /// The last one that queries are known to see.
    seen_transaction: u32,
    shape_changed: bool,
    settling: Option<Settling>,
    changed: ChangedRow,
    page_bytes: usize,
    /// Whether the open transaction has changed a row.
    open_rows: bool,
    /// Whether the page is worth handing on before it is full.
    has_news: bool,
    memory: Option<OwnedSemaphorePermit>,
    /// The oldest sight of the WAL's end that the feed has not reached yet.
    flushed: Option<Flushed>,
    whole_as_of: Option<UnixMillis>,
}

impl PageReader {
    async fn run(mut self, pages: mpsc::Sender<Result<FeedPage>>) {
        let Err(error) = self.read(&pages).await;
        (self.flushed, self.whole_as_of) = (None, None);
        if let Ok(before_error) = self.page().await {
            let _ = pages.send(Ok(before_error)).await;
        }
        let _ = pages.send(Err(error)).await;
    }

    async fn read(&mut self, pages: &mpsc::Sender<Result<FeedPage>>) -> Result<Infallible> {
        let (mut next_tick, mut last_read) = (Instant::now(), 0);
        loop {
            if Instant::now() >= next_tick {
                self.tick().await?;
                next_tick = Instant::now() + IDLE_PAGE_INTERVAL;
            }
            while !self.is_full()
                && let Some(event) = self.changes.take()?
            {
                self.apply(event).await?;
            }
            if last_read >= SMALL_READ_BYTES {
                tokio::task::yield_now().await;
            }
            let (is_full, gather) = (self.is_full(), pages.capacity() == 0 && last_read < SMALL_READ_BYTES);
            let inbox = &mut self.changes.inbox;
            let fill = async {
                if gather {
                    sleep(GATHERING).await;
                }
                inbox.fill().await
            };
            let turn = tokio::select! {
                biased;
                turn = pages.reserve(), if is_full || self.has_news => turn.map_err(|_| stopped())?,
                read = fill, if !is_full => {
                    last_read = read?;
                    continue;
                }
                () = sleep_until(next_tick) => continue,
            };
            turn.send(Ok(self.page().await?));
        }
    }

    fn is_full(&mut self) -> bool {
        if self.page_bytes >= PAGE_BYTES && self.memory.is_none() {
            self.memory = self.source.limits.large_pages.clone().try_acquire_owned().ok();
        }
        self.page_bytes >= if self.memory.is_some() { LARGE_PAGE_BYTES } else { PAGE_BYTES }
    }

    async fn tick(&mut self) -> Result<()> {
        self.has_news = true;
        if self.flushed.is_none() {
            self.flushed = Some(self.source.slot.server.flushed().await?);
        }
        if self.watched_at.elapsed() >= CATALOG_INTERVAL {
            self.check_catalog().await?;
        }
        Ok(())
    }

    async fn check_catalog(&mut self) -> Result<()> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        // Otherwise a partition that the last transaction made would seem to be gone.
        let last = self.changes.transaction.id;
        if std::mem::replace(&mut self.seen_transaction, last) != last {
            self.source.slot.server.wait_until_visible(&[last]).await?;
        }
        *watch = self.source.watch(watch.shape.clone()).await?;
        (self.watched_at, self.shape_changed) = (Instant::now(), true);
        Ok(())
    }

    async fn page(&mut self) -> Result<FeedPage> {
        let mut read_at = SourceTime::default();
        if let Some(settling) = &mut self.settling {
            read_at = settling.end_page(&self.source.slot).await?;
        }
        if let Some(Flushed { at, through }) = self.flushed {
            let reached = self.cutter.position().whole_through;
            let Transaction { commit, commit_micros, id } = self.changes.transaction;
            if reached >= through {
                (self.flushed, self.whole_as_of) = (None, self.whole_as_of.max(Some(at)));
            } else if id != 0 && reached > commit {
                // That is by the source's clock, which may be ahead of ours.
                self.whole_as_of = self.whole_as_of.max(Some(UnixMillis(commit_micros / 1000).min(at)));
            }
        }
        (self.page_bytes, self.has_news) = (0, false);
        let memory = self.memory.take().into_iter().map(Arc::new).collect();
        Ok(FeedPage { pieces: self.cutter.take(self.whole_as_of), read_at, memory })
    }

    async fn apply(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Begin => self.settling.iter_mut().for_each(|settling| settling.begin(&self.changes.transaction)),
            Event::Reached(time) => self.reach(time),
            // A SYNC waits for this, and must not succeed on a table that has silently changed.
            Event::Marker(time) => {
                Box::pin(self.check_catalog()).await?;
                self.reach(time);
                self.has_news = true;
            }
            Event::Relation { leaf, retyped } => {
                self.watch.iter_mut().for_each(|watch| watch.shape.note_rows_of(leaf));
                self.shape_changed = true;
                // Values of a new type must not be taken for the old one's.
                if retyped {
                    Box::pin(self.check_catalog()).await?;
                }
            }
            Event::Insert | Event::Update => {
                self.changed.write_new_row(&self.source, &self.changes)?;
                self.put(false);
            }
            Event::Delete => {
                self.changed.write_old_key(&self.source, &self.changes)?;
                self.delete_old_key();
            }
            Event::Move => {
                self.changed.write_old_key(&self.source, &self.changes)?;
                self.changed.write_new_row(&self.source, &self.changes)?;
                let is_unsettled =
                    |settling: &Settling| !settling.trusts(&self.changed.old_key, &self.changes.transaction);
                if self.changes.lacks_values() && self.settling.as_ref().is_some_and(is_unsettled) {
                    Box::pin(self.put_from_source()).await?;
                } else {
                    self.put(true);
                }
                // Two spellings of one value are two keys to Postgres, and one to us.
                if self.changed.old_key != self.changed.key {
                    self.delete_old_key();
                }
            }
            Event::Truncate(leaves) => {
                if self.watch.as_ref().is_some_and(|watch| !watch.shape.is_emptied_by(&leaves)) {
                    return Err(history_lost(
                        "a partition was truncated by itself, and Postgres sends no deletes for that",
                    ));
                }
                self.cutter.open_rows().push_change(Change::Truncate);
                self.count(0);
            }
        }
        Ok(())
    }

    fn reach(&mut self, time: SourceTime) {
        let changed = std::mem::take(&mut self.shape_changed);
        let token = self.watch.as_ref().filter(|_| changed).and_then(|watch| watch.shape.token());
        self.cutter.end_transaction(|position| {
            position.whole_through = position.whole_through.max(time);
            if token.is_some() {
                position.token = token;
            }
        });
        self.has_news |= std::mem::take(&mut self.open_rows);
    }

    fn put(&mut self, has_moved: bool) {
        self.cutter.open_rows().push_change(self.changed.put(self.changes.lacks_values(), has_moved));
        self.count(self.changed.key.len() + self.changed.row.bytes().len());
    }

    fn delete_old_key(&mut self) {
        self.cutter.push(Row { key: &self.changed.old_key, value: None });
        self.count(self.changed.old_key.len());
    }

    async fn put_from_source(&mut self) -> Result<()> {
        let (Some(Watch { table, .. }), Some(settling)) = (&self.watch, &mut self.settling) else { return Ok(()) };
        let (server, columns) = (&self.source.slot.server, &self.source.columns);
        server.wait_until_visible(&[self.changes.transaction.id]).await?;
        let found = table.look_up(server, columns, &self.changes.key_after(&table.key)?).await?;
        settling.note_reread(&self.changed.key);
        found.iter().try_for_each(|found| write_row(found, columns, &mut self.changed.row))?;
        self.cutter.push(Row { key: &self.changed.key, value: found.map(|_| self.changed.row.bytes()) });
        self.count(self.changed.row.bytes().len());
        Ok(())
    }

    fn count(&mut self, bytes: usize) {
        self.page_bytes += 8 + bytes;
        self.open_rows = true;
    }
}
