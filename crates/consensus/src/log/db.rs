//! The RocksDB instance that holds every group's log.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use rocksdb::{DB, DBCompressionType, Options, ReadOptions};
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, Result, codec};

use super::large_commands::{LargeCommands, Stub};
use super::record::{Change, Record, entry_keys};
use super::writer::{self, Callback, Write};
use crate::GroupId;
use crate::types::{Entry, size_of_entry};

pub struct LogDb {
    storage: Arc<Storage>,
    writer: Option<(mpsc::Sender<Write>, JoinHandle<()>)>,
}

pub(super) struct Storage {
    pub db: DB,
    pub large: LargeCommands,
}

impl LogDb {
    pub fn open(path: &Path, memory_bytes: usize) -> Result<Arc<Self>> {
        let mut options = Options::default();
        options.create_if_missing(true);
        // Entries are short-lived.
        options.set_compression_type(DBCompressionType::None);
        options.set_write_buffer_size(memory_bytes / 2);
        options.set_max_write_buffer_number(3);
        // By then most entries have been purged, and need not be copied.
        options.set_level_zero_file_num_compaction_trigger(12);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(8 << 20);
        options.set_max_open_files(128);
        let db = DB::open(&options, path).map_err(storage_error)?;
        let large = LargeCommands::open(path, |group, index| {
            let stored = db.get_pinned(Record::Entry.key(group, index)).map_err(storage_error)?;
            stored.map_or(Ok(None), |stored| Stub::decode(&stored))
        })?;
        let (storage, (queue, writes)) = (Arc::new(Storage { db, large }), mpsc::channel());
        let thread = std::thread::Builder::new().name("raft-log".into());
        let writer = thread.spawn({
            let storage = storage.clone();
            move || std::thread::scope(|scope| writer::run(&storage, &writes, scope))
        })?;
        Ok(Arc::new(Self { storage, writer: Some((queue, writer)) }))
    }

    /// What the log takes, in files and in memory.
    pub(crate) fn size_bytes(&self) -> u64 {
        let property = |name| self.storage.db.property_int_value(name).ok().flatten().unwrap_or(0);
        property("rocksdb.live-sst-files-size")
            + property("rocksdb.cur-size-all-mem-tables")
            + self.storage.large.size_bytes()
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
        let value = self.storage.db.get_pinned(record.key(group, 0)).map_err(storage_error)?;
        value.map(|value| codec::decode(&value)).transpose()
    }

    /// The stored entries in `range`, up to the first that passes `max_bytes`.
    pub(crate) fn entries(&self, group: GroupId, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        let _files = self.storage.large.hold();
        let mut cursor = self.cursor(group, range);
        cursor.seek_to_first();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(value) = cursor.value().filter(|_| bytes < max_bytes) {
            bytes += size_of_entry(entries.push_mut(self.storage.large.entry(value)?));
            cursor.next();
        }
        cursor.status().map_err(storage_error)?;
        Ok(entries)
    }

    pub(crate) fn last_entry(&self, group: GroupId) -> Result<Option<Entry>> {
        let _files = self.storage.large.hold();
        let mut cursor = self.cursor(group, 0..u64::MAX);
        cursor.seek_to_last();
        cursor.status().map_err(storage_error)?;
        cursor.value().map(|value| self.storage.large.entry(value)).transpose()
    }

    fn cursor(&self, group: GroupId, range: Range<u64>) -> rocksdb::DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_iterate_range(entry_keys(group, &range));
        self.storage.db.raw_iterator_opt(options)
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

fn writer_stopped() -> Error {
    Error::new(ErrorKind::Storage, "the Raft log's writer has stopped")
}

pub fn storage_error(cause: rocksdb::Error) -> Error {
    Error::new(ErrorKind::Storage, cause.into_string())
}
