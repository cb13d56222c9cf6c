//! Ids, definitions, positions, change batches and errors, with no I/O.

pub mod codec;
mod ddl;
mod definition;
mod error;
pub mod failpoint;
mod id;
pub mod limits;
mod node;
mod position;
mod rows;
mod secret;
mod status;
mod time;
mod verification;

pub use ddl::{Ddl, ObjectName, TableAction};
pub use definition::{
    Column, ColumnType, Control, DEFAULT_SCHEMA, Intent, Location, OnHistoryLost, SourceKind, Stream, Table, TableName,
};
pub use error::{Error, ErrorKind, Result};
pub use id::{ClusterId, LocationId, NodeId, RequestId, ShardId, StageId, StreamId, TableId};
pub use node::{Peer, Role};
pub use position::{Position, ScanRange, SourcePosition, SourceTime};
pub use rows::{KeyRange, Row, RowBatch, RowBatchBuilder};
pub use secret::{Secret, StoredSecret};
pub use status::{ClusterStatus, IngestState, NodeState, NodeStatus, ShardStatus, TableStatus};
pub use time::UnixMillis;
pub use verification::{Difference, Verification};
