//! The RocksDB instance that holds every group's log, and the thread that writes to it.
//!
//! The thread takes all the writes that have queued up and syncs them together, so one `fsync` serves many groups.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{JoinHandle, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use rocksdb::{DB, DBCompressionType, Options, ReadOptions, WriteBatch, WriteOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, Result, codec, failpoint};

use crate::GroupId;
use crate::types::{Entry, size_of_entry};

/// One sync covers about this much at most, so that a vote does not wait long behind a load.
const SYNC_BYTES: usize = 8 << 20;
/// A load purges many times a second, and RocksDB's own compactions keep up with that.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(10);

/// What is stored for a group. These tags are on disk.
#[derive(Clone, Copy)]
pub(crate) enum Record {
    Vote = 1,
    Committed = 2,
    Purged = 3,
    Tombstone = 4,
    Entry = 5,
}

pub(crate) enum Change {
    Put(Record, Vec<u8>),
    Delete(Record),
    Append(Vec<Entry>),
    DeleteEntries(std::ops::Range<u64>),
}

impl Change {
    pub fn put(record: Record, value: &impl Serialize) -> Self {
        Self::Put(record, codec::encode(value))
    }
}

type Callback = Box<dyn FnOnce(Result<()>) + Send>;

struct Write {
    group: GroupId,
    changes: Vec<Change>,
    /// Without one, the write is not synced on its own account.
    when_durable: Option<Callback>,
}

impl Write {
    /// From the group's first entry to the last that this deletes.
    fn deleted_keys(&self) -> Option<[[u8; 13]; 2]> {
        self.changes.iter().find_map(|change| match change {
            Change::DeleteEntries(range) => Some([0, range.end].map(|index| key(self.group, Record::Entry, index))),
            _ => None,
        })
    }
}

pub struct LogDb {
    db: Arc<DB>,
    writer: Option<(mpsc::Sender<Write>, JoinHandle<()>)>,
}

impl LogDb {
    pub fn open(path: &Path, memory_bytes: usize) -> Result<Arc<Self>> {
        let mut options = Options::default();
        options.create_if_missing(true);
        // Entries are short-lived, and the large ones are compressed already.
        options.set_compression_type(DBCompressionType::None);
        options.set_write_buffer_size(memory_bytes / 2);
        options.set_max_write_buffer_number(3);
        // By then most entries have been purged, and need not be copied.
        options.set_level_zero_file_num_compaction_trigger(12);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(8 << 20);
        options.set_max_open_files(128);
        let db = Arc::new(DB::open(&options, path).map_err(storage_error)?);
        let (queue, writes) = mpsc::channel();
        let thread = std::thread::Builder::new().name("raft-log".into());
        let writer = thread.spawn({
            let db = db.clone();
            move || std::thread::scope(|scope| write_in_groups(&db, &writes, scope))
        })?;
        Ok(Arc::new(Self { db, writer: Some((queue, writer)) }))
    }

    /// What the log takes, in files and in memory.
    pub(crate) fn size_bytes(&self) -> u64 {
        let property = |name| self.db.property_int_value(name).ok().flatten().unwrap_or(0);
        property("rocksdb.live-sst-files-size") + property("rocksdb.cur-size-all-mem-tables")
    }

    /// Queues changes. They are written atomically, and in the order of these calls.
    pub(crate) fn submit(&self, group: GroupId, changes: Vec<Change>, when_durable: Option<Callback>) {
        let (queue, _) = self.writer.as_ref().expect("the writer stops only on drop");
        if let Err(mpsc::SendError(Write { when_durable: Some(callback), .. })) =
            queue.send(Write { group, changes, when_durable })
        {
            callback(Err(writer_stopped()));
        }
    }

    pub(crate) async fn write(&self, group: GroupId, changes: Vec<Change>) -> Result<()> {
        let (done, durable) = tokio::sync::oneshot::channel();
        self.submit(group, changes, Some(Box::new(move |outcome| drop(done.send(outcome)))));
        durable.await.map_err(|_| writer_stopped())?
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, group: GroupId, record: Record) -> Result<Option<T>> {
        let value = self.db.get_pinned(key(group, record, 0)).map_err(storage_error)?;
        value.map(|value| codec::decode(&value)).transpose()
    }

    /// The stored entries in `range`, up to the first that passes `max_bytes`.
    pub(crate) fn entries(&self, group: GroupId, range: std::ops::Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        let mut cursor = self.cursor(group, range);
        cursor.seek_to_first();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(value) = cursor.value().filter(|_| bytes < max_bytes) {
            bytes += value.len();
            entries.push(codec::decode(value)?);
            cursor.next();
        }
        cursor.status().map_err(storage_error)?;
        Ok(entries)
    }

    pub(crate) fn last_entry(&self, group: GroupId) -> Result<Option<Entry>> {
        let mut cursor = self.cursor(group, 0..u64::MAX);
        cursor.seek_to_last();
        cursor.status().map_err(storage_error)?;
        cursor.value().map(codec::decode).transpose()
    }

    fn cursor(&self, group: GroupId, range: std::ops::Range<u64>) -> rocksdb::DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_iterate_range(key(group, Record::Entry, range.start)..key(group, Record::Entry, range.end));
        self.db.raw_iterator_opt(options)
    }
}

impl Drop for LogDb {
    fn drop(&mut self) {
        if let Some((queue, writer)) = self.writer.take() {
            drop(queue);
            drop(writer.join());
        }
    }
}

fn key(group: GroupId, record: Record, index: u64) -> [u8; 13] {
    let mut key = [record as u8; 13];
    key[1..5].copy_from_slice(&group.number().to_be_bytes());
    key[5..].copy_from_slice(&index.to_be_bytes());
    key
}

fn write_in_groups<'a>(db: &'a DB, writes: &mpsc::Receiver<Write>, scope: &'a Scope<'a, '_>) {
    let mut reclaimer = Reclaimer { last_start: Instant::now(), running: None };
    let mut encoded = Vec::new();
    let mut failure = Ok(());
    while let Ok(first) = writes.recv() {
        let (mut group, mut bytes) = (Vec::new(), 0);
        for write in std::iter::once(first).chain(writes.try_iter()) {
            bytes += write.changes.iter().map(size_of_change).sum::<usize>();
            group.push(write);
            if bytes >= SYNC_BYTES {
                break;
            }
        }
        let mut batch = WriteBatch::with_capacity_bytes(bytes);
        for Write { group, changes, .. } in &group {
            changes.iter().for_each(|change| add_change(&mut batch, *group, change, &mut encoded));
        }
        let deleted = group.iter().find_map(Write::deleted_keys);
        let callbacks: Vec<_> = group.into_iter().filter_map(|write| write.when_durable).collect();
        let mut options = WriteOptions::default();
        options.set_sync(!callbacks.is_empty());
        failpoint::pass("log.before_sync");
        // After one failed write nothing more may succeed, or a log could have a hole.
        failure = failure.and_then(|()| db.write_opt(batch, &options).map_err(storage_error));
        failpoint::pass("log.after_sync");
        callbacks.into_iter().for_each(|callback| callback(failure.clone()));
        if let Some(keys) = deleted {
            reclaimer.start_if_due(db, keys, scope);
        }
    }
}

/// Gives the room of purged entries back. Under a light load RocksDB would keep them for many minutes.
struct Reclaimer<'a> {
    last_start: Instant,
    running: Option<ScopedJoinHandle<'a, ()>>,
}

impl<'a> Reclaimer<'a> {
    fn start_if_due(&mut self, db: &'a DB, [start, end]: [[u8; 13]; 2], scope: &'a Scope<'a, '_>) {
        if self.last_start.elapsed() >= RECLAIM_INTERVAL && self.running.as_ref().is_none_or(|it| it.is_finished()) {
            let thread = std::thread::Builder::new().name("reclaim".into());
            self.running = thread.spawn_scoped(scope, move || db.compact_range(Some(start), Some(end))).ok();
            self.last_start = Instant::now();
        }
    }
}

fn size_of_change(change: &Change) -> usize {
    match change {
        Change::Append(entries) => entries.iter().map(size_of_entry).sum(),
        _ => 128,
    }
}

fn add_change(batch: &mut WriteBatch, group: GroupId, change: &Change, encoded: &mut Vec<u8>) {
    match change {
        Change::Put(record, value) => batch.put(key(group, *record, 0), value),
        Change::Delete(record) => batch.delete(key(group, *record, 0)),
        Change::Append(entries) => {
            for entry in entries {
                encoded.clear();
                codec::encode_into(entry, encoded);
                batch.put(key(group, Record::Entry, entry.log_id.index), &*encoded);
            }
        }
        Change::DeleteEntries(range) => {
            batch.delete_range(key(group, Record::Entry, range.start), key(group, Record::Entry, range.end));
        }
    }
}

fn writer_stopped() -> Error {
    Error::new(ErrorKind::Storage, "the Raft log's writer has stopped")
}

pub fn storage_error(cause: rocksdb::Error) -> Error {
    Error::new(ErrorKind::Storage, cause.into_string())
}
