//! The objects that the catalog holds.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{LocationId, ShardId, SourcePosition, StoredSecret, StreamId, TableId, UnixMillis};

pub const DEFAULT_SCHEMA: &str = "public";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceKind {
    MongoDb,
}

impl SourceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MongoDb => "MONGODB",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub id: LocationId,
    pub name: String,
    pub source: SourceKind,
    pub url: String,
    pub user: Option<String>,
    pub password: Option<StoredSecret>,
    pub created: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    pub id: StreamId,
    pub name: String,
    pub location: LocationId,
    /// `database.collection`.
    pub object: String,
    /// What tells this collection from a later one of its name, if the source's role may see that.
    pub identity: Option<Bytes>,
    /// Where the stream stood at `CREATE` or at its last `DETACH`. While a table holds it, the table's shard has it.
    pub position: SourcePosition,
    pub held_by: Option<TableId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn in_default_schema(name: impl Into<String>) -> Self {
        Self { schema: DEFAULT_SCHEMA.to_owned(), name: name.into() }
    }
}

/// Prints the name as a statement would spell it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.schema != DEFAULT_SCHEMA {
            write_identifier(f, &self.schema)?;
            f.write_str(".")?;
        }
        write_identifier(f, &self.name)
    }
}

fn write_identifier(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let bare = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if bare { f.write_str(name) } else { write!(f, "\"{}\"", name.replace('"', "\"\"")) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub column_type: ColumnType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnHistoryLost {
    #[default]
    Error,
    Reload,
}

/// A CDC table. Its rows are stored as canonical key → BSON document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: TableName,
    /// `_id` and `doc`, in the declared order.
    pub columns: Vec<Column>,
    pub on_history_lost: OnHistoryLost,
    /// One entry, until tables can be partitioned.
    pub shards: Vec<ShardId>,
    pub stream: Option<StreamId>,
    /// A statement that the catalog has accepted and the shard may not have seen yet.
    pub intent: Option<Intent>,
}

impl Table {
    pub fn shard(&self) -> ShardId {
        self.shards[0]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// Grows with every intent, so the shard can tell a repeat from a new one.
    pub number: u64,
    pub control: Control,
}

/// What a statement asks of a table's shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    Attach { stream: StreamId, position: SourcePosition },
    Detach,
    Resume,
    Pause,
    Reload,
    Drop,
}
