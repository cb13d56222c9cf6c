//! Presents a [`Machine`] to openraft.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot};
use serde::{Deserialize, Serialize};
use tailwater_model::{Result, codec};

use crate::retention::Checkpoints;
use crate::types::{LogId, RaftTypes, StoredMembership, command_of, size_of_entry};
use crate::{GroupLog, Machine, SnapshotFiles, blocking};

type Files = Box<dyn SnapshotFiles>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    applied: Option<LogId>,
    membership: StoredMembership,
}

#[derive(Clone)]
pub struct StateMachine {
    machine: Arc<dyn Machine>,
    log: GroupLog,
    progress: Progress,
    pub(crate) checkpoints: Arc<Checkpoints>,
}

impl StateMachine {
    pub fn open(machine: Arc<dyn Machine>, log: GroupLog) -> Result<Self> {
        let progress = machine.progress()?.map(|stored| codec::decode(&stored)).transpose()?.unwrap_or_default();
        Ok(Self { machine, log, progress, checkpoints: Arc::default() })
    }

    fn apply_all(&mut self, entries: Vec<EntryResponder<RaftTypes>>) -> Result<()> {
        for (entry, responder) in entries {
            self.progress.applied = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = &entry.payload {
                self.progress.membership = StoredMembership::new(Some(entry.log_id), membership.clone());
            }
            let reply = self.machine.apply(command_of(&entry).map(AsRef::as_ref), &codec::encode(&self.progress))?;
            self.log.note_applied(entry.log_id.index);
            self.checkpoints.note_applied(size_of_entry(&entry));
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        Ok(())
    }

    async fn export(&self) -> io::Result<SnapshotOf<RaftTypes, Files>> {
        let machine = self.machine.clone();
        let snapshot = blocking(move || machine.export()).await.map_err(io::Error::other)?;
        let Progress { applied, membership } = self.progress.clone();
        Ok(Snapshot {
            meta: SnapshotMetaOf::<RaftTypes> { last_log_id: applied, last_membership: membership },
            snapshot,
        })
    }
}

impl RaftStateMachine<RaftTypes> for StateMachine {
    type SnapshotData = Files;
    type SnapshotBuilder = Checkpoint;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.progress.applied, self.progress.membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        let entries = entries.try_collect().await?;
        let mut this = self.clone();
        let applied = blocking(move || this.apply_all(entries).map(|()| this.progress));
        self.progress = applied.await.map_err(io::Error::other)?;
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Checkpoint {
        let (machine, checkpoints) = (self.machine.clone(), self.checkpoints.clone());
        Checkpoint { snapshot: Some(self.export().await), machine, checkpoints }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<RaftTypes>, mut files: Files) -> io::Result<()> {
        let progress = Progress { applied: meta.last_log_id, membership: meta.last_membership.clone() };
        let (machine, stored) = (self.machine.clone(), codec::encode(&progress));
        blocking(move || machine.install(&mut *files, &stored)).await.map_err(io::Error::other)?;
        self.progress = progress;
        Ok(())
    }

    /// No snapshot is kept. The machine's present state is one, and covers all that was purged.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<RaftTypes, Files>>> {
        match self.progress.applied {
            Some(_) => self.export().await.map(Some),
            None => Ok(None),
        }
    }
}

/// To openraft this builds a snapshot. All that it has to do is flush, so that the log may be purged.
pub struct Checkpoint {
    snapshot: Option<io::Result<SnapshotOf<RaftTypes, Files>>>,
    machine: Arc<dyn Machine>,
    checkpoints: Arc<Checkpoints>,
}

impl RaftSnapshotBuilder<RaftTypes> for Checkpoint {
    type SnapshotData = Files;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<RaftTypes, Files>> {
        let snapshot = self.snapshot.take().ok_or_else(|| io::Error::other("a checkpoint was taken twice"))??;
        let machine = self.machine.clone();
        blocking(move || machine.flush()).await.map_err(io::Error::other)?;
        if let Some(flushed) = snapshot.meta.last_log_id {
            self.checkpoints.note_flushed(flushed.index);
        }
        Ok(snapshot)
    }
}
