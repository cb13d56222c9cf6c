use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use ractor::ActorRef;
use tailwater_model::{Position, Result, StageId, TableId};
use tailwater_store::{Command, Operation, Outcome, Staged, TableState, Write};

use crate::Replica;
use crate::writer::{self, Message};

/// Sends one table's writes without waiting for each. Every write starts from the position that the one before it
/// leads to, so if one is refused, all that follow are too.
pub(crate) struct Committer {
    replica: Arc<Replica>,
    writer: ActorRef<Message>,
    table: TableId,
    position: Position,
    staged: Option<Staged>,
    unconfirmed: VecDeque<BoxFuture<'static, Outcome>>,
}

impl Committer {
    pub fn new(replica: Arc<Replica>, writer: ActorRef<Message>, table: TableId, position: Position) -> Self {
        Self { replica, writer, table, position, staged: None, unconfirmed: VecDeque::new() }
    }

    /// Another committer at the same position. Only one of the two may move it.
    pub fn fork(&self) -> Self {
        Self::new(self.replica.clone(), self.writer.clone(), self.table, self.position.clone())
    }

    /// Where the table will stand once all that has been sent is applied.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The table's state, as of the last confirmed write or later.
    pub fn state(&self) -> Arc<TableState> {
        self.replica.shard.table(self.table)
    }

    /// The command for the next write, which must be sent before any other.
    pub fn command(&mut self, write: Write) -> Command {
        let next =
            write.destination().map_or_else(|| self.position.clone(), |to| self.position.advanced_to(to.clone()));
        Command::new(self.table, Operation::Write { from: std::mem::replace(&mut self.position, next), write })
    }

    pub async fn send(&mut self, write: Write) -> Result<()> {
        let command = self.command(write);
        self.send_command(command).await
    }

    pub async fn send_command(&mut self, command: Command) -> Result<()> {
        self.unconfirmed.push_back(writer::submit(&self.replica, &self.writer, command).await?.boxed());
        Ok(())
    }

    /// Sends the next part of what [`Self::take_staged`] will name.
    pub async fn stage(&mut self, data: Bytes) -> Result<()> {
        let staged = self.staged.get_or_insert_with(|| Staged { id: StageId::random(), parts: 0 });
        let write = Write::Stage { id: staged.id, part: staged.parts, data };
        staged.parts += 1;
        self.send(write).await
    }

    pub fn take_staged(&mut self) -> Option<Staged> {
        self.staged.take()
    }

    /// Waits until all that has been sent is applied.
    pub async fn confirm(&mut self) -> Result<()> {
        while let Some(outcome) = self.unconfirmed.pop_front() {
            outcome.await?;
        }
        Ok(())
    }

    pub async fn commit(&mut self, write: Write) -> Result<()> {
        self.send(write).await?;
        self.confirm().await
    }
}
