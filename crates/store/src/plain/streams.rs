//! How far statements have consumed a stream.
//!
//! An epoch lasts from `CREATE STREAM` or `DETACH` to the next `ATTACH`. It starts at the position in the catalog, which
//! stands until a statement of that epoch commits here.

use serde::{Deserialize, Serialize};
use tailwater_model::events::{Exception, ReadPosition};
use tailwater_model::plain::{Cursor, KEPT_EXCEPTIONS};
use tailwater_model::{Result, Row, RowBatchBuilder, Stream, StreamId, TableId, codec};

use crate::transition::{Effect, Transition, fenced};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consumption {
    epoch: u64,
    /// `None` if nothing has been consumed in this epoch.
    position: Option<ReadPosition>,
    /// Whether a CDC table has ended the epoch.
    taken: bool,
    commits: u64,
    /// How many messages have ever been skipped. The latest are the record's rows.
    skipped: u64,
}

/// Where the shard keeps a stream's record. Streams and tables draw their ids from one counter.
pub fn record_of(stream: StreamId) -> TableId {
    TableId(stream.0)
}

impl Consumption {
    /// Where statements have got to in the stream's epoch, if any has consumed.
    pub fn reached(&self, stream: &Stream) -> Option<&ReadPosition> {
        self.position.as_ref().filter(|_| self.epoch >= stream.epoch)
    }

    pub fn cursor(&self, stream: &Stream) -> Cursor {
        let from_catalog = || ReadPosition { source: stream.position.clone(), ..ReadPosition::default() };
        Cursor { position: self.reached(stream).cloned().unwrap_or_else(from_catalog), commits: self.commits }
    }

    /// Refuses a read that was planned before a table took the stream.
    pub fn check_open(&self, epoch: u64) -> Result<()> {
        if (self.epoch, self.taken) > (epoch, false) {
            return Err(fenced("a CDC table has taken the stream"));
        }
        Ok(())
    }
}

impl Transition {
    pub(super) fn advance_stream(
        &mut self,
        epoch: u64,
        commits: u64,
        to: ReadPosition,
        skipped: &[Exception],
    ) -> Result<()> {
        let copy = self.only_copy();
        let stream = self.plain_state().consumption.get_or_insert_default();
        stream.check_open(epoch)?;
        if stream.commits != commits {
            return Err(fenced("another statement consumed from the stream first"));
        }
        (stream.epoch, stream.position, stream.taken, stream.commits) = (epoch, Some(to), false, commits + 1);
        let mut rows = RowBatchBuilder::default();
        for exception in skipped {
            let slot = stream.skipped % KEPT_EXCEPTIONS as u64;
            rows.push(Row { key: &slot.to_be_bytes(), value: Some(&codec::encode(exception)) });
            stream.skipped += 1;
        }
        self.effects.push(Effect::WriteRows(copy, rows.take()));
        Ok(())
    }

    pub(super) fn take_stream(&mut self, epoch: u64) {
        let stream = self.plain_state().consumption.get_or_insert_default();
        if stream.epoch < epoch {
            (stream.epoch, stream.position) = (epoch, None);
        }
        stream.taken |= stream.epoch == epoch;
    }
}
