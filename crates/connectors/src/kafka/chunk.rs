//! Messages on their way from the thread that fetches to one that decodes.

use std::ops::Range;

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

const TARGET_BYTES: usize = 512 << 10;
const MAX_MESSAGES: usize = 4096;

#[derive(Default)]
pub(super) struct Chunk {
    payloads: Vec<u8>,
    records: Vec<Record>,
}

pub(super) struct Record {
    pub partition: i32,
    pub offset: i64,
    pub timestamp_millis: Option<i64>,
    /// `None` for a tombstone.
    payload: Option<Range<usize>>,
}

impl Chunk {
    pub fn push(&mut self, message: &BorrowedMessage) {
        let payload = message.payload().map(|payload| {
            let start = self.payloads.len();
            self.payloads.extend_from_slice(payload);
            start..self.payloads.len()
        });
        let timestamp_millis = message.timestamp().to_millis();
        self.records.push(Record {
            partition: message.partition(),
            offset: message.offset(),
            timestamp_millis,
            payload,
        });
    }

    pub fn is_full(&self) -> bool {
        self.payloads.len() >= TARGET_BYTES || self.records.len() >= MAX_MESSAGES
    }

    pub fn size_bytes(&self) -> usize {
        self.payloads.len()
    }

    /// Returns the messages so far, and makes room for about as many again.
    pub fn take(&mut self) -> Self {
        let payloads = Vec::with_capacity(self.payloads.len().min(TARGET_BYTES) * 9 / 8);
        let records = Vec::with_capacity((self.records.len() * 9 / 8).min(MAX_MESSAGES));
        std::mem::replace(self, Self { payloads, records })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Record, Option<&[u8]>)> {
        self.records.iter().map(|record| (record, record.payload.clone().map(|range| &self.payloads[range])))
    }
}
