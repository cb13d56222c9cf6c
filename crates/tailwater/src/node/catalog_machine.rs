//! The catalog as a Raft machine. It lives in memory, and a flush writes it to one file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tailwater_catalog::{Catalog, Reply};
use tailwater_consensus::{Machine, SnapshotFiles};
use tailwater_model::{Error, ErrorKind, Result, codec};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::watch;

use super::data_dir::replace_file;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    catalog: Arc<Catalog>,
    progress: Option<Bytes>,
}

pub struct CatalogMachine {
    /// Locked while it is written, so that a slow flush cannot overwrite a later install.
    file: Mutex<PathBuf>,
    scratch_dir: PathBuf,
    state: Mutex<Stored>,
    published: watch::Sender<Arc<Catalog>>,
}

impl CatalogMachine {
    pub fn open(file: PathBuf, scratch_dir: PathBuf) -> Result<Arc<Self>> {
        let state: Stored = if file.exists() { read(&file)? } else { Stored::default() };
        let published = watch::Sender::new(state.catalog.clone());
        Ok(Arc::new(Self { file: Mutex::new(file), scratch_dir, state: Mutex::new(state), published }))
    }

    /// This node's copy, however old.
    pub fn current(&self) -> Arc<Catalog> {
        self.published.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Catalog>> {
        self.published.subscribe()
    }

    fn set(&self, catalog: Arc<Catalog>, progress: &[u8]) {
        *self.state.lock() = Stored { catalog: catalog.clone(), progress: Some(Bytes::copy_from_slice(progress)) };
        self.published
            .send_if_modified(|published| std::mem::replace(published, catalog).version() != published.version());
    }
}

fn read<T: serde::de::DeserializeOwned>(file: &Path) -> Result<T> {
    codec::decode(&std::fs::read(file)?)
}

impl Machine for CatalogMachine {
    fn progress(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.state.lock().progress.as_deref().map(<[u8]>::to_vec))
    }

    fn apply(&self, command: Option<&[u8]>, progress: &[u8]) -> Result<Bytes> {
        let mut catalog = self.current();
        let reply: Result<Reply> = match command {
            None => Ok(Reply::Done),
            Some(command) => catalog.applied(codec::decode(command)?).map(|(next, reply)| {
                catalog = Arc::new(next);
                reply
            }),
        };
        self.set(catalog, progress);
        Ok(codec::encode(&reply).into())
    }

    fn flush(&self) -> Result<()> {
        let file = self.file.lock();
        let state = self.state.lock().clone();
        replace_file(&file, &codec::encode(&state))
    }

    fn export(&self) -> Result<Box<dyn SnapshotFiles>> {
        Ok(Box::new(Export { catalog: Some(self.current()), scratch_dir: self.scratch_dir.clone(), file: None }))
    }

    fn install(&self, files: &mut dyn SnapshotFiles, progress: &[u8]) -> Result<()> {
        let file =
            files.next_file()?.ok_or_else(|| Error::new(ErrorKind::Internal, "a catalog arrived with no file"))?;
        self.set(read(&file)?, progress);
        self.flush()
    }
}

struct Export {
    catalog: Option<Arc<Catalog>>,
    scratch_dir: PathBuf,
    file: Option<TempPath>,
}

impl SnapshotFiles for Export {
    fn next_file(&mut self) -> Result<Option<PathBuf>> {
        let Some(catalog) = self.catalog.take() else { return Ok(None) };
        let file = self.file.insert(NamedTempFile::new_in(&self.scratch_dir)?.into_temp_path());
        std::fs::write(&file, codec::encode(&catalog))?;
        Ok(Some(file.to_path_buf()))
    }
}
