//! Plain tables, and the positions of streams that statements consume. All of them are on one shard.
//!
//! A statement that writes runs on that shard's leader. There the consumers of a stream take turns, so none reads in
//! vain. That is only a courtesy: what keeps them exact is that the shard refuses a commit from an old position.

mod activity;
mod streams;
mod tidy;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tailwater_catalog::plain::PlainCommand;
use tailwater_catalog::{Catalog, Command};
use tailwater_consensus::GroupId;
use tailwater_ingest::Replica;
use tailwater_model::events::{Exception, ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::{Error, ErrorKind, RequestId, Result, RowBatch, ShardId, Stream, StreamId, TableId, codec};
use tailwater_sql::plain::{Begun, Consumed, Pages, PlainBackend, Target, Transaction};
use tailwater_store::plain::Operation;
use tailwater_store::{Command as ShardCommand, Operation as ShardOperation};

pub use self::activity::State;
use self::transaction::{Attempt, Start};
use super::calls;
use super::member::Member;
use super::routing::PATIENCE;

/// Each goes to a shard's leader, and is safe to repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    shard: ShardId,
    ask: Ask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Ask {
    /// → `Vec<Consumption>`
    Consumptions(Vec<StreamId>),
    /// To the shard of a CDC table → `Option<SourcePosition>`, if the table has got the stream
    Held { table: TableId, stream: StreamId },
    /// → `Consumption`
    Take { stream: StreamId, epoch: u64 },
    /// → `Vec<Exception>`
    Exceptions(StreamId),
    /// → `()`
    Reposition { stream: Box<Stream>, partition: i32, offset: i64, request: RequestId },
    /// → `()`
    Truncate { table: TableId, request: RequestId },
    /// → `()`
    SettleReservations,
}

impl Call {
    /// Whether it or its answer is too large for the lane of control messages.
    pub fn is_bulky(&self) -> bool {
        matches!(self.ask, Ask::Consumptions(_) | Ask::Exceptions(_))
    }
}

pub struct Backend(pub Arc<Member>);

#[async_trait]
impl PlainBackend for Backend {
    async fn shard(&self) -> Result<ShardId> {
        let member = &self.0;
        let catalog = member.catalog.current();
        if let Some(shard) = catalog.plain_shard() {
            return Ok(shard);
        }
        let down = member.nodes_down(&catalog).await;
        member.propose(None, Command::Plain(PlainCommand::ChooseShard { down })).await?;
        let chosen = member.latest_catalog(PATIENCE).await?.plain_shard();
        chosen.ok_or_else(|| Error::new(ErrorKind::Internal, "the catalog chose no shard for plain tables"))
    }

    async fn define(&self, command: PlainCommand, request: RequestId) -> Result<()> {
        // A `CREATE TABLE AS` that was cut short must not stand in the way, nor hide a table that it committed.
        if self.0.catalog.current().reservations().next().is_some() {
            self.0.ask::<()>(self.shard().await?, Ask::SettleReservations).await?;
        }
        self.0.carry_out(Some(request), Command::Plain(command)).await.map(drop)
    }

    async fn truncate(&self, table: TableId, request: RequestId) -> Result<()> {
        self.0.ask(self.shard().await?, Ask::Truncate { table, request }).await
    }

    async fn reposition(&self, stream: &Stream, partition: i32, offset: i64, request: RequestId) -> Result<()> {
        let ask = Ask::Reposition { stream: Box::new(stream.clone()), partition, offset, request };
        self.0.ask(self.shard().await?, ask).await
    }

    async fn begin(&self, target: Target, streams: Vec<Stream>, request: RequestId) -> Result<Begun> {
        Ok(match Attempt::start(&self.0, self.shard().await?, target, streams, request).await? {
            Start::Over(rows) => Begun::Over(rows),
            Start::Open(attempt) => Begun::Open(attempt.cursors(), Box::new(Open(self.0.clone(), attempt))),
        })
    }

    async fn read(&self, stream: Stream, from: Option<ReadPosition>, request: ReadRequest) -> Result<Pages> {
        match from {
            Some(from) => self.0.connector_of(&stream).await?.read(&stream.origin, &from, &request).await,
            None => self.0.peek(&stream, &request).await,
        }
    }

    async fn details(&self, catalog: &Catalog) -> HashMap<StreamId, StreamDetails> {
        self.0.stream_details(catalog).await
    }

    async fn exceptions(&self) -> Result<Vec<Exception>> {
        self.0.skipped_messages().await
    }
}

struct Open(Arc<Member>, Box<Attempt>);

#[async_trait]
impl Transaction for Open {
    async fn stage(&mut self, rows: RowBatch) -> Result<()> {
        self.1.stage(rows).await
    }

    async fn commit(self: Box<Self>, rows: RowBatch, reads: Vec<Consumed>) -> Result<u64> {
        self.1.commit(&self.0, rows, reads).await
    }
}

impl Member {
    async fn ask<T: DeserializeOwned>(&self, shard: ShardId, ask: Ask) -> Result<T> {
        self.call_leader(GroupId::Shard(shard), calls::Call::Plain(Call { shard, ask }), PATIENCE).await
    }

    /// The replica, if it leads, once it holds every write that has been acknowledged.
    async fn leading_replica(&self, shard: ShardId) -> Result<Arc<Replica>> {
        let replica = self.replica(shard)?;
        replica.group.read_barrier().await.map(|()| replica)
    }

    pub async fn answer_plain(&self, Call { shard, ask }: Call) -> Result<Vec<u8>> {
        let replica = self.leading_replica(shard).await?;
        Ok(match ask {
            Ask::Consumptions(ids) => {
                codec::encode(&ids.into_iter().map(|id| streams::consumption(&replica, id)).collect::<Vec<_>>())
            }
            Ask::Held { table, stream } => {
                let state = replica.shard.table(table);
                codec::encode(&(state.stream == Some(stream)).then_some(&state.position.source))
            }
            Ask::Take { stream, epoch } => codec::encode(&streams::take(&replica, stream, epoch).await?),
            Ask::Exceptions(stream) => codec::encode(&streams::exceptions(&replica, stream).await?),
            Ask::Reposition { stream, partition, offset, request } => {
                codec::encode(&self.reposition(shard, *stream, partition, offset, request).await?)
            }
            Ask::Truncate { table, request } => {
                let truncate = vec![command(table, Operation::Truncate)];
                codec::encode(&transaction::apply_once(&replica, truncate, request, 0).await.map(drop)?)
            }
            Ask::SettleReservations => codec::encode(&self.settle_orphans(&replica).await?),
        })
    }
}

fn command(table: TableId, operation: Operation) -> ShardCommand {
    ShardCommand::new(table, ShardOperation::Plain(operation))
}

async fn apply(replica: &Replica, table: TableId, operation: Operation) -> Result<()> {
    replica.submit(command(table, operation)).await?.await.map(drop)
}
