//! Turns changes into pages of rows. A task reads on while the last page commits, so pages grow with the load.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailwater_model::{Change, Error, ErrorKind, Result, Row, SourcePosition, SourceTime, UnixMillis};
use tailwater_row::RowWriter;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::changes::{Changes, Event, Transaction};
use super::errors::history_lost;
use super::replication::Confirmer;
use super::server::Flushed;
use super::settling::Settling;
use super::shape::Shape;
use super::source::TableSource;
use super::table::SourceTable;
use super::values::{Datum, write_row};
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
        let (row, key, old_key, flushed, memory, whole_as_of) = Default::default();
        let reader = PageReader {
            changes: Changes::new(inbox, &source.slot, names, &source.origin.key),
            cutter: PieceCutter::starting_at(from),
            source,
            watch,
            watched_at: Instant::now(),
            shape_changed: true,
            settling,
            row,
            key,
            old_key,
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
    shape_changed: bool,
    settling: Option<Settling>,
    row: RowWriter,
    key: Vec<u8>,
    old_key: Vec<u8>,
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
        if self.changes.transaction.id != 0 {
            self.source.slot.server.wait_until_visible(&[self.changes.transaction.id]).await?;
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
                self.write_new_row()?;
                self.put(false);
            }
            Event::Delete => {
                self.write_old_key()?;
                self.delete_old_key();
            }
            Event::Move => {
                self.write_old_key()?;
                self.write_new_row()?;
                let is_unsettled = |settling: &Settling| !settling.trusts(&self.old_key, &self.changes.transaction);
                if self.changes.lacks_values() && self.settling.as_ref().is_some_and(is_unsettled) {
                    Box::pin(self.put_from_source()).await?;
                } else {
                    self.put(true);
                }
                // Two spellings of one value are two keys to Postgres, and one to us.
                if self.old_key != self.key {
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

    fn write_new_row(&mut self) -> Result<()> {
        self.row.clear();
        for (place, column) in self.source.columns.iter().enumerate() {
            self.changes.after(place).write(column, &mut self.row)?;
        }
        self.key.clear();
        self.source.keys.write(self.row.bytes(), &mut self.key)
    }

    fn write_old_key(&mut self) -> Result<()> {
        self.row.clear();
        for (place, column) in self.source.columns.iter().enumerate() {
            match self.changes.before(place) {
                Datum::Null => self.row.null(),
                value => value.write(column, &mut self.row)?,
            }
        }
        self.old_key.clear();
        self.source.keys.write(self.row.bytes(), &mut self.old_key)
    }

    fn put(&mut self, has_moved: bool) {
        let (key, value) = (&self.key[..], self.row.bytes());
        self.cutter.open_rows().push_change(match self.changes.lacks_values() {
            true => Change::Patch { key, value, base: if has_moved { &self.old_key } else { key } },
            false => Change::Row(Row { key, value: Some(value) }),
        });
        self.count(key.len() + value.len());
    }

    fn delete_old_key(&mut self) {
        self.cutter.push(Row { key: &self.old_key, value: None });
        self.count(self.old_key.len());
    }

    async fn put_from_source(&mut self) -> Result<()> {
        let (Some(Watch { table, .. }), Some(settling)) = (&self.watch, &mut self.settling) else { return Ok(()) };
        let (server, columns) = (&self.source.slot.server, &self.source.columns);
        server.wait_until_visible(&[self.changes.transaction.id]).await?;
        let found = table.look_up(server, columns, &self.changes.key_after(&table.key)?).await?;
        settling.note_reread(&self.key);
        found.iter().try_for_each(|found| write_row(found, columns, &mut self.row))?;
        self.cutter.push(Row { key: &self.key, value: found.map(|_| self.row.bytes()) });
        self.count(self.row.bytes().len());
        Ok(())
    }

    fn count(&mut self, bytes: usize) {
        self.page_bytes += 8 + bytes;
        self.open_rows = true;
    }
}
