//! Copying a whole shard to another node, as SST files.

use std::ops::ControlFlow;
use std::path::PathBuf;

use rocksdb::{SstFileWriter, WriteBatch};
use tailwater_consensus::{SnapshotFiles, storage_error};
use tailwater_model::{Result, failpoint};
use tempfile::{NamedTempFile, TempPath};

use crate::database::Family;
use crate::{ShardView, keys};

const FILE_BYTES: u64 = 32 << 20;

/// Writes a view out one file at a time.
pub(crate) struct Export {
    view: ShardView,
    unsent: std::ops::Range<Vec<u8>>,
    /// Deleted when the next is written, or the transfer ends.
    last_file: Option<TempPath>,
}

impl Export {
    pub fn new(view: ShardView) -> Self {
        Self { view, unsent: keys::replicated(), last_file: None }
    }
}

impl SnapshotFiles for Export {
    fn next_file(&mut self) -> Result<Option<PathBuf>> {
        let database = self.view.family().database();
        let path = self.last_file.insert(NamedTempFile::new_in(&database.scratch_dir)?.into_temp_path());
        let mut writer = SstFileWriter::create(&database.options);
        writer.open(&path).map_err(storage_error)?;
        let (mut written, mut next) = (None, self.unsent.end.clone());
        self.view.scan_keys(self.unsent.clone(), &mut |key, value| {
            if matches!(written, Some(Err(_))) || writer.file_size() >= FILE_BYTES {
                next = key.to_vec();
                return ControlFlow::Break(());
            }
            written = Some(writer.put(key, value));
            ControlFlow::Continue(())
        })?;
        self.unsent.start = next;
        let Some(written) = written else { return Ok(None) };
        written.and_then(|()| writer.finish()).map_err(storage_error)?;
        Ok(Some(path.to_path_buf()))
    }
}

/// Builds the column family that replaces `old`. Until its progress is flushed, a restart discards it.
pub(crate) fn build_successor(old: &Family, files: &mut dyn SnapshotFiles, progress: &[u8]) -> Result<Family> {
    let new = old.database().create_family(old.shard, old.epoch + 1)?;
    while let Some(file) = files.next_file()? {
        new.ingest(&file)?;
        failpoint::pass("snapshot.mid_install");
    }
    let mut batch = WriteBatch::default();
    batch.put_cf(new.handle(), keys::PROGRESS, progress);
    new.write(batch)?;
    new.flush()?;
    Ok(new)
}
