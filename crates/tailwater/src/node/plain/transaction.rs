//! One attempt at a writing statement, on the leader of the shard.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tailwater_catalog::plain::PlainCommand;
use tailwater_catalog::{Command as CatalogCommand, Reply};
use tailwater_ingest::Replica;
use tailwater_model::plain::Cursor;
use tailwater_model::{ErrorKind, RequestId, Result, RowBatch, ShardId, SourcePosition, Stream, TableId, failpoint};
use tailwater_sql::plain::{Consumed, Target};
use tailwater_store::plain::{Change, Operation, ledger_of, record_of};
use tailwater_store::{Command, Outcome, Staged};

use super::activity::{Exclusive, Running};
use super::{command, streams};
use crate::node::member::Member;

/// Enough to keep the log's disk and the network busy while the next part is made.
const PARTS_IN_FLIGHT: usize = 8;
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Start {
    /// See [`tailwater_sql::plain::Begun::Over`].
    Over(Option<u64>),
    Open(Box<Attempt>),
}

#[derive(Clone, Copy)]
enum Destination {
    Insert(TableId),
    Delete(TableId),
    Reserved(TableId),
    Nowhere,
}

pub(super) struct Attempt {
    replica: Arc<Replica>,
    request: RequestId,
    running: Running,
    destination: Destination,
    streams: Vec<(Stream, Cursor)>,
    parts: u32,
    rows: u64,
    in_flight: VecDeque<BoxFuture<'static, Outcome>>,
}

impl Attempt {
    pub async fn start(
        member: &Member,
        shard: ShardId,
        target: Target,
        streams: Vec<Stream>,
        request: RequestId,
    ) -> Result<Start> {
        let mut turns: BTreeSet<_> = streams.iter().map(|stream| Exclusive::Consume(stream.id)).collect();
        turns.extend(match &target {
            Target::Delete(table) => Some(Exclusive::Delete(*table)),
            Target::Create { name, .. } => Some(Exclusive::Create(name.clone())),
            Target::Insert(_) | Target::Nothing => None,
        });
        let running = member.plain.enter(turns).await;
        let replica = member.leading_replica(shard).await?;
        if matches!(target, Target::Create { .. }) {
            member.settle_orphans(&replica).await?;
        }
        if let Some(rows) = rows_written(&replica, request) {
            return Ok(Start::Over(Some(rows)));
        }
        let with_cursor = |stream: Stream| {
            let consumption = streams::consumption(&replica, stream.id);
            consumption.check_open(stream.epoch)?;
            let cursor = consumption.cursor(&stream);
            Ok((stream, cursor))
        };
        let streams = streams.into_iter().map(with_cursor).collect::<Result<_>>()?;
        let destination = match target {
            Target::Insert(table) => Destination::Insert(table),
            Target::Delete(table) => Destination::Delete(table),
            Target::Nothing => Destination::Nowhere,
            Target::Create { name, if_not_exists, columns } => {
                let reserve = PlainCommand::Reserve { name, if_not_exists, columns, attempt: running.id };
                let reply = member.propose(Some(RequestId::random()), CatalogCommand::Plain(reserve)).await?;
                let Reply::Created(id) = reply else { return Ok(Start::Over(None)) };
                failpoint::pass("plain.after_reserve");
                Destination::Reserved(TableId(id))
            }
        };
        let in_flight = VecDeque::new();
        Ok(Start::Open(Box::new(Self {
            replica,
            request,
            running,
            destination,
            streams,
            parts: 0,
            rows: 0,
            in_flight,
        })))
    }

    pub fn cursors(&self) -> Vec<Cursor> {
        self.streams.iter().map(|(_, cursor)| cursor.clone()).collect()
    }

    fn change(&mut self, rows: RowBatch) -> Option<(TableId, Change)> {
        self.rows += rows.len() as u64;
        match self.destination {
            Destination::Insert(table) | Destination::Reserved(table) => Some((table, Change::Insert(rows))),
            Destination::Delete(table) => Some((table, Change::Delete(rows))),
            Destination::Nowhere => None,
        }
    }

    pub async fn stage(&mut self, rows: RowBatch) -> Result<()> {
        let Some((table, change)) = self.change(rows) else { return Ok(()) };
        let stage = Operation::Stage { attempt: self.running.id, part: self.parts, change };
        let applied = self.replica.submit(command(table, stage)).await?;
        self.in_flight.push_back(applied.boxed());
        self.parts += 1;
        self.wait_for_parts(PARTS_IN_FLIGHT).await
    }

    async fn wait_for_parts(&mut self, left_in_flight: usize) -> Result<()> {
        while self.in_flight.len() > left_in_flight
            && let Some(applied) = self.in_flight.pop_front()
        {
            applied.await?;
        }
        Ok(())
    }

    /// `reads` are in the order of the streams. Returns how many rows the request has written.
    pub async fn commit(mut self: Box<Self>, member: &Member, rows: RowBatch, reads: Vec<Consumed>) -> Result<u64> {
        self.wait_for_parts(0).await?;
        let staged = (self.parts > 0).then_some(Staged { id: self.running.id, parts: self.parts });
        let commit = self.change(rows).map(|(table, change)| command(table, Operation::Commit { staged, change }));
        let (mut commands, mut ends) = (Vec::from_iter(commit), Vec::new());
        for ((stream, from), Consumed { end, skipped }) in std::mem::take(&mut self.streams).into_iter().zip(reads) {
            let advance = Operation::Advance { epoch: stream.epoch, commits: from.commits, to: end.clone(), skipped };
            commands.push(command(record_of(stream.id), advance));
            ends.push((stream, end.source));
        }
        failpoint::pass("plain.before_commit");
        let earlier = apply_once(&self.replica, commands, self.request, self.rows).await?;
        failpoint::pass("plain.after_commit");
        if let Destination::Reserved(table) = self.destination {
            let settle = CatalogCommand::Plain(PlainCommand::Settle { table, committed: earlier.is_none() });
            let pending = "the rows are committed, and the table appears once the coordinators answer";
            member.propose(None, settle).await.map_err(|error| error.context(pending))?;
        }
        // If an earlier attempt came first, this one's reads may have gone further than what is committed.
        for (stream, position) in ends.iter().filter(|_| earlier.is_none()) {
            acknowledge(member, stream, position).await;
        }
        Ok(earlier.unwrap_or(self.rows))
    }
}

fn rows_written(replica: &Replica, request: RequestId) -> Option<u64> {
    replica.shard.table(ledger_of(request)).rows_written_by(request)
}

/// Applies the commands together. If the request has applied before, returns how many rows it wrote then.
pub(super) async fn apply_once(
    replica: &Replica,
    mut commands: Vec<Command>,
    request: RequestId,
    rows: u64,
) -> Result<Option<u64>> {
    commands.insert(0, command(ledger_of(request), Operation::Remember { request, rows }));
    match replica.submit(Command::together(commands)).await?.await {
        Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(rows_written(replica, request).or(Some(rows))),
        outcome => outcome.map(|_| None),
    }
}

/// A failure loses nothing: the source keeps its log until the next commit is acknowledged.
async fn acknowledge(member: &Member, stream: &Stream, position: &SourcePosition) {
    let told = async { member.connector_of(stream).await?.acknowledge(&stream.origin, position).await };
    if let Ok(Err(error)) = tokio::time::timeout(ACKNOWLEDGE_TIMEOUT, told).await {
        tracing::warn!(stream = %stream.name, %error, "cannot tell the source what has been committed");
    }
}
