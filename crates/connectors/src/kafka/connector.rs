use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, Origin, Result, SourcePosition, StreamRequest};
use tokio::sync::mpsc;

use super::decode::{Decoder, Format};
use super::fetch::fetch;
use super::offsets::Offsets;
use super::pool::Pool;
use super::topic::Identity;
use super::{client_config, invalid};
use crate::{Connection, Connector, Events, NewStream};

/// How many chunks of one read are decoded at once. One fetching thread feeds no more.
static DECODERS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(2, NonZero::get).clamp(2, 6));

pub(crate) fn validate(connection: &Connection) -> Result<()> {
    client_config(connection).map(drop)
}

pub(crate) async fn connect(connection: &Connection) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Kafka { pool: Pool::new(client_config(connection)?) }))
}

struct Kafka {
    pool: Arc<Pool>,
}

#[async_trait]
impl Connector for Kafka {
    async fn create_stream(&self, request: &StreamRequest) -> Result<NewStream> {
        check_topic_name(&request.object)?;
        let columns = Format::of(&request.options)?.columns(&request.columns)?;
        let origin =
            Origin { object: request.object.clone(), columns, options: request.options.clone(), ..Origin::default() };
        let created = self.pool.run(move |client, pool| {
            let shape = client.shape(pool, &origin.object)?;
            let oldest = client.retained(&origin.object, shape)?.iter().map(|log| log.start).collect();
            let identity = Identity::find(client, shape).to_bytes();
            Ok(NewStream { origin: Origin { identity, ..origin }, position: Offsets(oldest).to_position() })
        });
        created.await
    }

    async fn read(&self, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
        if request.snapshot {
            return Err(Error::new(ErrorKind::Unsupported, "a snapshot of a Kafka stream is not supported")
                .with_hint("A new stream reads its topic from the oldest retained offset"));
        }
        let decoder = Arc::new(Decoder::new(origin, &request.columns)?);
        let (origin, offsets, limit) = (origin.clone(), Offsets::of(&from.source)?, request.limit);
        let (sender, mut receiver) = mpsc::channel(*DECODERS);
        let fetching =
            self.pool.start(move |client, pool| fetch(client, pool, &origin, offsets, limit, &sender)).await?;

        let full_chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).map(|chunk| Ok((chunk, None)));
        let last_chunk = stream::once(async move {
            let (chunk, offsets) = fetching.await?.ok_or_else(|| Error::new(ErrorKind::Cancelled, "the read ended"))?;
            Ok((chunk, Some(ReadPosition { source: offsets.to_position(), ..ReadPosition::default() })))
        });
        let decode = move |fetched: Result<_>| {
            let decoder = decoder.clone();
            let decoding = tokio::task::spawn_blocking(move || {
                let (chunk, end) = fetched?;
                Ok(EventPage { end, ..decoder.decode(&chunk)? })
            });
            async move { decoding.await.map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))? }
        };
        Ok(full_chunks.chain(last_chunk).map(decode).buffered(*DECODERS).boxed())
    }

    async fn reposition(
        &self,
        origin: &Origin,
        position: &SourcePosition,
        partition: i32,
        offset: i64,
    ) -> Result<SourcePosition> {
        let (topic, origin) = (&origin.object, origin.clone());
        let retained = self.pool.run(move |client, pool| {
            let shape = client.shape_of(pool, &origin)?;
            client.retained(&origin.object, shape)
        });
        let retained = retained.await?;
        let Some(log) = usize::try_from(partition).ok().and_then(|partition| retained.get(partition)) else {
            let last = retained.len() - 1;
            return Err(invalid(format!("topic {topic} has no partition {partition}, only 0 to {last}")));
        };
        if !(log.start..=log.end).contains(&offset) {
            return Err(invalid(format!("partition {partition} of topic {topic} has no offset {offset}"))
                .with_hint(format!("Give one from {}, its oldest, to {}, its end", log.start, log.end)));
        }
        let mut offsets = Offsets::of(position)?;
        offsets.cover(retained.len());
        offsets.0[partition as usize] = offset;
        Ok(offsets.to_position())
    }

    async fn check_same_deployment(&self, _old: Option<&dyn Connector>, origins: &[Origin]) -> Result<()> {
        let origins = origins.to_vec();
        let checked = self.pool.run(move |client, pool| {
            let another = || {
                Error::new(ErrorKind::SourceUnsuitable, "these brokers belong to another Kafka cluster")
                    .with_hint("The streams' offsets mean nothing there. Create a new location for it")
            };
            // One topic that is still the stream's own proves it, and the others may have been deleted.
            for origin in &origins {
                match client.shape_of(pool, origin) {
                    Ok(shape) if Identity::find(client, shape).cluster == Identity::of(origin).cluster => return Ok(()),
                    Err(error) if error.kind != ErrorKind::SourceObjectGone => return Err(error),
                    _ => {}
                }
            }
            Err(another())
        });
        checked.await
    }
}

fn check_topic_name(name: &str) -> Result<()> {
    if super::is_topic_name(name) {
        return Ok(());
    }
    Err(invalid("TOPIC is not a topic's name")
        .with_hint("A name is up to 249 letters, digits, dots, hyphens and underscores"))
}
