//! Reading a stream's events in SQL.

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnType, RowBatch, SourceKind, SourcePosition, SourceTime, UnixMillis};

/// One `READ_STREAM` or `READ_SNAPSHOT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadRequest {
    /// What each row holds, in this order: some of the stream's columns and of its [`pseudo_columns`].
    pub columns: Vec<Column>,
    /// Rows in all, or in each Kafka partition. `None` ends where the source stood at the start.
    pub limit: Option<u64>,
    pub consume: bool,
    pub snapshot: bool,
    pub detailed_ops: bool,
}

/// Where the next read of a stream begins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPosition {
    pub source: SourcePosition,
    /// The last snapshot may already hold the changes up to this time.
    pub snapshot_through: SourceTime,
}

#[derive(Clone, Debug, Default)]
pub struct EventPage {
    /// Typed rows of the requested columns, with empty keys, in order of delivery.
    pub rows: RowBatch,
    /// Messages that `ON_ERROR = 'skip'` passed over.
    pub skipped: Vec<Exception>,
    /// On the last page of a read, and only there.
    pub end: Option<ReadPosition>,
}

/// A row of `information_schema.exceptions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    /// The stream's or application's name.
    pub origin: String,
    pub at: UnixMillis,
    /// The topic or collection.
    pub object: String,
    /// Partition and offset, or the document's key.
    pub position: String,
    pub error: String,
    pub data: Option<String>,
}

/// What a connector says of a stream in `information_schema.streams`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamDetails {
    pub position: String,
    /// How much log the source keeps for this stream's sake.
    pub retained_bytes: Option<u64>,
}

/// The pseudo-columns that a source fills. The engine adds `$stream_row_number` and `$stream_read_seq`.
pub fn pseudo_columns(source: SourceKind) -> Vec<Column> {
    use ColumnType::{Array, BigInt, Json, Text, Timestamp, TimestampTz};
    #[rustfmt::skip]
    let columns: &[_] = match source {
        SourceKind::MongoDb | SourceKind::CosmosDb => &[
            ("$op", Text), ("$doc", Json), ("$before", Json), ("$update_desc", Json), ("$key", Json),
            ("$resume_token", Text), ("$cluster_time", BigInt), ("$wall_time", TimestampTz), ("$ns", Text),
        ],
        SourceKind::Postgres => &[
            ("$op", Text), ("$lsn", BigInt), ("$commit_lsn", BigInt), ("$commit_ts", TimestampTz), ("$xid", BigInt),
            ("$source_partition", BigInt), ("$missing", Array(Box::new(Text))),
        ],
        SourceKind::Kafka => &[("$offset", BigInt), ("$partition_id", BigInt), ("$timestamp", Timestamp)],
    };
    columns.iter().map(|(name, column_type)| Column::new(*name, column_type.clone())).collect()
}
