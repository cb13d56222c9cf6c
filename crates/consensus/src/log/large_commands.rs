//! A large command is a file of its own, and the log's database holds a stub that names it.
//!
//! In the database it would be copied four times and written twice, only to be purged moments later. A file is durable
//! before its stub is written, and is deleted after the stub's deletion is durable. So a crash can leave a file with no
//! stub, which the next start deletes, and never a stub with no file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use openraft::EntryPayload;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, Result, StageId, codec};

use crate::types::{Entry, LogId, command_of};
use crate::{Command, GroupId};

/// Below this, one more sync costs more than it saves.
const LARGE_BYTES: usize = 256 << 10;
/// Begins a stub. MessagePack never uses this byte, so it begins no entry.
const STUB: u8 = 0xC1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stub {
    log_id: LogId,
    /// Never used again, so that it can be deleted at any later time.
    file: String,
    size_bytes: u64,
    crc32: u32,
}

impl Stub {
    /// `None` if the stored value is a whole entry.
    pub fn decode(stored: &[u8]) -> Result<Option<Self>> {
        stored.strip_prefix(&[STUB]).map(codec::decode).transpose()
    }

    pub fn encode_into(&self, out: &mut Vec<u8>) {
        out.push(STUB);
        codec::encode_into(self, out);
    }
}

/// The group and the index that a file's name begins with.
type Place = (GroupId, u64);

pub(super) struct LargeCommands {
    directory: PathBuf,
    stubs: Mutex<BTreeMap<Place, Stub>>,
    /// Held for reading from before a stub is read until its file has been.
    deletion: RwLock<()>,
}

/// Files whose stubs are on their way into the database, and out of it.
#[derive(Default)]
pub(super) struct Pending {
    unsynced: Vec<File>,
    pub spent: Vec<Stub>,
}

impl LargeCommands {
    /// Deletes the files that `stub_at` does not know.
    pub fn open(parent: &Path, stub_at: impl Fn(GroupId, u64) -> Result<Option<Stub>>) -> Result<Self> {
        let directory = parent.join("commands");
        fs::create_dir_all(&directory)?;
        File::open(parent)?.sync_all()?;
        let mut files = Self { directory, stubs: Mutex::default(), deletion: RwLock::default() };
        for file in fs::read_dir(&files.directory)? {
            let path = file?.path();
            let Some((group, index)) = place_of(&path) else { continue };
            match stub_at(group, index)?.filter(|stub| path.ends_with(&stub.file)) {
                Some(stub) => drop(files.stubs.get_mut().insert((group, index), stub)),
                None => fs::remove_file(path)?,
            }
        }
        Ok(files)
    }

    pub fn size_bytes(&self) -> u64 {
        self.stubs.lock().values().map(|stub| stub.size_bytes).sum()
    }

    /// Writes the entry's command to a file, if it is large.
    pub fn write(&self, group: GroupId, entry: &Entry, pending: &mut Pending) -> io::Result<Option<Stub>> {
        let Some(command) = command_of(entry).filter(|command| command.len() >= LARGE_BYTES) else { return Ok(None) };
        let (log_id, size_bytes, crc32) = (entry.log_id, command.len() as u64, crc32fast::hash(command));
        let file = format!("{}-{}-{}", group.number(), log_id.index, StageId::random());
        pending.unsynced.push_mut(File::create_new(self.directory.join(&file))?).write_all(command)?;
        let stub = Stub { log_id, file, size_bytes, crc32 };
        pending.spent.extend(self.stubs.lock().insert((group, log_id.index), stub.clone()));
        Ok(Some(stub))
    }

    pub fn mark_spent(&self, group: GroupId, indexes: &Range<u64>, pending: &mut Pending) {
        let mut stubs = self.stubs.lock();
        let spent = stubs.extract_if((group, indexes.start)..(group, indexes.end), |_, _| true);
        pending.spent.extend(spent.map(|(_, stub)| stub));
    }

    pub fn sync(&self, pending: &Pending) -> io::Result<()> {
        if !pending.unsynced.is_empty() {
            pending.unsynced.iter().try_for_each(File::sync_data)?;
            File::open(&self.directory)?.sync_all()?;
        }
        Ok(())
    }

    /// For stubs that are durably gone from the database. It may take long.
    pub fn delete(&self, spent: Vec<Stub>) {
        // Those who begin to read from now on no longer find the stubs.
        drop(self.deletion.write());
        for Stub { file, .. } in spent {
            if let Err(cause) = fs::remove_file(self.directory.join(&file)) {
                tracing::warn!(file, %cause, "cannot delete a file of the Raft log; the next start tries again");
            }
        }
    }

    /// Keeps the files of the stubs that are read from now on.
    pub fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.deletion.read()
    }

    /// The entry that a stored value is, or stands for.
    pub fn entry(&self, stored: &[u8]) -> Result<Entry> {
        let Some(stub) = Stub::decode(stored)? else { return codec::decode(stored) };
        let path = self.directory.join(&stub.file);
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Storage, format!("the Raft log's file {} is damaged: {why}", path.display()))
        };
        let command = fs::read(&path).map_err(|cause| damaged(&cause))?;
        if command.len() as u64 != stub.size_bytes || crc32fast::hash(&command) != stub.crc32 {
            return Err(damaged(&"its checksum is wrong"));
        }
        Ok(Entry { log_id: stub.log_id, payload: EntryPayload::Normal(Command(command.into())) })
    }
}

fn place_of(path: &Path) -> Option<Place> {
    let mut parts = path.file_name()?.to_str()?.split('-');
    Some((GroupId::from_number(parts.next()?.parse().ok()?), parts.next()?.parse().ok()?))
}
