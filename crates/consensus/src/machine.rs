use std::path::PathBuf;

use bytes::Bytes;
use tailwater_model::{Error, ErrorKind, Result};

/// A replicated state machine. Every method may block.
///
/// `progress` is Raft's record of what has been applied. A machine stores it atomically with its state, so that
/// after a crash both fall back to the same entry and the log replays the rest. An error ends the process.
pub trait Machine: Send + Sync + 'static {
    /// The progress stored with the present state, or `None` for a new machine.
    fn progress(&self) -> Result<Option<Vec<u8>>>;

    /// Applies one entry, the same way on every replica. Raft's own entries have no command.
    fn apply(&self, command: Option<&[u8]>, progress: &[u8]) -> Result<Bytes>;

    /// Makes everything applied so far durable.
    fn flush(&self) -> Result<()>;

    /// The present state, unaffected by later entries. This is cheap: files are written as they are asked for.
    fn export(&self) -> Result<Box<dyn SnapshotFiles>>;

    /// Replaces the state, atomically and durably.
    fn install(&self, files: &mut dyn SnapshotFiles, progress: &[u8]) -> Result<()>;
}

/// A machine's state as a sequence of files.
pub trait SnapshotFiles: Send + Sync + 'static {
    /// The next file, which the caller may move or delete.
    fn next_file(&mut self) -> Result<Option<PathBuf>>;
}

/// Runs work that waits for the disk or keeps a core busy, away from the threads that send heartbeats.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| Error::new(ErrorKind::Internal, format!("a background task ended: {cause}")))?
}
