//! A stream as a CDC table loads and follows it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailwater_model::{Column, Origin, Result, ScanRange, SourcePosition, SourceTime};
use tailwater_row::KeyCodec;
use tokio::time::{Instant, sleep};

use super::errors::unsuitable;
use super::feed::{TableFeed, Watch};
use super::prerequisites::{check_leaves, is_same_key};
use super::replication;
use super::scan::{self, RangeScan};
use super::server::POLL;
use super::settling::Settling;
use super::shape::Shape;
use super::slot::Slot;
use super::table::{SourceTable, name_list};
use super::values::data_row;
use crate::sources::FeedLimits;
use crate::{Feed, LoadPlan, Scan, Source};

/// With no standby to wait for, a commit whose record is durable shows at once. A writer that lasts longer than this
/// is taken to have been open.
const COMMIT_SHOWS_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct TableSource {
    pub slot: Slot,
    pub origin: Origin,
    /// Those of the CDC table.
    pub columns: Vec<Column>,
    pub keys: KeyCodec,
    pub limits: Arc<FeedLimits>,
}

impl TableSource {
    /// The source table, if its rows still fit.
    pub async fn table(&self) -> Result<SourceTable> {
        let table = self.slot.table().await?;
        table.check_columns(&self.columns)?;
        if !is_same_key(&table.key, &self.origin.key) {
            return Err(unsuitable(
                format!("the key of {} is no longer ({})", self.origin.object, name_list(&self.origin.key)),
                "Restore its primary key and replica identity, or create a new stream and CDC table with the new key",
            ));
        }
        Ok(table)
    }

    /// Fails if rows have changed, since the table had this shape, in a way that the feed does not show.
    pub async fn watch(&self, mut shape: Shape) -> Result<Watch> {
        let table = self.table().await?;
        shape.follow(&self.slot.server, &self.origin, &table, &self.columns).await?;
        Ok(Watch { table, shape })
    }

    /// Waits until scans see every commit so far. The feed will skip those, and one may be in the WAL and yet unseen.
    async fn wait_for_commits(&self, table: &SourceTable) -> Result<()> {
        let (server, started) = (&self.slot.server, Instant::now());
        let oids: Vec<_> = table.leaves.iter().map(|leaf| leaf.oid.to_string()).collect();
        let writers = format!(
            "SELECT virtualtransaction FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
            WHERE relation = ANY ('{{{}}}') AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                AND granted AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND coalesce(state, '') NOT LIKE 'idle%'",
            oids.join(",")
        );
        let has_standby = !server.text("SHOW synchronous_standby_names").await?.is_empty();
        let mut committing = server.rows(&writers).await?;
        while !committing.is_empty() && (has_standby || started.elapsed() < COMMIT_SHOWS_WITHIN) {
            sleep(POLL.max(started.elapsed() / 4).min(COMMIT_SHOWS_WITHIN / 4)).await;
            let now = server.rows(&writers).await?;
            committing.retain(|writer| now.iter().any(|other| data_row(other).eq(data_row(writer))));
        }
        Ok(())
    }

    async fn follow(self: &Arc<Self>, from: &SourcePosition, settling: Option<Settling>) -> Result<Box<dyn Feed>> {
        let (slot, start) = (&self.slot, from.whole_through);
        let wire = slot.connect().await?;
        let watch = self.watch(Shape::at(from)?).await?;
        slot.evict().await?;
        let started = replication::start(wire, slot.name(), slot.name(), start).await;
        // Now that we hold the slot nobody else can move it. And if we do not, this may say why.
        slot.check_has_all_after(start).await?;
        let mut feed = TableFeed::start(self.clone(), started?, from.clone(), Some(watch), settling);
        feed.confirm(from);
        Ok(Box::new(feed))
    }
}

#[async_trait]
impl Source for Arc<TableSource> {
    async fn now(&self) -> Result<SourceTime> {
        self.slot.mark().await
    }

    async fn plan_load(&self) -> Result<LoadPlan> {
        let table = self.table().await?;
        check_leaves(&table)?;
        let table = self.slot.mend(table).await?;
        let position = Shape::new(&self.origin, &table).position(self.slot.mark().await?);
        self.wait_for_commits(&table).await?;
        let (ranges, rows_estimated) = scan::split(&self.slot.server, &table).await?;
        Ok(LoadPlan { position, ranges, rows_estimated })
    }

    async fn scan(&self, range: ScanRange, _feed: &SourcePosition) -> Result<Box<dyn Scan>> {
        Ok(Box::new(RangeScan::open(self.clone(), range).await?))
    }

    async fn feed(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        self.follow(from, None).await
    }

    async fn feed_during_load(&self, from: &SourcePosition, settles_at: Option<SourceTime>) -> Result<Box<dyn Feed>> {
        self.follow(from, Some(Settling::until(settles_at))).await
    }

    async fn peek(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        let (wire, copy, whole_through) = self.slot.copy(from.whole_through, true).await?;
        let started = replication::start(wire, &copy, self.slot.name(), whole_through).await?;
        Ok(Box::new(TableFeed::start(self.clone(), started, SourcePosition { token: None, whole_through }, None, None)))
    }
}
