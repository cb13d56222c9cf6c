//! One group's Raft log.

mod db;
mod large_commands;
mod record;
mod writer;

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use tailwater_model::Result;

pub use self::db::{LogDb, storage_error};
use self::record::{Change, Record};
use crate::types::{Entry, LogId, RaftTypes, Vote, size_of_entry};
use crate::{GroupId, blocking};

/// One append to a follower carries about this much.
const REPLICATION_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct GroupLog {
    db: Arc<LogDb>,
    group: GroupId,
    state: Arc<Mutex<State>>,
}

struct State {
    vote: Option<Vote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// The entries up to `last` that are not yet both durable and applied. All earlier ones are in the database.
    tail: VecDeque<Entry>,
    durable_before: u64,
    applied_before: u64,
}

impl State {
    fn tail_start(&self) -> u64 {
        self.tail.front().map_or(self.last.next_index(), |entry| entry.log_id.index)
    }

    fn trim_tail(&mut self) {
        let keep_from = self.durable_before.min(self.applied_before).max(self.purged.next_index());
        while self.tail.pop_front_if(|entry| entry.log_id.index < keep_from).is_some() {}
    }
}

impl GroupLog {
    pub fn open(db: Arc<LogDb>, group: GroupId) -> Result<Self> {
        let purged = db.get(group, Record::Purged)?;
        let last = db.last_entry(group)?.map(|entry| entry.log_id).or(purged);
        let vote = db.get(group, Record::Vote)?;
        let state =
            State { vote, purged, last, tail: VecDeque::new(), durable_before: last.next_index(), applied_before: 0 };
        Ok(Self { db, group, state: Arc::new(Mutex::new(state)) })
    }

    pub(crate) fn last(&self) -> Option<LogId> {
        self.state.lock().last
    }

    pub(crate) fn note_applied(&self, index: u64) {
        let mut state = self.state.lock();
        state.applied_before = index + 1;
        state.trim_tail();
    }

    /// If this node once gave up its replica, the last entry that it then had.
    pub(crate) fn tombstone(&self) -> Result<Option<Option<LogId>>> {
        self.db.get(self.group, Record::Tombstone)
    }

    /// Deletes the log of a replica that has been given up.
    ///
    /// The vote and a tombstone stay. Should the node get this group again, they keep it from voting twice in a term,
    /// or for a candidate that lacks entries which it once acknowledged, itself included.
    pub(crate) async fn erase(self) -> Result<()> {
        let last = self.last().max(self.tombstone()?.flatten());
        let changes = vec![
            Change::put(Record::Tombstone, &last),
            Change::Delete(Record::Committed),
            Change::Delete(Record::Purged),
            Change::DeleteEntries(0..u64::MAX),
        ];
        self.db.write(self.group, changes).await
    }

    async fn read(&self, start: u64, end: u64, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let (stored, recent) = {
            let state = self.state.lock();
            let (start, tail_start) = (start.max(state.purged.next_index()), state.tail_start());
            let mut bytes = 0;
            let recent = state.tail.iter().skip(start.saturating_sub(tail_start) as usize).take_while(|entry| {
                let wanted = entry.log_id.index < end && bytes < max_bytes;
                bytes += size_of_entry(entry);
                wanted
            });
            (start..end.min(tail_start), recent.cloned().collect::<Vec<_>>())
        };
        if stored.is_empty() {
            return Ok(recent);
        }
        let (db, group, stored_end) = (self.db.clone(), self.group, stored.end);
        let mut entries = blocking(move || db.entries(group, stored, max_bytes)).await.map_err(io::Error::other)?;
        if entries.last().is_none_or(|entry| entry.log_id.index + 1 == stored_end) {
            entries.extend(recent);
        }
        Ok(entries)
    }

    async fn write(&self, changes: Vec<Change>) -> io::Result<()> {
        self.db.write(self.group, changes).await.map_err(io::Error::other)
    }
}

impl RaftLogReader<RaftTypes> for GroupLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start, end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start, end, REPLICATION_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().vote)
    }
}

impl RaftLogStorage<RaftTypes> for GroupLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<RaftTypes>> {
        let state = self.state.lock();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(vec![Change::put(Record::Vote, vote)]).await?;
        self.state.lock().vote = Some(*vote);
        Ok(())
    }

    /// Not synced: this only lets a restart replay on its own, and reads pass a barrier in any case.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.db.submit(self.group, vec![Change::put(Record::Committed, &committed)], None);
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        self.write(Vec::new()).await?;
        Ok(self.db.get(self.group, Record::Committed).map_err(io::Error::other)?.flatten())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<RaftTypes>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let end = {
            let mut state = self.state.lock();
            state.last = entries.last().map(|entry| entry.log_id).or(state.last);
            state.tail.extend(entries.iter().cloned());
            state.last.next_index()
        };
        let state = self.state.clone();
        let when_durable = move |outcome: Result<()>| {
            if outcome.is_ok() {
                let mut state = state.lock();
                state.durable_before = end;
                state.trim_tail();
            }
            callback.io_completed(outcome.map_err(io::Error::other));
        };
        self.db.submit(self.group, vec![Change::Append(entries)], Some(Box::new(when_durable)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let end = last.next_index();
        self.write(vec![Change::DeleteEntries(end..u64::MAX)]).await?;
        let mut state = self.state.lock();
        state.tail.retain(|entry| entry.log_id.index < end);
        state.durable_before = state.durable_before.min(end);
        if end < state.last.next_index() {
            state.last = last.max(state.purged);
        }
        Ok(())
    }

    /// Not waited for: if a crash forgets a purge, the entries are merely still there.
    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut state = self.state.lock();
        let range = state.purged.next_index()..through.index + 1;
        if range.is_empty() {
            return Ok(());
        }
        state.purged = Some(through);
        if state.last.next_index() <= range.end {
            state.last = Some(through);
        }
        state.trim_tail();
        self.db.submit(self.group, vec![Change::put(Record::Purged, &through), Change::DeleteEntries(range)], None);
        Ok(())
    }
}
