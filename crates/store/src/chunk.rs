use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use rocksdb::SstFileWriter;
use tailwater_consensus::storage_error;
use tailwater_model::{Error, ErrorKind, Result, Row, RowBatch, TableId};

use crate::keys::RowKeys;
use crate::{CopyId, Database};

/// Turns a load's rows into a compressed SST file, which is built once and ingested by every replica.
#[derive(Clone)]
pub struct ChunkBuilder(pub(crate) Arc<Database>);

impl ChunkBuilder {
    /// Blocks. The rows must be puts of distinct keys, at least one, in any order.
    pub fn build(&self, table: TableId, copy: CopyId, rows: &RowBatch) -> Result<Bytes> {
        if let Some(file) = self.build_if_sorted(RowKeys::new(table, copy), rows.iter())? {
            return Ok(file);
        }
        let mut sorted: Vec<_> = rows.iter().collect();
        sorted.sort_unstable_by_key(|row| row.key);
        let file = self.build_if_sorted(RowKeys::new(table, copy), sorted.into_iter())?;
        file.ok_or_else(|| Error::new(ErrorKind::Internal, "a chunk has a key twice"))
    }

    /// Most scans come in order, and checking that beforehand would be one more pass over the rows.
    fn build_if_sorted<'a>(&self, mut keys: RowKeys, rows: impl Iterator<Item = Row<'a>>) -> Result<Option<Bytes>> {
        let (mut file, path) = self.transient_file()?;
        let mut writer = SstFileWriter::create(&self.0.options);
        writer.open(&path).map_err(storage_error)?;
        let mut previous = None;
        for row in rows {
            if previous.replace(row.key) >= Some(row.key) {
                return Ok(None);
            }
            writer.put(keys.of(row.key), row.value.unwrap_or_default()).map_err(storage_error)?;
        }
        writer.finish().map_err(storage_error)?;
        let mut bytes = Vec::with_capacity(writer.file_size() as usize + 1);
        file.read_to_end(&mut bytes)?;
        Ok(Some(bytes.into()))
    }

    /// RocksDB syncs the file and drops it from the page cache, a waste when it goes straight into the log.
    #[cfg(target_os = "linux")]
    fn transient_file(&self) -> std::io::Result<(File, String)> {
        use std::os::fd::AsRawFd;
        let file = File::from(rustix::fs::memfd_create("chunk", rustix::fs::MemfdFlags::CLOEXEC)?);
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok((file, path))
    }

    #[cfg(not(target_os = "linux"))]
    fn transient_file(&self) -> std::io::Result<(File, tempfile::TempPath)> {
        Ok(tempfile::NamedTempFile::new_in(&self.0.scratch_dir)?.into_parts())
    }
}
