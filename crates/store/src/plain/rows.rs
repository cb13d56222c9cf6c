//! The rows of a plain table.
//!
//! Each inserting statement gets a segment: the keys that begin with one number. A large statement writes its rows
//! straight into that, and scans pass over it until the statement commits. So a commit of any size changes one record,
//! no row is written twice, and a key is never used again.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{KeyRange, Result, Row, RowBatch, RowBatchBuilder, StageId, codec};

use super::Change;
use crate::transition::{Effect, Transition, fenced};
use crate::{Activity, Staged, TableState};

const KEY_BYTES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Segments {
    count: u64,
    hidden: BTreeMap<StageId, Segment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Segment {
    number: u64,
    parts: u32,
    rows: u64,
}

impl Segment {
    fn bounds(&self) -> [Bytes; 2] {
        [self.number, self.number + 1].map(|number| Bytes::copy_from_slice(&number.to_be_bytes()))
    }

    /// Gives the rows the segment's next keys.
    fn append(&mut self, rows: &RowBatch) -> RowBatch {
        let mut keyed = RowBatchBuilder::default();
        keyed.reserve(rows.size_bytes() + rows.len() * KEY_BYTES);
        for row in rows.iter() {
            let key = (u128::from(self.number) << 64 | u128::from(self.rows)).to_be_bytes();
            keyed.push(Row { key: &key, ..row });
            self.rows += 1;
        }
        self.parts += 1;
        keyed.take()
    }
}

impl Segments {
    /// Takes out the segment of an attempt that has staged `parts`, or starts one.
    fn resume(&mut self, staged: Option<Staged>) -> Result<Segment> {
        let found = staged.and_then(|staged| self.hidden.remove(&staged.id));
        if found.map_or(0, |segment| segment.parts) != staged.map_or(0, |staged| staged.parts) {
            return Err(fenced("a staged part is missing"));
        }
        Ok(found.unwrap_or_else(|| {
            self.count += 1;
            Segment { number: self.count, parts: 0, rows: 0 }
        }))
    }
}

impl TableState {
    /// What is left of `range` without the rows of statements that have not committed, in order.
    pub(crate) fn visible(&self, range: &KeyRange) -> Vec<KeyRange> {
        let hidden = self.plain.iter().flat_map(|plain| plain.segments.hidden.values());
        let mut hidden: Vec<_> = hidden.map(Segment::bounds).collect();
        hidden.sort();
        let (mut visible, mut start) = (Vec::new(), range.start.clone());
        for [first, after] in hidden {
            if range.end.as_ref().is_some_and(|end| *end <= first) {
                break;
            }
            if start < first {
                visible.push(KeyRange { start: start.clone(), end: Some(first) });
            }
            start = start.max(after);
        }
        if range.end.as_ref().is_none_or(|end| start < *end) {
            visible.push(KeyRange { start, end: range.end.clone() });
        }
        visible
    }

    /// The statements that have staged something in a plain table, and have neither committed nor been abandoned.
    pub fn open_attempts(&self) -> impl Iterator<Item = StageId> {
        let plain = self.plain.iter().filter(|_| self.activity != Activity::Dropped);
        plain.flat_map(|plain| plain.segments.hidden.keys().chain(self.staged.keys())).copied()
    }
}

impl Transition {
    pub(super) fn stage_change(&mut self, attempt: StageId, part: u32, change: Change) -> Result<()> {
        let copy = self.only_copy();
        let segments = &mut self.plain_state().segments;
        match change {
            Change::Insert(rows) => {
                let mut segment = segments.resume(Some(Staged { id: attempt, parts: part }))?;
                let keyed = segment.append(&rows);
                segments.hidden.insert(attempt, segment);
                self.effects.push(Effect::WriteRows(copy, keyed));
                Ok(())
            }
            Change::Delete(keys) => self.stage(attempt, part, codec::encode(&keys).into()),
        }
    }

    pub(super) fn commit_change(&mut self, staged: Option<Staged>, change: Change) -> Result<()> {
        let copy = self.only_copy();
        let rows = match change {
            Change::Insert(rows) => self.plain_state().segments.resume(staged)?.append(&rows),
            Change::Delete(keys) => {
                staged
                    .into_iter()
                    .try_for_each(|staged| self.publish(staged, Effect::WriteStagedRows(copy, staged)))?;
                keys
            }
        };
        self.effects.push(Effect::WriteRows(copy, rows));
        Ok(())
    }

    pub(super) fn abandon_attempt(&mut self, id: StageId) {
        let copy = self.only_copy();
        if let Some([start, end]) = self.plain_state().segments.hidden.remove(&id).as_ref().map(Segment::bounds) {
            self.effects.push(Effect::DeleteRange(copy, KeyRange { start, end: Some(end) }));
        }
        self.effects.extend(self.state.staged.remove(&id).map(|parts| Effect::DeleteStaged(Staged { id, parts })));
    }

    /// A statement that is still inserting commits later, so its rows stay.
    pub(super) fn truncate_rows(&mut self) {
        let copy = self.only_copy();
        let visible = self.state.visible(&KeyRange::default());
        self.effects.extend(visible.into_iter().map(|range| Effect::DeleteRange(copy, range)));
    }
}
