//! What statements write: the rows of plain tables, and the positions of streams that they consume.
//!
//! A statement's last entry holds one operation for its table, one for each stream that it consumed and one that
//! remembers its request id. They apply together or not at all.

mod requests;
mod rows;
mod streams;

use serde::{Deserialize, Serialize};
use tailwater_model::events::{Exception, ReadPosition};
use tailwater_model::{Error, ErrorKind, RequestId, Result, RowBatch, StageId, UnixMillis};

pub use self::requests::ledger_of;
pub use self::streams::{Consumption, record_of};
use crate::transition::{Effect, Transition};
use crate::{Activity, CopyId, Staged};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// One part of a large statement, unseen until its commit. Parts count from 0.
    Stage {
        attempt: StageId,
        part: u32,
        change: Change,
    },
    /// Makes the staged parts and this last change visible.
    Commit {
        staged: Option<Staged>,
        change: Change,
    },
    /// Removes what an attempt has staged, unless it has committed.
    Abandon(StageId),
    Truncate,
    /// Drops a reserved table unless its rows have committed, so that they never will.
    Settle,
    /// Moves a stream that has had `commits` so far. The shard's record of a stream is at [`record_of`].
    Advance {
        epoch: u64,
        commits: u64,
        to: ReadPosition,
        skipped: Vec<Exception>,
    },
    /// Ends the epoch's consuming reads, since a CDC table is taking the stream.
    Take {
        epoch: u64,
    },
    /// Removes what is kept of a stream that has been dropped.
    Discard,
    /// Refused as `AlreadyExists` for a request that has applied. Its place is [`ledger_of`] the request.
    Remember {
        request: RequestId,
        rows: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// The shard gives the rows their keys.
    Insert(RowBatch),
    Delete(RowBatch),
}

impl Operation {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Stage { change, .. } | Self::Commit { change, .. } => {
                let (Change::Insert(rows) | Change::Delete(rows)) = change;
                rows.size_bytes()
            }
            Self::Advance { skipped, .. } => {
                skipped.iter().map(|skip| 128 + skip.error.len() + skip.data.as_ref().map_or(0, String::len)).sum()
            }
            _ => 0,
        }
    }
}

/// Of a table, a stream or a ledger of requests. Each uses one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) segments: rows::Segments,
    pub consumption: Option<Consumption>,
    requests: requests::Ledger,
}

impl Transition {
    pub(crate) fn plain(&mut self, operation: Operation, at: UnixMillis) -> Result<()> {
        let is_dropped = self.state.activity == Activity::Dropped;
        match operation {
            Operation::Abandon(_) | Operation::Settle | Operation::Discard if is_dropped => {}
            _ if is_dropped => {
                return Err(Error::new(ErrorKind::Fenced, "a table or stream of the statement has just been dropped"));
            }
            Operation::Stage { attempt, part, change } => self.stage_change(attempt, part, change)?,
            Operation::Commit { staged, change } => {
                self.commit_change(staged, change)?;
                self.state.last_commit_at = Some(at);
            }
            Operation::Abandon(attempt) => self.abandon_attempt(attempt),
            Operation::Truncate => self.truncate_rows(),
            Operation::Settle if self.state.last_commit_at.is_some() => {}
            Operation::Settle | Operation::Discard => {
                self.effects.extend(self.state.serving.take().map(Effect::DeleteCopy));
                (self.state.activity, self.state.plain) = (Activity::Dropped, Some(Box::default()));
            }
            Operation::Advance { epoch, commits, to, skipped } => self.advance_stream(epoch, commits, to, &skipped)?,
            Operation::Take { epoch } => self.take_stream(epoch),
            Operation::Remember { request, rows } => self.plain_state().requests.add(request, rows)?,
        }
        Ok(())
    }

    fn plain_state(&mut self) -> &mut State {
        self.state.plain.get_or_insert_default()
    }

    /// A plain table is never loaded anew, so it has one copy for life.
    fn only_copy(&mut self) -> CopyId {
        *self.state.serving.get_or_insert_default()
    }
}
