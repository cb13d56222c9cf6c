//! Reading a cursor's reply in place.

use bson::Timestamp;
use tailwater_document::Value;
use tailwater_model::{Result, SourcePosition, SourceTime};

use super::errors::malformed;

#[derive(Clone, Copy)]
pub(crate) struct Reply<'a>(Value<'a>);

impl<'a> Reply<'a> {
    pub fn new(reply: &'a bson::RawDocument) -> Self {
        Self(Value::document(reply.as_bytes()))
    }

    fn cursor(self, field: &str) -> Option<Value<'a>> {
        self.0.get("cursor")?.get(field)
    }

    /// Zero once the server has closed the cursor.
    pub fn cursor_id(self) -> Result<i64> {
        self.cursor("id").and_then(Value::as_i64).ok_or_else(|| malformed("cursor id"))
    }

    pub fn documents(self) -> Result<impl Iterator<Item = Result<Value<'a>>>> {
        let batch = self.cursor("nextBatch").or_else(|| self.cursor("firstBatch")).ok_or_else(|| malformed("batch"))?;
        Ok(batch.fields().map(|field| field.map(|(_, document)| document).map_err(|_| malformed("document"))))
    }

    pub fn post_batch_token(self) -> Result<Token<'a>> {
        Token::new(self.cursor("postBatchResumeToken"))
    }

    /// For a majority read, the majority commit point when the reply was made. Otherwise the latest write.
    pub fn operation_time(self) -> Result<SourceTime> {
        source_time(self.0.get("operationTime"))
    }

    /// The latest time that the server has heard of from anyone.
    pub fn cluster_time(self) -> Result<SourceTime> {
        source_time(self.0.get("$clusterTime").and_then(|gossip| gossip.get("clusterTime")))
    }
}

/// A resume token.
#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub data: &'a str,
    pub time: SourceTime,
}

impl<'a> Token<'a> {
    /// Whether the event lies before the position. Tokens sort as their events do, whatever stream gave them.
    pub fn is_within(self, position: &SourcePosition) -> bool {
        self.time <= position.whole_through || position.token.as_deref().is_some_and(|last| self.data <= last)
    }

    /// Whether the event's collection is known to have another UUID than this.
    pub fn is_of_another(self, uuid: Option<&[u8]>) -> bool {
        let known = uuid.and_then(|uuid| uuid.try_into().ok()).map(u128::from_be_bytes);
        known.zip(self.collection()).is_some_and(|(known, found)| known != found)
    }

    fn collection(self) -> Option<u128> {
        let header = self.data.as_bytes().get(18..48)?;
        let start = 18 + header.array_windows().position(|found| found == b"6E5A1004")? + 8;
        u128::from_str_radix(self.data.get(start..start + 32)?, 16).ok()
    }

    pub fn new(token: Option<Value<'a>>) -> Result<Self> {
        Self::parse(token.and_then(|token| token.get("_data")?.as_str()).unwrap_or_default())
    }

    /// The data is a sort key in hex: the tag of a timestamp, the cluster time, and then the rest.
    pub fn parse(data: &'a str) -> Result<Self> {
        let time = data.strip_prefix("82").and_then(|rest| u64::from_str_radix(rest.get(..16)?, 16).ok());
        Ok(Self { data, time: SourceTime(time.ok_or_else(|| malformed("resume token"))?) })
    }
}

fn source_time(value: Option<Value<'_>>) -> Result<SourceTime> {
    value.and_then(Value::as_timestamp).map(SourceTime).ok_or_else(|| malformed("cluster time"))
}

pub(crate) fn timestamp(time: SourceTime) -> Timestamp {
    Timestamp { time: (time.0 >> 32) as u32, increment: time.0 as u32 }
}

pub(crate) fn just_before(time: SourceTime) -> SourceTime {
    SourceTime(time.0.saturating_sub(1))
}

/// What an operation did to its collection, if it ended it.
pub(crate) fn ending(operation: &[u8]) -> Option<&'static str> {
    match operation {
        b"drop" | b"dropDatabase" => Some("dropped"),
        b"rename" => Some("renamed, or replaced by a rename"),
        b"invalidate" => Some("dropped, renamed or replaced"),
        _ => None,
    }
}

/// From the reply to a `count` command.
pub(crate) fn count_in(reply: &bson::RawDocument) -> Option<u64> {
    Value::document(reply.as_bytes()).get("n").and_then(Value::as_f64).map(|documents| documents as u64)
}
