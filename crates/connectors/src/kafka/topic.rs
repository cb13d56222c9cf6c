//! What the brokers say of a topic, and whether it is still the one that a stream was made on.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, Origin, Result};
use uuid::Uuid;

use super::client::{Client, PATIENCE};
use super::pool::{Pool, close};
use super::topic_id::topic_id;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    id: Option<Uuid>,
    partitions: i32,
}

/// A stream's `Origin::identity`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Identity {
    pub cluster: Option<String>,
    topic: Option<Uuid>,
}

impl Identity {
    pub fn of(origin: &Origin) -> Self {
        origin.identity.as_ref().and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default()
    }

    pub fn find(client: &Client, shape: Shape) -> Self {
        Self { cluster: client.consumer.client().fetch_cluster_id(PATIENCE), topic: shape.id }
    }

    pub fn to_bytes(&self) -> Option<Bytes> {
        serde_json::to_vec(self).ok().map(Bytes::from)
    }
}

impl Client {
    /// The topic as it is now. If this client has cached it otherwise, a new one takes its place.
    pub fn shape(&mut self, pool: &Pool, topic: &str) -> Result<Shape> {
        let shape = self.ask(topic, |timeout| self.try_shape(topic, timeout))?;
        if self.seen.get(topic).is_some_and(|seen| *seen != shape) {
            close(vec![std::mem::replace(self, Self::new(&pool.config)?)]);
            return self.shape(pool, topic);
        }
        self.seen.insert(topic.to_owned(), shape);
        Ok(shape)
    }

    /// As [`Client::shape`], but fails if another topic has taken the name of the stream's.
    pub fn shape_of(&mut self, pool: &Pool, origin: &Origin) -> Result<Shape> {
        let (shape, expected) = (self.shape(pool, &origin.object)?, Identity::of(origin).topic);
        if expected.zip(shape.id).is_none_or(|(expected, found)| expected == found) {
            return Ok(shape);
        }
        let message = format!("topic {} was deleted and created again, or is on another cluster", origin.object);
        Err(Error::new(ErrorKind::SourceObjectGone, message)
            .with_hint("The stream's offsets mean nothing in the new topic. Drop the stream and create it again"))
    }

    /// For each partition, from the oldest retained offset to the first one that an open transaction may hold.
    pub fn retained(&self, topic: &str, shape: Shape) -> Result<Vec<Range<i64>>> {
        let ask = |edge| self.ask(topic, |timeout| self.try_edges(topic, shape, edge, timeout));
        let (starts, ends) = (ask(Offset::Beginning)?, ask(Offset::End)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    fn try_shape(&self, topic: &str, timeout: Duration) -> KafkaResult<Shape> {
        let metadata = self.consumer.fetch_metadata(Some(topic), timeout)?;
        let found = metadata.topics().first().ok_or(KafkaError::MetadataFetch(Code::UnknownTopic))?;
        if let Some(code) = found.error() {
            return Err(KafkaError::MetadataFetch(code.into()));
        }
        let leader = found.partitions().iter().map(|partition| partition.leader()).find(|leader| *leader >= 0);
        let leader = leader.ok_or(KafkaError::MetadataFetch(Code::LeaderNotAvailable))?;
        Ok(Shape { id: topic_id(self, leader, topic, timeout)?, partitions: found.partitions().len() as i32 })
    }

    fn try_edges(&self, topic: &str, shape: Shape, edge: Offset, timeout: Duration) -> KafkaResult<Vec<i64>> {
        let mut asked = TopicPartitionList::with_capacity(shape.partitions as usize);
        (0..shape.partitions).try_for_each(|partition| asked.add_partition_offset(topic, partition, edge))?;
        let answers = self.consumer.offsets_for_times(asked, timeout)?;
        let mut edges = vec![0; shape.partitions as usize];
        for answer in answers.elements() {
            answer.error()?;
            match (answer.offset(), edges.get_mut(answer.partition() as usize)) {
                (Offset::Offset(offset), Some(edge)) => *edge = offset,
                _ => return Err(KafkaError::MetadataFetch(Code::OffsetNotAvailable)),
            }
        }
        Ok(edges)
    }
}
