//! The data directory: its lock, its format version, and who this node is.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tailwater_catalog::{ClusterSpec, NodeRecord};
use tailwater_model::{ClusterId, Error, ErrorKind, NodeId, Result, codec};

/// Raised when an older version could no longer read what this one writes.
const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "FORMAT";
const IDENTITY_FILE: &str = "identity";
const LOCK_FILE: &str = "LOCK";

/// How a cluster began. Every node keeps it, and hands it on to those that join.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Founding {
    pub cluster: ClusterId,
    pub spec: ClusterSpec,
    pub founders: Vec<NodeRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Identity {
    node: NodeId,
    founding: Option<Founding>,
}

pub struct DataDir {
    root: PathBuf,
    identity: Mutex<Identity>,
    _lock: File,
}

impl DataDir {
    pub fn open(root: &Path) -> Result<Self> {
        Self::open_unexplained(root).map_err(|error| error.context(format!("data directory {}", root.display())))
    }

    fn open_unexplained(root: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let is_new = !root.join(FORMAT_FILE).exists();
        if is_new {
            refuse_foreign_files(root)?;
        }
        let lock = File::create(root.join(LOCK_FILE))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::new(ErrorKind::InUse, "it is in use by another process")
                .with_hint("Stop that one, or give this node another --data-dir"),
            TryLockError::Error(cause) => cause.into(),
        })?;
        if is_new {
            // A mounted volume may belong to someone else, who then decides who can read it.
            let _ = fs::set_permissions(root, fs::Permissions::from_mode(0o700));
            replace_file(
                &root.join(IDENTITY_FILE),
                &codec::encode(&Identity { node: NodeId::random(), founding: None }),
            )?;
            replace_file(&root.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
        }
        check_format(&fs::read_to_string(root.join(FORMAT_FILE))?)?;
        let identity = Mutex::new(codec::decode(&fs::read(root.join(IDENTITY_FILE))?)?);
        let directory = Self { root: root.to_owned(), identity, _lock: lock };
        if directory.scratch().exists() {
            fs::remove_dir_all(directory.scratch())?;
        }
        fs::create_dir(directory.scratch())?;
        Ok(directory)
    }

    pub fn node_id(&self) -> NodeId {
        self.identity.lock().node
    }

    pub fn founding(&self) -> Option<Founding> {
        self.identity.lock().founding.clone()
    }

    pub fn record_founding(&self, founding: Founding) -> Result<()> {
        let identity = Identity { node: self.node_id(), founding: Some(founding) };
        replace_file(&self.root.join(IDENTITY_FILE), &codec::encode(&identity))?;
        *self.identity.lock() = identity;
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("log")
    }

    pub fn shards(&self) -> PathBuf {
        self.root.join("shards")
    }

    pub fn catalog(&self) -> PathBuf {
        self.root.join("catalog")
    }

    /// Emptied at every start.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn spill(&self) -> PathBuf {
        self.scratch().join("spill")
    }
}

/// A mistyped `--data-dir` must not cost anyone their files.
fn refuse_foreign_files(root: &Path) -> Result<()> {
    for entry in root.read_dir()? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        let ours = [LOCK_FILE, IDENTITY_FILE, FORMAT_FILE, "lost+found"].contains(&name.trim_end_matches(".new"));
        if !ours && !name.starts_with('.') {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("it holds {name} and no {FORMAT_FILE} file, so it is not Tailwater's"),
            )
            .with_hint("Give --data-dir an empty or new directory"));
        }
    }
    Ok(())
}

fn check_format(text: &str) -> Result<()> {
    match text.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(newer) if newer > FORMAT => Err(Error::new(
            ErrorKind::Unsupported,
            format!("it has format {newer}, which is newer than format {FORMAT} of this version"),
        )
        .with_hint("Upgrade Tailwater to the version that wrote it, or a later one")),
        _ => Err(Error::new(ErrorKind::Storage, format!("its {FORMAT_FILE} file is damaged"))
            .with_hint("Restore the directory, or start with an empty one as a new node")),
    }
}

/// After a crash the file is the old one or the new one.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let new = path.with_extension("new");
    let mut file = File::create(&new)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(&new, path)?;
    path.parent().map(File::open).transpose()?.iter().try_for_each(File::sync_all)?;
    Ok(())
}
