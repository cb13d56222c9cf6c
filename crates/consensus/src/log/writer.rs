//! The thread that writes the log. It takes all the writes that have queued up and syncs them together, so one `fsync`
//! serves many groups.

use std::ops::Range;
use std::sync::mpsc;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use rocksdb::{DB, WriteBatch, WriteOptions};
use tailwater_model::{Result, codec, failpoint};

use super::db::{Storage, storage_error};
use super::large_commands::Pending;
use super::record::{Change, Key, Record, entry_keys};
use crate::GroupId;

/// One sync covers about this much at most, so that a vote does not wait long behind a load.
const SYNC_BYTES: usize = 8 << 20;
/// A busy log is purged many times a second, and RocksDB's own compactions keep up with that.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(10);

pub(super) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) struct Write {
    pub group: GroupId,
    pub changes: Vec<Change>,
    /// Without one, the write is not synced on its own account.
    pub when_durable: Option<Callback>,
}

impl Write {
    /// From the group's first entry to the last that this deletes.
    fn deleted_keys(&self) -> Option<Range<Key>> {
        self.changes.iter().find_map(|change| match change {
            Change::DeleteEntries(range) => Some(entry_keys(self.group, &(0..range.end))),
            _ => None,
        })
    }
}

pub(super) fn run<'a>(storage: &'a Storage, queue: &mpsc::Receiver<Write>, scope: &'a Scope<'a, '_>) {
    let mut reclaimer = Reclaimer { last_start: Instant::now(), running: None };
    // Thousands of files can go at once, which must hold up no vote.
    let (spent, to_delete) = mpsc::channel();
    scope.spawn(move || to_delete.into_iter().for_each(|stubs| storage.large.delete(stubs)));
    let mut outcome = Ok(());
    while let Ok(first) = queue.recv() {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        for write in std::iter::once(first).chain(queue.try_iter()) {
            bytes += write.changes.iter().map(Change::size_bytes).sum::<usize>();
            writes.push(write);
            if bytes >= SYNC_BYTES {
                break;
            }
        }
        let mut files = Pending::default();
        // After one failed write nothing more may succeed, or a log could have a hole.
        outcome = outcome.and_then(|()| write_together(storage, &writes, &mut files));
        let deleted = writes.iter().find_map(Write::deleted_keys);
        writes.into_iter().filter_map(|write| write.when_durable).for_each(|callback| callback(outcome.clone()));
        if outcome.is_ok() && !files.spent.is_empty() {
            let _ = spent.send(files.spent);
        }
        if let Some(keys) = deleted {
            reclaimer.start_if_due(&storage.db, keys, scope);
        }
    }
}

fn write_together(storage: &Storage, writes: &[Write], files: &mut Pending) -> Result<()> {
    let (mut batch, mut encoded) = (WriteBatch::default(), Vec::new());
    for &Write { group, ref changes, .. } in writes {
        for change in changes {
            match change {
                Change::Put(record, value) => batch.put(record.key(group, 0), value),
                Change::Delete(record) => batch.delete(record.key(group, 0)),
                Change::Append(entries) => {
                    for entry in entries {
                        encoded.clear();
                        match storage.large.write(group, entry, files)? {
                            Some(stub) => stub.encode_into(&mut encoded),
                            None => codec::encode_into(entry, &mut encoded),
                        }
                        batch.put(Record::Entry.key(group, entry.log_id.index), &encoded);
                    }
                }
                Change::DeleteEntries(indexes) => {
                    let keys = entry_keys(group, indexes);
                    batch.delete_range(keys.start, keys.end);
                    storage.large.mark_spent(group, indexes, files);
                }
            }
        }
    }
    let mut options = WriteOptions::default();
    options.set_sync(!files.spent.is_empty() || writes.iter().any(|write| write.when_durable.is_some()));
    storage.large.sync(files)?;
    failpoint::pass("log.before_sync");
    storage.db.write_opt(batch, &options).map_err(storage_error)?;
    failpoint::pass("log.after_sync");
    Ok(())
}

/// Gives the room of purged entries back. Under a light load RocksDB would keep them for many minutes.
struct Reclaimer<'a> {
    last_start: Instant,
    running: Option<ScopedJoinHandle<'a, ()>>,
}

impl<'a> Reclaimer<'a> {
    fn start_if_due(&mut self, db: &'a DB, keys: Range<Key>, scope: &'a Scope<'a, '_>) {
        if self.last_start.elapsed() >= RECLAIM_INTERVAL && self.running.as_ref().is_none_or(|it| it.is_finished()) {
            let thread = std::thread::Builder::new().name("reclaim".into());
            self.running = thread.spawn_scoped(scope, move || db.compact_range(Some(keys.start), Some(keys.end))).ok();
            self.last_start = Instant::now();
        }
    }
}
