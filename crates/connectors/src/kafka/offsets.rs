//! A stream's position: the next offset to read in each partition.

use std::collections::BTreeMap;
use std::ops::Range;

use tailwater_model::{Error, ErrorKind, Result, SourcePosition};

/// By partition. One that is not here was added later, and is read from 0.
pub(super) struct Offsets(pub Vec<i64>);

impl Offsets {
    pub fn of(position: &SourcePosition) -> Result<Self> {
        let offsets = serde_json::from_str::<BTreeMap<u32, i64>>(position.token.as_deref().unwrap_or_default());
        let offsets = offsets.map_err(|_| Error::new(ErrorKind::Internal, "the stream's position holds no offsets"))?;
        Ok(Self(offsets.into_values().collect()))
    }

    /// The token is what `information_schema.streams` shows: `{"0":42,"1":7}`.
    pub fn to_position(&self) -> SourcePosition {
        let pairs: Vec<_> =
            self.0.iter().enumerate().map(|(partition, next)| format!("\"{partition}\":{next}")).collect();
        SourcePosition { token: Some(format!("{{{}}}", pairs.join(","))), ..SourcePosition::default() }
    }

    pub fn cover(&mut self, partitions: usize) {
        self.0.resize(self.0.len().max(partitions), 0);
    }

    /// Fails unless every partition can go on from its offset with nothing missed.
    pub fn check(&self, topic: &str, retained: &[Range<i64>]) -> Result<()> {
        let lost = |message: String, hint: String| Err(Error::new(ErrorKind::HistoryLost, message).with_hint(hint));
        if retained.len() < self.0.len() {
            let (had, has) = (self.0.len(), retained.len());
            let message = format!("topic {topic} had {had} partitions and now has {has}, so it was created again");
            return lost(message, "Drop the stream and create it again".to_owned());
        }
        let partitions = || self.0.iter().zip(retained).enumerate();
        if let Some((partition, (next, log))) = partitions().find(|(_, (next, log))| **next > log.end) {
            return lost(
                format!(
                    "the stream is at offset {next} of partition {partition} of topic {topic}, which ends at {}: the \
                     topic was created again, or has lost records",
                    log.end
                ),
                format!("Create the stream again, or run ALTER STREAM … SET PARTITION {partition} OFFSET …"),
            );
        }
        let mut gaps = partitions().filter(|(_, (next, log))| **next < log.start);
        let Some((partition, (next, log))) = gaps.next() else { return Ok(()) };
        let others = match gaps.count() {
            0 => String::new(),
            count => format!(", and so were offsets of {count} more of its partitions"),
        };
        lost(
            format!(
                "there is a gap: offsets {next} to {} of partition {partition} of topic {topic} were removed before \
                 they were read{others}",
                log.start - 1
            ),
            format!("To go on without them, run ALTER STREAM … SET PARTITION {partition} OFFSET {}", log.start),
        )
    }
}
