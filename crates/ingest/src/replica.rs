use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use ractor::Actor;
use tailwater_consensus::Group;
use tailwater_model::{Error, ErrorKind, Intent, Result, SourcePosition, TableId, TableStatus, UnixMillis, codec};
use tailwater_store::{Command, Operation, Outcome, Shard, TableState};
use tokio::sync::watch;

use crate::Context;
use crate::progress::{self, Progress};
use crate::supervisor::Supervisor;

/// A shard's replica on this node, which ingests whenever it leads.
pub struct Replica {
    pub group: Arc<Group>,
    pub shard: Arc<Shard>,
    pub(crate) context: Arc<Context>,
    pub(crate) progress: Mutex<HashMap<TableId, watch::Sender<Progress>>>,
    /// Makes the supervisor stop its actors and end.
    pub(crate) stopped: watch::Sender<bool>,
}

impl Replica {
    pub async fn start(context: Arc<Context>, group: Arc<Group>, shard: Arc<Shard>) -> Result<Arc<Self>> {
        let stopped = watch::Sender::new(false);
        let replica = Arc::new(Self { group, shard, context, progress: Mutex::default(), stopped });
        let spawned = Actor::spawn(None, Supervisor(replica.clone()), ()).await;
        spawned.map_err(|cause| Error::new(ErrorKind::Internal, format!("cannot start a supervisor: {cause}")))?;
        Ok(replica)
    }

    pub fn stop_ingesting(&self) {
        self.stopped.send_replace(true);
    }

    /// Decides an intent, and returns where the table's feed then stands, if it has one.
    pub async fn control(&self, table: TableId, intent: Intent) -> Result<Option<SourcePosition>> {
        let command = Command { table, at: UnixMillis::now(), operation: Operation::Control(intent) };
        let position = self.propose(&[command]).await?.await?.pop().transpose()?;
        Ok(position.map(|position| position.source).filter(|source| *source != SourcePosition::default()))
    }

    /// Appends one entry after those proposed before. The inner future waits until it is applied.
    pub(crate) async fn propose(
        &self,
        commands: &[Command],
    ) -> Result<impl Future<Output = Result<Vec<Outcome>>> + use<>> {
        let mut entry = Vec::with_capacity(commands.iter().map(Command::size_bytes).sum());
        codec::encode_into(commands, &mut entry);
        let applied = self.group.submit(Bytes::from(entry)).await?;
        Ok(async move { codec::decode(&applied.await?.1) })
    }

    pub fn status(&self, table: TableId, stored: &TableState) -> TableStatus {
        let progress = self.progress.lock().get(&table).map(|progress| progress.borrow().clone());
        progress::status(table, stored, progress.unwrap_or_default(), &self.context.options.worker)
    }

    pub(crate) fn progress_of(&self, table: TableId) -> watch::Sender<Progress> {
        self.progress.lock().entry(table).or_default().clone()
    }
}
