//! `VERIFY`, on the leader of the table's shard.
//!
//! It pins the table, and scans the source while it reads the feed from before the pin to the end of the scan. A
//! key that the feed does not mention was the same in the source all along, so it must be the same in the table.
//! Keys are remembered as 64-bit hashes, so this takes 8 bytes a row and assumes nothing of the source's order.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;

use bytes::Bytes;
use tailwater_connectors::{Feed, Piece, ScanPage};
use tailwater_consensus::blocking;
use tailwater_model::{
    Change, Difference, Error, ErrorKind, KeyRange, Result, RowBatch, ScanRange, SourceTime, TableId, Verification,
};
use tailwater_store::ShardView;
use tokio::sync::watch;

use crate::Replica;

const SAMPLE_KEYS: usize = 10;
/// Keys kept to choose the samples from, since most suspects may turn out to have been in flight.
const SUSPECT_KEYS: usize = 1000;
const MAX_SAMPLE_KEY_BYTES: usize = 4096;

impl Replica {
    pub async fn verify(&self, table: TableId) -> Result<Verification> {
        self.sync(&[table]).await?;
        let _slot = self.context.scan_slots.acquire().await;
        let before = self.shard.table(table);
        let source = self.context.source(table, before.stream).await?;
        let changes = source.peek(&before.position.source).await?;
        let view = self.shard.view().await?;
        let state = view.table(table);
        if state.is_loading() || state.position.generation != before.position.generation {
            return Err(Error::new(ErrorKind::Unavailable, "the table has begun to load"));
        }
        let mut comparison = Comparison::new(view, table);
        let (hasher, (scan_end, scanned_at)) = (comparison.hasher.clone(), watch::channel(None));
        let compare = async {
            let mut scan = source.scan(ScanRange::default(), &state.position.source).await?;
            let mut page = scan.next_page().await?;
            loop {
                let ScanPage { rows, unread, scanned_at } = page;
                let looked_up = blocking(move || comparison.look_up(&rows).map(|()| comparison));
                if unread.is_none() {
                    scan_end.send_replace(Some(scanned_at));
                    return looked_up.await;
                }
                (comparison, page) = tokio::try_join!(looked_up, scan.next_page())?;
            }
        };
        let (comparison, in_flight) = tokio::try_join!(compare, changed_keys(changes, scanned_at, &hasher))?;
        blocking(move || comparison.conclude(&in_flight)).await
    }
}

async fn changed_keys(
    mut feed: Box<dyn Feed>,
    scanned_at: watch::Receiver<Option<SourceTime>>,
    hasher: &RandomState,
) -> Result<HashSet<u64>> {
    let mut changed = HashSet::new();
    loop {
        for piece in feed.next_page().await?.pieces {
            let (Piece::Part(rows) | Piece::Commit { rows, .. }) = &piece;
            if rows.has_edits() && rows.changes().any(|change| change == Change::Truncate) {
                return Err(Error::new(ErrorKind::Unavailable, "the source table was truncated meanwhile"));
            }
            changed.extend(rows.iter().map(|row| hasher.hash_one(row.key)));
            if let Piece::Commit { to, .. } = &piece
                && scanned_at.borrow().is_some_and(|end| to.whole_through >= end)
            {
                return Ok(changed);
            }
        }
    }
}

struct Comparison {
    view: ShardView,
    table: TableId,
    hasher: RandomState,
    in_source: Vec<u64>,
    missing: Suspects,
    different: Suspects,
}

#[derive(Default)]
struct Suspects {
    hashes: Vec<u64>,
    keys: Vec<(u64, Bytes)>,
}

impl Comparison {
    fn new(view: ShardView, table: TableId) -> Self {
        let (missing, different) = Default::default();
        Self { view, table, hasher: RandomState::new(), in_source: Vec::new(), missing, different }
    }

    fn look_up(&mut self, rows: &RowBatch) -> Result<()> {
        self.view.get_each(self.table, rows.iter(), |row, stored| {
            let hash = self.hasher.hash_one(row.key);
            self.in_source.push(hash);
            match stored {
                None => self.missing.add(hash, row.key),
                Some(_) if stored != row.value => self.different.add(hash, row.key),
                Some(_) => {}
            }
        })
    }

    fn conclude(mut self, in_flight: &HashSet<u64>) -> Result<Verification> {
        self.in_source.sort_unstable();
        let (mut table_rows, mut extra) = (0, Suspects::default());
        self.view.scan(self.table, &KeyRange::default(), &mut |key, _| {
            table_rows += 1;
            let hash = self.hasher.hash_one(key);
            if self.in_source.binary_search(&hash).is_err() {
                extra.add(hash, key);
            }
            ControlFlow::Continue(())
        })?;
        Ok(Verification {
            source_rows: self.in_source.len() as u64,
            table_rows,
            missing: self.missing.except(in_flight),
            extra: extra.except(in_flight),
            different: self.different.except(in_flight),
        })
    }
}

impl Suspects {
    fn add(&mut self, hash: u64, key: &[u8]) {
        self.hashes.push(hash);
        if self.keys.len() < SUSPECT_KEYS && key.len() <= MAX_SAMPLE_KEY_BYTES {
            self.keys.push((hash, Bytes::copy_from_slice(key)));
        }
    }

    fn except(self, in_flight: &HashSet<u64>) -> Difference {
        let samples = self.keys.into_iter().filter(|(hash, _)| !in_flight.contains(hash)).map(|(_, key)| key);
        Difference {
            rows: self.hashes.iter().filter(|hash| !in_flight.contains(hash)).count() as u64,
            sample_keys: samples.take(SAMPLE_KEYS).collect(),
        }
    }
}
