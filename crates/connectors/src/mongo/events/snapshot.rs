//! A whole collection as inserts.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tailwater_document::Value;
use tailwater_model::events::{EventPage, ReadPosition};
use tailwater_model::{Error, ErrorKind, Result, ScanRange, SourcePosition, SourceTime};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::rows::{Event, EventRows};
use crate::{Events, Source};

/// Each holds a reply of up to 16 MiB and its rows.
const SCANS_AT_ONCE: usize = 2;
/// How often in a row a range is opened again after an election or a lost cursor.
const RETRIES: u32 = 3;

/// Ends where the feed stood just before the scan, and says up to when the rows may be newer than that.
pub(crate) async fn snapshot(source: Arc<dyn Source>, rows: EventRows) -> Result<Events> {
    let plan = source.plan_load().await?;
    let (pages, received) = mpsc::channel(1);
    let mut scans = JoinSet::new();
    for first in 0..SCANS_AT_ONCE {
        let ranges = plan.ranges.iter().skip(first).step_by(SCANS_AT_ONCE).cloned().collect();
        let (source, position, pages) = (source.clone(), plan.position.clone(), pages.clone());
        scans.spawn(Scanner { source, position, rows: rows.fork(), pages, newest: SourceTime::default() }.run(ranges));
    }
    let end = ReadPosition { snapshot_through: plan.position.whole_through, source: plan.position };
    let next = |(mut received, mut scans, mut end): (mpsc::Receiver<_>, JoinSet<Result<SourceTime>>, Option<_>)| async move {
        loop {
            let Some(ReadPosition { snapshot_through, .. }) = &mut end else { return Ok(None) };
            let page = tokio::select! {
                Some(page) = received.recv() => page,
                Some(ended) = scans.join_next() => {
                    let lost = |cause| Error::new(ErrorKind::Internal, format!("a snapshot's scan ended: {cause}"));
                    *snapshot_through = ended.map_err(lost)??.max(*snapshot_through);
                    continue;
                }
                else => EventPage { end: end.take(), ..EventPage::default() },
            };
            return Ok(Some((page, (received, scans, end))));
        }
    };
    Ok(stream::try_unfold((received, scans, Some(end)), next).boxed())
}

struct Scanner {
    source: Arc<dyn Source>,
    position: SourcePosition,
    rows: EventRows,
    pages: mpsc::Sender<EventPage>,
    /// No row so far is newer than this.
    newest: SourceTime,
}

impl Scanner {
    async fn run(mut self, ranges: Vec<ScanRange>) -> Result<SourceTime> {
        for mut unread in ranges {
            let mut failures = 0;
            loop {
                let before = unread.clone();
                let Err(error) = self.scan(&mut unread).await else { break };
                failures = if unread == before { failures + 1 } else { 1 };
                if error.kind != ErrorKind::SourceUnreachable || failures > RETRIES {
                    return Err(error);
                }
            }
        }
        Ok(self.newest)
    }

    async fn scan(&mut self, unread: &mut ScanRange) -> Result<()> {
        let mut scan = self.source.scan(unread.clone(), &self.position).await?;
        loop {
            let scanned = scan.next_page().await?;
            self.newest = self.newest.max(scanned.scanned_at);
            tokio::task::block_in_place(|| {
                let mut documents = scanned.rows.iter().filter_map(|row| row.value).map(Value::document);
                documents
                    .try_for_each(|found| self.rows.push(&Event { op: "I", document: Some(found), ..Event::default() }))
            })?;
            drop(scanned.rows);
            for page in self.rows.take() {
                self.pages.send(page).await.map_err(|_| Error::new(ErrorKind::Cancelled, "the read was given up"))?;
            }
            let Some(rest) = scanned.unread else { return Ok(()) };
            *unread = rest;
        }
    }
}
