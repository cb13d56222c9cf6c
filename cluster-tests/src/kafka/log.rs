//! A partition's record batches, written as Kafka's message format 2 lays them out.

use std::collections::HashMap;

use bytes::BufMut;

use super::wire::{Put, crc32c};

const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

pub struct Topic {
    /// Zero is how a broker says that it has no ids.
    pub id: u128,
    pub partitions: Vec<Log>,
}

impl Topic {
    pub fn new(partitions: usize) -> Self {
        Self { id: rand::random(), partitions: vec![Log::default(); partitions] }
    }
}

#[derive(Clone, Default)]
pub struct Log {
    /// The oldest retained offset.
    pub start: i64,
    /// The next offset. Raising it leaves a hole.
    pub end: i64,
    /// Each with the offset that follows it.
    batches: Vec<(i64, Vec<u8>)>,
    /// By producer, the first offset of its open transaction.
    open: HashMap<i64, i64>,
    /// Producer, first offset and the marker's offset.
    aborted: Vec<(i64, i64, i64)>,
}

struct Record<'a> {
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl Log {
    /// Every record's timestamp: 2024-05-06 07:08:09.123 UTC.
    const TIMESTAMP_MILLIS: i64 = 1_714_979_289_123;

    pub fn append(&mut self, values: &[&str]) {
        self.write(0, -1, &records(values));
    }

    /// One batch, of which compaction has removed the records that are `None`.
    pub fn append_compacted(&mut self, values: &[Option<&str>]) {
        let record = |value: &Option<_>| value.map(|value| Record { key: None, value: Some(str::as_bytes(value)) });
        self.write(0, -1, &values.iter().map(record).collect::<Vec<_>>());
    }

    pub fn append_tombstone(&mut self) {
        self.write(0, -1, &[Some(Record { key: Some(b"key"), value: None })]);
    }

    /// Begins the producer's transaction if it has none.
    pub fn append_in_transaction(&mut self, producer: i64, values: &[&str]) {
        self.open.entry(producer).or_insert(self.end);
        self.write(TRANSACTIONAL, producer, &records(values));
    }

    pub fn commit(&mut self, producer: i64) {
        self.end_transaction(producer, 1);
    }

    pub fn abort(&mut self, producer: i64) {
        self.aborted.push((producer, self.open[&producer], self.end));
        self.end_transaction(producer, 0);
    }

    /// Flips a bit of the last batch's last value.
    pub fn corrupt(&mut self) {
        let (_, batch) = self.batches.last_mut().expect("a batch");
        *batch.iter_mut().nth_back(1).expect("a value") ^= 1;
    }

    fn end_transaction(&mut self, producer: i64, marker: u8) {
        self.open.remove(&producer);
        let record = Record { key: Some(&[0, 0, 0, marker]), value: Some(&[0; 6]) };
        self.write(TRANSACTIONAL | CONTROL, producer, &[Some(record)]);
    }

    fn write(&mut self, attributes: i16, producer: i64, records: &[Option<Record>]) {
        let mut checked = Vec::new();
        checked.put_i16(attributes);
        checked.put_i32(records.len() as i32 - 1);
        checked.put_i64(Self::TIMESTAMP_MILLIS); // The first,
        checked.put_i64(Self::TIMESTAMP_MILLIS); // and the greatest.
        checked.put_i64(producer);
        checked.put_i16(0); // Its epoch.
        checked.put_i32(-1); // Its sequence number.
        checked.put_i32(records.iter().flatten().count() as i32);
        for (delta, record) in records.iter().enumerate() {
            let Some(Record { key, value }) = record else { continue };
            let mut body = vec![0, 0]; // No attributes, and the batch's timestamp.
            body.put_zigzag(delta as i64);
            for bytes in [key, value] {
                body.put_zigzag(bytes.map_or(-1, |bytes| bytes.len() as i64));
                body.put_slice(bytes.unwrap_or_default());
            }
            body.put_zigzag(0); // Headers.
            checked.put_zigzag(body.len() as i64);
            checked.put_slice(&body);
        }
        let mut batch = Vec::new();
        batch.put_i64(self.end);
        batch.put_i32(checked.len() as i32 + 9);
        batch.put_i32(0); // The leader's epoch.
        batch.put_u8(2);
        batch.put_u32(crc32c(&checked));
        batch.put_slice(&checked);
        self.end += records.len() as i64;
        self.batches.push((self.end, batch));
    }

    /// Where a reader's view ends: for a reader of committed records, at the oldest open transaction.
    pub(super) fn visible_end(&self, committed_only: bool) -> i64 {
        self.open.values().copied().filter(|_| committed_only).min().unwrap_or(self.end)
    }

    /// The batches from the one that holds `offset`.
    pub(super) fn read(&self, offset: i64, committed_only: bool) -> Vec<u8> {
        let wanted = offset + 1..=self.visible_end(committed_only);
        self.batches.iter().filter(|(next, _)| wanted.contains(next)).flat_map(|(_, batch)| batch.clone()).collect()
    }

    /// The producer and first offset of each aborted transaction that ends at or after `offset`.
    pub(super) fn aborted_from(&self, offset: i64) -> Vec<(i64, i64)> {
        self.aborted
            .iter()
            .filter(|(.., marker)| *marker >= offset)
            .map(|(producer, first, _)| (*producer, *first))
            .collect()
    }
}

fn records<'a>(values: &[&'a str]) -> Vec<Option<Record<'a>>> {
    values.iter().map(|value| Some(Record { key: None, value: Some(value.as_bytes()) })).collect()
}
