use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use ractor::Actor;
use tailwater_consensus::Group;
use tailwater_model::{
    Error, ErrorKind, Intent, MirrorId, Position, Result, SourcePosition, TableId, TableStatus, codec,
};
use tailwater_store::{Command, Operation, Outcome, Shard, TableState};
use tokio::sync::watch;

use crate::Context;
use crate::convoy::Convoy;
use crate::progress::{self, Progress};
use crate::supervisor::Supervisor;

/// A shard's replica on this node, which ingests whenever it leads.
pub struct Replica {
    pub group: Arc<Group>,
    pub shard: Arc<Shard>,
    pub(crate) context: Arc<Context>,
    pub(crate) progress: Mutex<HashMap<TableId, watch::Sender<Progress>>>,
    pub(crate) convoys: Mutex<HashMap<MirrorId, Weak<Convoy>>>,
    /// Makes the supervisor stop its actors and end.
    pub(crate) stopped: watch::Sender<bool>,
}

impl Replica {
    pub async fn start(context: Arc<Context>, group: Arc<Group>, shard: Arc<Shard>) -> Result<Arc<Self>> {
        let stopped = watch::Sender::new(false);
        let replica =
            Arc::new(Self { group, shard, context, progress: Mutex::default(), convoys: Mutex::default(), stopped });
        let spawned = Actor::spawn(None, Supervisor(replica.clone()), ()).await;
        spawned.map_err(|cause| Error::new(ErrorKind::Internal, format!("cannot start a supervisor: {cause}")))?;
        Ok(replica)
    }

    pub fn stop_ingesting(&self) {
        self.stopped.send_replace(true);
    }

    /// Decides intents in one entry, and returns where each table's feed then stands, if it has one.
    pub async fn control(&self, intents: Vec<(TableId, Intent)>) -> Result<Vec<Option<SourcePosition>>> {
        let commands = intents.into_iter().map(|(table, intent)| Command::new(table, Operation::Control(intent)));
        let outcomes = self.propose(&commands.collect::<Vec<_>>()).await?.await?;
        let source = |position: Position| Some(position.source).filter(|source| *source != SourcePosition::default());
        outcomes.into_iter().map(|outcome| outcome.map(source)).collect()
    }

    /// Appends a command after those submitted before, once the node has room. The inner future waits until it is
    /// applied, and the room is given back then, whether or not that is awaited.
    pub async fn submit(&self, command: Command) -> Result<impl Future<Output = Outcome> + use<>> {
        let room = self.context.room_for(&command).await;
        let applied = self.propose(&[command]).await?;
        let outcome = tokio::spawn(async move {
            let _room = room;
            applied.await?.pop().ok_or_else(lost_quorum)?
        });
        Ok(async move { outcome.await.map_err(|_| lost_quorum())? })
    }

    /// Appends one entry after those proposed before. The inner future waits until it is applied.
    pub(crate) async fn propose(
        &self,
        commands: &[Command],
    ) -> Result<impl Future<Output = Result<Vec<Outcome>>> + use<>> {
        let mut entry = Vec::with_capacity(commands.iter().map(Command::size_bytes).sum());
        codec::encode_into(commands, &mut entry);
        let (started, context, group) = (Instant::now(), self.context.clone(), self.group.clone());
        let applied = self.group.submit(Bytes::from(entry)).await?;
        Ok(async move {
            let (_, outcomes) = tokio::select! {
                applied = applied => applied?,
                // The entry may then stay undecided for long, and other shards need the memory that waits on it.
                () = group.loses_quorum() => return Err(lost_quorum()),
            };
            context.commit_observer.get().iter().for_each(|observe| observe(started.elapsed()));
            codec::decode(&outcomes)
        })
    }

    pub fn status(&self, table: TableId, stored: &TableState) -> TableStatus {
        let progress = self.progress.lock().get(&table).map(|progress| progress.borrow().clone());
        progress::status(table, stored, progress.unwrap_or_default(), &self.context.options.worker)
    }

    pub(crate) fn progress_of(&self, table: TableId) -> watch::Sender<Progress> {
        self.progress.lock().entry(table).or_default().clone()
    }
}

fn lost_quorum() -> Error {
    Error::new(ErrorKind::Unavailable, "the shard lost its quorum during a commit")
}
