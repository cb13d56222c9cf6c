//! The actor that merges the commands of a shard's tables into Raft entries.
//!
//! There is no linger timer. A flush joins the back of the mailbox, so it takes whatever has queued up meanwhile.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Error, ErrorKind, Result, failpoint};
use tailwater_store::{Command, Outcome};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::Replica;

pub(crate) struct Writer(pub Arc<Replica>);

pub(crate) enum Message {
    Submit(Box<Command>, Receipt),
    Flush,
}

pub(crate) struct Receipt {
    outcome: oneshot::Sender<Outcome>,
    /// Bounds the mailbox, and the entries on their way through Raft.
    _bytes: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(crate) struct Pending {
    commands: Vec<Command>,
    receipts: Vec<Receipt>,
    size_bytes: usize,
}

impl Actor for Writer {
    type Msg = Message;
    type State = Pending;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Pending, ActorProcessingErr> {
        Ok(Pending::default())
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        pending: &mut Pending,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Flush => self.flush(std::mem::take(pending)).await,
            Message::Submit(command, receipt) => {
                if pending.size_bytes + command.size_bytes() > ENTRY_TARGET_BYTES {
                    self.flush(std::mem::take(pending)).await;
                }
                if pending.commands.is_empty() {
                    me.cast(Message::Flush).map_err(|_| "the writer is stopping")?;
                }
                pending.size_bytes += command.size_bytes();
                pending.commands.push(*command);
                pending.receipts.push(receipt);
            }
        }
        Ok(())
    }
}

impl Writer {
    async fn flush(&self, Pending { commands, receipts, .. }: Pending) {
        if commands.is_empty() {
            return;
        }
        failpoint::pass("writer.before_propose");
        let proposed = self.0.propose(&commands).await;
        tokio::spawn(async move {
            let outcomes = async { proposed?.await }.await;
            failpoint::pass("writer.after_commit");
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); receipts.len()]);
            for (receipt, outcome) in receipts.into_iter().zip(outcomes) {
                let _ = receipt.outcome.send(outcome);
            }
        });
    }
}

/// Queues a command behind those submitted before, once there is room. The inner future waits until it is applied.
pub(crate) async fn submit(
    replica: &Replica,
    writer: &ActorRef<Message>,
    command: Command,
) -> Result<impl Future<Output = Outcome> + use<>> {
    let stopped = || Error::new(ErrorKind::NotLeader, "the shard's writer has stopped");
    let permit = replica.context.room_for(&command).await;
    let (outcome, applied) = oneshot::channel();
    writer.cast(Message::Submit(Box::new(command), Receipt { outcome, _bytes: permit })).map_err(|_| stopped())?;
    Ok(async move { applied.await.map_err(|_| stopped())? })
}
