//! The load, in rounds: the feed stands still, ranges are scanned in parallel for a while, and the feed catches up.
//! It goes on while the table waits for its next turn. So its position never grows old, and a load can take longer
//! than the source keeps its history.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tailwater_connectors::{ScanPage, Source};
use tailwater_consensus::blocking;
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Error, ErrorKind, Result, RowBatch, ScanRange, TableId, failpoint};
use tailwater_store::{Chunk, ChunkRows, CopyId, Load, NewLoad, Write};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Context;
use crate::committer::Committer;
use crate::progress::Progress;
use crate::table_actor::Run;

const ROUND: Duration = Duration::from_secs(5);

impl Run {
    /// Returns once every range has been scanned. The feed then has to catch up before the copy serves.
    pub async fn load(&mut self, mut begin: bool) -> Result<()> {
        let (context, has_files) = (self.replica.context.clone(), Arc::default());
        loop {
            if !begin && self.committer.state().load.as_ref().is_none_or(Load::is_scanned) {
                return Ok(());
            }
            let turn = context.load_slots.acquire();
            let _turn = if begin { turn.await } else { self.follow_until(turn).await? };
            if std::mem::take(&mut begin) {
                let plan = self.source.plan_load().await?;
                let load =
                    NewLoad { position: plan.position, ranges: plan.ranges, rows_estimated: plan.rows_estimated };
                self.committer.commit(Write::BeginLoad(load)).await?;
                self.progress.send_modify(|progress| progress.whole_through = None);
            }
            if let Some(load) = &self.committer.state().load.clone() {
                self.scan_round(load, &has_files).await?;
            }
        }
    }

    async fn scan_round(&mut self, load: &Load, has_files: &Arc<AtomicBool>) -> Result<()> {
        let deadline = Instant::now() + ROUND;
        let mut loaders = JoinSet::new();
        for (range, unread) in load.ranges.iter().enumerate() {
            let Some(unread) = unread.clone() else { continue };
            let loader = RangeLoader {
                context: self.replica.context.clone(),
                source: self.source.clone(),
                committer: self.committer.fork(),
                progress: self.progress.clone(),
                table: self.table,
                copy: load.copy,
                range,
                has_files: has_files.clone(),
            };
            loaders.spawn(loader.run(unread, deadline));
        }
        while let Some(ended) = loaders.join_next().await {
            ended.map_err(|cause| Error::new(ErrorKind::Internal, format!("a loader ended: {cause}")))??;
        }
        Ok(())
    }
}

struct RangeLoader {
    context: Arc<Context>,
    source: Arc<dyn Source>,
    committer: Committer,
    progress: watch::Sender<Progress>,
    table: TableId,
    copy: CopyId,
    range: usize,
    /// Whether any chunk of the load has been an SST file.
    has_files: Arc<AtomicBool>,
}

impl RangeLoader {
    /// Commits at least one chunk, and more until the range or the round ends.
    async fn run(mut self, mut unread: ScanRange, deadline: Instant) -> Result<()> {
        let context = self.context.clone();
        let _slot = context.scan_slots.acquire().await;
        let mut scan = self.source.scan(unread.clone(), &self.committer.position().source).await?;
        let mut page = scan.next_page().await?;
        loop {
            let ScanPage { rows, unread: unread_after, scanned_at } = page;
            let (range, row_count) = (self.range, rows.len() as u64);
            let rows = self.prepare(rows, unread_after.is_none()).await?;
            let chunk =
                Chunk { range, unread_before: unread, unread_after: unread_after.clone(), scanned_at, row_count, rows };
            self.committer.send(Write::Chunk(chunk)).await?;
            let Some(rest) = unread_after.filter(|_| Instant::now() < deadline) else { return self.confirm().await };
            (page, ()) = tokio::try_join!(scan.next_page(), self.confirm())?;
            unread = rest;
        }
    }

    async fn confirm(&mut self) -> Result<()> {
        self.committer.confirm().await?;
        failpoint::pass("load.after_chunk");
        self.progress.send_if_modified(|progress| progress.retrying.take().is_some());
        Ok(())
    }

    /// Ingesting a file stops all writes for a moment, which a few rows are not worth. But among files they are: their
    /// flush would reach over all later keys, and every chunk that it overlaps would have to be compacted.
    async fn prepare(&mut self, rows: RowBatch, ends_range: bool) -> Result<ChunkRows> {
        let follows_files = ends_range && !rows.is_empty() && self.has_files.load(Ordering::Relaxed);
        if rows.size_bytes() <= ENTRY_TARGET_BYTES && !follows_files {
            return Ok(ChunkRows::Inline(rows));
        }
        self.has_files.store(true, Ordering::Relaxed);
        let (builder, table, copy) = (self.context.options.chunk_builder.clone(), self.table, self.copy);
        let mut file = blocking(move || builder.build(table, copy, &rows)).await?;
        while !file.is_empty() {
            self.committer.stage(file.split_to(file.len().min(ENTRY_TARGET_BYTES))).await?;
        }
        let staged = self.committer.take_staged();
        staged.map(ChunkRows::Sst).ok_or_else(|| Error::new(ErrorKind::Internal, "an SST file came out empty"))
    }
}
