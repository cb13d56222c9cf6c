//! The messages of one read.
//!
//! A read first asks where each partition ends, so it never waits for a message. But the offsets before that end may
//! hold no message: a transaction's marker, its aborted records, a hole left by compaction. So a partition is also
//! done at a later message, or once librdkafka has nothing more. An offset moves only over what librdkafka has handed
//! over or passed by, never to the end on trust, since a new leader's log can end earlier.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use tailwater_model::{Origin, Result};
use tokio::sync::mpsc::Sender;

use super::chunk::Chunk;
use super::client::{Client, PATIENCE, can_pass, code_of};
use super::offsets::Offsets;
use super::pool::Pool;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Sends the full chunks, and returns the last with the offsets after it. `None` if nobody wants them any more.
pub(super) fn fetch(
    client: &mut Client,
    pool: &Pool,
    origin: &Origin,
    mut offsets: Offsets,
    limit: Option<u64>,
    chunks: &Sender<Chunk>,
) -> Result<Option<(Chunk, Offsets)>> {
    let topic = origin.object.as_str();
    let shape = client.shape_of(pool, origin)?;
    let retained = client.retained(topic, shape)?;
    offsets.cover(retained.len());
    offsets.check(topic, &retained)?;

    let wanted = |(next, log): (&i64, &std::ops::Range<i64>)| {
        (*next < log.end).then_some(Wanted { end: log.end, messages: limit.unwrap_or(u64::MAX).max(1) })
    };
    let wanted: Vec<_> = offsets.0.iter().zip(&retained).map(wanted).collect();
    let unfinished = wanted.iter().flatten().count();
    if unfinished == 0 {
        return Ok(Some((Chunk::default(), offsets)));
    }
    let mut reading = Reading { client, topic, offsets, wanted, unfinished };
    let outcome = reading.run(chunks);
    let (offsets, unassigned) = (reading.offsets, client.consumer.unassign());
    let outcome = outcome.and_then(|last| unassigned.map(|()| last)).map_err(|cause| {
        let code = code_of(&cause);
        (code, client.explain(topic, code))
    });
    match outcome {
        // Asked again, since another topic may have taken the name during the read.
        Ok(Some(last)) => client.shape_of(pool, origin).map(|_| Some((last, offsets))),
        Ok(None) => Ok(None),
        Err((Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation, error)) => {
            let shape = client.shape_of(pool, origin)?;
            offsets.check(topic, &client.retained(topic, shape)?).and(Err(error))
        }
        Err((_, error)) => Err(error),
    }
}

/// What is left to read of a partition.
#[derive(Clone, Copy)]
struct Wanted {
    end: i64,
    messages: u64,
}

struct Reading<'a> {
    client: &'a Client,
    topic: &'a str,
    offsets: Offsets,
    wanted: Vec<Option<Wanted>>,
    unfinished: usize,
}

impl Reading<'_> {
    fn run(&mut self, chunks: &Sender<Chunk>) -> KafkaResult<Option<Chunk>> {
        let consumer = &self.client.consumer;
        let mut assignment = TopicPartitionList::new();
        for (partition, _) in self.wanted.iter().enumerate().filter(|(_, wanted)| wanted.is_some()) {
            assignment.add_partition_offset(self.topic, partition as i32, Offset::Offset(self.offsets.0[partition]))?;
        }
        consumer.assign(&assignment)?;

        let (mut chunk, mut quiet_since) = (Chunk::default(), None);
        while self.unfinished > 0 {
            match consumer.poll(POLL_INTERVAL) {
                Some(Ok(message)) => {
                    quiet_since = None;
                    if self.take(message.partition() as usize, message.offset())? {
                        chunk.push(&message);
                    }
                    if chunk.is_full() && chunks.blocking_send(chunk.take()).is_err() {
                        return Ok(None);
                    }
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    self.pass_markers()?;
                    self.finish(partition as usize)?;
                }
                Some(Err(cause)) if !can_pass(code_of(&cause)) => return Err(cause),
                _ if chunks.is_closed() => return Ok(None),
                _ if self.pass_markers()? => quiet_since = None,
                _ if quiet_since.get_or_insert_with(Instant::now).elapsed() > 2 * PATIENCE => {
                    return Err(KafkaError::MessageConsumption(Code::OperationTimedOut));
                }
                _ => {}
            }
        }
        Ok(Some(chunk))
    }

    /// Whether the message at this offset belongs to the read.
    fn take(&mut self, partition: usize, offset: i64) -> KafkaResult<bool> {
        let Some(Some(wanted)) = self.wanted.get_mut(partition) else { return Ok(false) };
        let next = &mut self.offsets.0[partition];
        if offset < *next {
            return Ok(false);
        }
        let belongs = offset < wanted.end;
        *next = wanted.end.min(offset + 1);
        wanted.messages -= 1;
        if *next == wanted.end || wanted.messages == 0 {
            self.finish(partition)?;
        }
        Ok(belongs)
    }

    /// Moves past the transaction markers that librdkafka has consumed, and says whether there were any.
    fn pass_markers(&mut self) -> KafkaResult<bool> {
        let mut moved = false;
        for position in self.client.consumer.position()?.elements() {
            let partition = position.partition() as usize;
            if let (Some(&Some(wanted)), Offset::Offset(passed)) = (self.wanted.get(partition), position.offset())
                && passed > self.offsets.0[partition]
            {
                moved = true;
                self.offsets.0[partition] = passed.min(wanted.end);
                if passed >= wanted.end {
                    self.finish(partition)?;
                }
            }
        }
        Ok(moved)
    }

    fn finish(&mut self, partition: usize) -> KafkaResult<()> {
        if self.wanted.get_mut(partition).and_then(Option::take).is_none() {
            return Ok(());
        }
        self.unfinished -= 1;
        let mut finished = TopicPartitionList::new();
        finished.add_partition(self.topic, partition as i32);
        self.client.consumer.incremental_unassign(&finished)
    }
}
