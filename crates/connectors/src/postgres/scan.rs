//! The load: ranges of the key's index, each read by one query that streams.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;
use tailwater_model::{Result, Row, RowBatchBuilder, ScanRange, SourceTime, codec};
use tailwater_row::RowWriter;

use super::errors::malformed;
use super::login::Purpose;
use super::server::Server;
use super::source::TableSource;
use super::table::{SourceTable, name_list};
use super::values::{Datum, data_row, write_row};
use super::wire::Wire;
use crate::{Scan, ScanPage};

const PAGE_BYTES: usize = 8 << 20;
const MIN_RANGE_BYTES: u64 = 8 << 20;
const MAX_RANGES: usize = 8;
const SAMPLE_BYTES: f64 = (2 << 20) as f64;

#[derive(Deserialize)]
struct Size {
    bytes: u64,
    rows: u64,
}

/// Ranges of similar size that cover every key, and about how many rows they hold.
pub(super) async fn split(server: &Server, table: &SourceTable) -> Result<(Vec<ScanRange>, Option<u64>)> {
    let leaves: Vec<_> = table.leaves.iter().map(|leaf| leaf.oid.to_string()).collect();
    let size = format!(
        "SELECT coalesce(sum(pg_relation_size(oid)), 0)::int8 AS bytes,
            coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0)::int8 AS rows
        FROM pg_class WHERE oid = ANY ('{{{}}}')",
        leaves.join(",")
    );
    let Size { bytes, rows } = server.record(&size).await?.ok_or_else(|| malformed("size"))?;
    let most = std::thread::available_parallelism().map_or(2, |cores| cores.get() * 2).min(MAX_RANGES);
    let (ranges, mut cuts) = ((bytes / MIN_RANGE_BYTES).min(most as u64), Vec::new());
    if ranges > 1 {
        // The window's column has a name that no table's can have.
        let (key, percent) = (name_list(&table.key), 100.0 * SAMPLE_BYTES / bytes as f64);
        let sample = format!(
            "SELECT DISTINCT ON (ctid) {key} FROM (
                SELECT {key}, ntile({ranges}) OVER (ORDER BY {key}) AS ctid FROM {} TABLESAMPLE SYSTEM ({percent})) s
            WHERE ctid > 1 ORDER BY ctid, {key}",
            table.own_rows()
        );
        cuts = server.rows(&sample).await?.iter().map(|row| bound(data_row(row))).collect::<Result<_>>()?;
    }
    let starts = [None].into_iter().chain(cuts.iter().cloned().map(Some));
    let ends = cuts.iter().cloned().map(Some).chain([None]);
    let ranges = starts.zip(ends).map(|(start, end)| ScanRange { start, start_loaded: false, end });
    Ok((ranges.collect(), (rows > 0 || bytes == 0).then_some(rows)))
}

/// A range's bound is the text of the key's values, so that only Postgres ever compares them.
fn bound<'a>(key: impl Iterator<Item = Datum<'a>>) -> Result<Bytes> {
    Ok(codec::encode(&key.map(Datum::to_text).collect::<Result<Vec<_>>>()?).into())
}

pub(super) struct RangeScan {
    source: Arc<TableSource>,
    wire: Wire,
    end: Option<Bytes>,
    /// Where the index's columns are in a row.
    key_places: Vec<usize>,
    scanned_at: Option<SourceTime>,
}

impl RangeScan {
    pub async fn open(source: Arc<TableSource>, range: ScanRange) -> Result<Self> {
        let (table, mut wire) = tokio::try_join!(source.table(), source.slot.server.open(Purpose::Queries))?;
        let mut conditions = vec!["true".to_owned()];
        for (operator, bound) in [(if range.start_loaded { ">" } else { ">=" }, &range.start), ("<", &range.end)] {
            if let Some(bound) = bound {
                conditions.push(table.key_is(operator, &codec::decode::<Vec<String>>(bound)?));
            }
        }
        // A sort would read the whole range before it gave a row, in every round.
        let query = format!(
            "SET LOCAL enable_sort = off; {} SELECT {} FROM {} WHERE {} ORDER BY {}",
            table.key_operators(),
            name_list(source.columns.iter().map(|column| &column.name)),
            table.own_rows(),
            conditions.join(" AND "),
            name_list(&table.key),
        );
        wire.start(&query).await?;
        let place = |name: &String| source.columns.iter().position(|column| column.name == *name);
        let key_places = table.key.iter().filter_map(place).collect();
        Ok(Self { source, wire, end: range.end, key_places, scanned_at: None })
    }
}

#[async_trait]
impl Scan for RangeScan {
    async fn next_page(&mut self) -> Result<ScanPage> {
        let (mut rows, mut row, mut key) = (RowBatchBuilder::default(), RowWriter::default(), Vec::new());
        let mut unread = None;
        while let Some(body) = self.wire.inbox.next_row().await? {
            write_row(&body, &self.source.columns, &mut row)?;
            key.clear();
            self.source.keys.write(row.bytes(), &mut key)?;
            if rows.is_empty() && self.scanned_at.is_some() {
                rows.reserve(PAGE_BYTES + PAGE_BYTES / 64);
            }
            rows.push(Row { key: &key, value: Some(row.bytes()) });
            if rows.size_bytes() >= PAGE_BYTES {
                let last = bound(self.key_places.iter().filter_map(|place| data_row(&body).nth(*place)))?;
                unread = Some(ScanRange { start: Some(last), start_loaded: true, end: self.end.clone() });
                break;
            }
        }
        // The query has answered, so it has taken its snapshot.
        let scanned_at = match self.scanned_at {
            Some(time) => time,
            None => *self.scanned_at.insert(self.source.slot.mark().await?),
        };
        Ok(ScanPage { rows: rows.take(), unread, scanned_at })
    }
}
