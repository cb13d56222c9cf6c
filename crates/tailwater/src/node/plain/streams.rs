//! Where streams stand, and what they have skipped.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tailwater_catalog::Catalog;
use tailwater_connectors::Connector;
use tailwater_consensus::blocking;
use tailwater_ingest::Replica;
use tailwater_model::events::{Exception, ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::{
    Error, ErrorKind, KeyRange, Location, RequestId, Result, RowBatch, ShardId, SourcePosition, Stream, StreamId,
    codec, failpoint,
};
use tailwater_sql::plain::{Consumed, Pages, Target};
use tailwater_store::plain::{Consumption, Operation, record_of};
use tokio::time::timeout;

use super::transaction::{Attempt, Start};
use super::{Ask, apply};
use crate::node::member::Member;

/// How long `information_schema.streams` waits for the shard, and then for a source.
const DETAILS_PATIENCE: Duration = Duration::from_secs(4);
const PEEK_RETRIES: usize = 20;

pub(super) fn consumption(replica: &Replica, stream: StreamId) -> Consumption {
    replica
        .shard
        .table(record_of(stream))
        .plain
        .as_ref()
        .and_then(|plain| plain.consumption.clone())
        .unwrap_or_default()
}

pub(super) async fn take(replica: &Replica, stream: StreamId, epoch: u64) -> Result<Consumption> {
    apply(replica, record_of(stream), Operation::Take { epoch }).await?;
    failpoint::pass("plain.after_take");
    Ok(consumption(replica, stream))
}

pub(super) async fn exceptions(replica: &Replica, stream: StreamId) -> Result<Vec<Exception>> {
    let view = replica.shard.view().await?;
    blocking(move || {
        let mut found = Vec::new();
        view.scan(record_of(stream), &KeyRange::default(), &mut |_, value| {
            found.push(codec::decode(value));
            ControlFlow::Continue(())
        })?;
        found.into_iter().collect()
    })
    .await
}

impl Member {
    /// Ends consuming reads of a stream that a table is taking. Returns where they had got to in this epoch, if any
    /// did. A repeat gives the same answer.
    pub async fn take_stream(&self, stream: &Stream) -> Result<Option<SourcePosition>> {
        // A catalog that gains the shard later shows the stream as held, so no statement can consume by it.
        let Some(shard) = self.catalog.current().plain_shard() else { return Ok(None) };
        let consumption: Consumption = self.ask(shard, Ask::Take { stream: stream.id, epoch: stream.epoch }).await?;
        Ok(consumption.reached(stream).map(|position| position.source.clone()))
    }

    pub(super) async fn connector_of(&self, stream: &Stream) -> Result<Arc<dyn Connector>> {
        let location = self.catalog.current().location_by_id(stream.location).cloned();
        let dropped = || Error::new(ErrorKind::NotFound, format!("stream {} has just been dropped", stream.name));
        self.ingest.connector(&location.ok_or_else(dropped)?).await
    }

    async fn consumptions(&self, streams: Vec<StreamId>) -> Result<Vec<Consumption>> {
        match self.catalog.current().plain_shard().filter(|_| !streams.is_empty()) {
            Some(shard) => self.ask(shard, Ask::Consumptions(streams)).await,
            None => Ok(vec![Consumption::default(); streams.len()]),
        }
    }

    pub(super) async fn peek(&self, stream: &Stream, request: &ReadRequest) -> Result<Pages> {
        let (connector, mut from) = (self.connector_of(stream).await?, self.peek_position(stream).await?);
        for _ in 0..PEEK_RETRIES {
            let lost = match connector.read(&stream.origin, &from, request).await {
                Err(error) if error.kind == ErrorKind::HistoryLost => error,
                read => return read,
            };
            // A commit since then may have let the source discard what lay at that position.
            if std::mem::replace(&mut from, self.peek_position(stream).await?) == from {
                return Err(lost);
            }
        }
        let message = format!("stream {} is being consumed faster than a peek can start", stream.name);
        Err(Error::new(ErrorKind::WrongState, message).with_hint("Try again, or pause what consumes it"))
    }

    /// Just after what statements have consumed, or the stream's CDC table has applied.
    async fn peek_position(&self, stream: &Stream) -> Result<ReadPosition> {
        let catalog = self.catalog.current();
        if let Some(table) = stream.held_by.and_then(|table| catalog.table_by_id(table))
            && let Some(source) = self.ask(table.shard(), Ask::Held { table: table.id, stream: stream.id }).await?
        {
            return Ok(ReadPosition { source, ..ReadPosition::default() });
        }
        Ok(self.consumptions(vec![stream.id]).await?.pop().unwrap_or_default().cursor(stream).position)
    }

    pub(super) async fn reposition(
        &self,
        shard: ShardId,
        stream: Stream,
        partition: i32,
        offset: i64,
        request: RequestId,
    ) -> Result<()> {
        let started = Attempt::start(self, shard, Target::Nothing, vec![stream.clone()], request).await?;
        let Start::Open(attempt) = started else { return Ok(()) };
        let mut end = attempt.cursors().pop().unwrap_or_default().position;
        end.source =
            self.connector_of(&stream).await?.reposition(&stream.origin, &end.source, partition, offset).await?;
        attempt.commit(self, RowBatch::default(), vec![Consumed { end, skipped: Vec::new() }]).await.map(drop)
    }

    /// Leaves out the streams whose shard is out of reach.
    pub(super) async fn stream_details(&self, catalog: &Catalog) -> HashMap<StreamId, StreamDetails> {
        let (held, free): (Vec<&Stream>, Vec<&Stream>) = catalog.streams().partition(|stream| stream.held_by.is_some());
        let statuses = async { if held.is_empty() { Vec::new() } else { self.table_statuses(catalog).await } };
        let consumptions = self.consumptions(free.iter().map(|stream| stream.id).collect());
        let (statuses, consumptions) = tokio::join!(statuses, timeout(DETAILS_PATIENCE, consumptions));
        let mut statuses: HashMap<_, _> = statuses.into_iter().map(|status| (status.table, status)).collect();
        let mut by_location = HashMap::<_, Vec<_>>::new();
        for stream in held {
            let position = stream.held_by.and_then(|table| statuses.remove(&table)?.position);
            by_location.entry(stream.location).or_default().push((stream, position.unwrap_or(stream.position.clone())));
        }
        for (stream, consumption) in free.into_iter().zip(consumptions.into_iter().flatten().flatten()) {
            by_location.entry(stream.location).or_default().push((stream, consumption.cursor(stream).position.source));
        }
        let mut asking = Vec::new();
        for location in catalog.locations() {
            asking.extend(by_location.remove(&location.id).map(|streams| self.details_at(location, streams)));
        }
        join_all(asking).await.into_iter().flatten().collect()
    }

    async fn details_at(
        &self,
        location: &Location,
        streams: Vec<(&Stream, SourcePosition)>,
    ) -> Vec<(StreamId, StreamDetails)> {
        let connector = timeout(DETAILS_PATIENCE, self.ingest.connector(location)).await.ok().and_then(Result::ok);
        let mut asking = Vec::new();
        for (stream, position) in streams {
            let connector = connector.as_deref();
            asking.push(async move {
                let details = match connector {
                    Some(connector) => connector.details(&stream.origin, &position).await,
                    None => StreamDetails { position: position.token.unwrap_or_default(), retained_bytes: None },
                };
                (stream.id, details)
            });
        }
        join_all(asking).await
    }

    pub(super) async fn skipped_messages(&self) -> Result<Vec<Exception>> {
        let (catalog, mut all) = (self.catalog.current(), Vec::new());
        let Some(shard) = catalog.plain_shard() else { return Ok(all) };
        let may_skip = catalog.streams().filter(|stream| stream.origin.options.get("on_error").is_some());
        for stream in may_skip.map(|stream| stream.id).collect::<Vec<_>>() {
            all.extend(self.ask::<Vec<Exception>>(shard, Ask::Exceptions(stream)).await?);
        }
        Ok(all)
    }
}
