//! Cuts a collection into ranges of its `_id` index.
//!
//! The server sorts a sample, so the cuts are in its order, whatever the types of the ids and the collation.

use bson::rawdoc;
use bytes::Bytes;
use tailwater_document::tag;
use tailwater_model::{ErrorKind, Result, ScanRange, SourcePosition};

use super::Collection;
use super::reply::{Reply, count_in};
use crate::LoadPlan;

/// Several for each scan that runs at once, so that the last does not run alone for long.
const MAX_RANGES: u64 = 12;
const MIN_ROWS_PER_RANGE: u64 = 10_000;
const SAMPLES_PER_RANGE: u64 = 50;
/// Every commit of a load stores its cuts, so long ids make poor ones.
const MAX_CUT_BYTES: usize = 1024;

impl Collection {
    pub(super) async fn cut_into_ranges(&self) -> Result<LoadPlan> {
        let position = SourcePosition { token: None, whole_through: self.time_at("majority").await? };
        let counted = self.run(rawdoc! { "count": self.name.as_str() }, self.deployment.reads.clone()).await?;
        let documents = count_in(&counted);
        let rows_estimated = documents.filter(|_| self.tuning.filter.is_none());
        let ranges = (documents.unwrap_or(0) / MIN_ROWS_PER_RANGE).clamp(1, MAX_RANGES);
        let cuts = match self.sample_cuts(ranges).await {
            // `$sample` gives up when the count is far off. One range is slower, and as right.
            Err(error) if error.kind == ErrorKind::SourceFailed => Vec::new(),
            other => other?,
        };
        let starts = std::iter::once(None).chain(cuts.iter().cloned().map(Some));
        let ends = cuts.iter().cloned().map(Some).chain([None]);
        let ranges = starts.zip(ends).map(|(start, end)| ScanRange { start, start_loaded: false, end }).collect();
        Ok(LoadPlan { position, ranges, rows_estimated })
    }

    /// Documents of the form `{_id}`, in strictly rising order.
    async fn sample_cuts(&self, ranges: u64) -> Result<Vec<Bytes>> {
        if ranges == 1 {
            return Ok(Vec::new());
        }
        let size = (ranges * SAMPLES_PER_RANGE) as i64;
        let command = rawdoc! {
            "aggregate": self.name.as_str(),
            "pipeline": [{ "$sample": { "size": size } }, { "$group": { "_id": "$_id" } }, { "$sort": { "_id": 1 } }],
            "cursor": { "batchSize": size + 1 },
        };
        let reply = self.run(command, self.deployment.reads.clone()).await?;
        let mut sample = Reply::new(&reply).documents()?.collect::<Result<Vec<_>>>()?;
        sample.retain(|id| id.bytes.len() <= MAX_CUT_BYTES && id.get("_id").is_some_and(|id| id.tag != tag::MAX_KEY));
        let step = sample.len().div_ceil(ranges as usize).max(1);
        Ok(sample.iter().step_by(step).skip(1).map(|id| Bytes::copy_from_slice(id.bytes)).collect())
    }
}
