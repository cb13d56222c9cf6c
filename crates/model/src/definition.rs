//! The objects that the catalog holds.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Column, Condition, Error, LocationId, Membership, Options, ShardId, SourcePosition, StoredSecret, StreamId,
    TableId, UnixMillis,
};

pub const DEFAULT_SCHEMA: &str = "public";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceKind {
    MongoDb,
    CosmosDb,
    Postgres,
    Kafka,
}

impl SourceKind {
    pub const ALL: [Self; 4] = [Self::MongoDb, Self::CosmosDb, Self::Postgres, Self::Kafka];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MongoDb => "MONGODB",
            Self::CosmosDb => "COSMOSDB",
            Self::Postgres => "POSTGRES",
            Self::Kafka => "KAFKA",
        }
    }

    /// The option of `CREATE STREAM` that names what is read.
    pub fn object_option(self) -> &'static str {
        match self {
            Self::MongoDb | Self::CosmosDb => "COLLECTION",
            Self::Postgres => "TABLE",
            Self::Kafka => "TOPIC",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub id: LocationId,
    pub name: String,
    pub source: SourceKind,
    /// For Kafka, the brokers.
    pub url: String,
    pub user: Option<String>,
    pub password: Option<StoredSecret>,
    pub options: Options,
    pub created: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    pub id: StreamId,
    pub name: String,
    pub location: LocationId,
    pub origin: Origin,
    /// Where the stream stood at `CREATE` or at its last `DETACH`. A table that holds it, or a read that has consumed
    /// from it since, has a later position on its shard.
    pub position: SourcePosition,
    /// Grows whenever a table releases the stream.
    pub epoch: u64,
    pub held_by: Option<TableId>,
}

/// What a stream reads, as its connector found it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// `database.collection`, `schema.table` or a topic.
    pub object: String,
    /// The connector's own record of what tells this object from a later one of its name, if it can see that.
    pub identity: Option<Bytes>,
    pub columns: Vec<Column>,
    /// The columns that identify a row, if any do.
    pub key: Vec<String>,
    pub options: Options,
}

impl Origin {
    pub fn of_documents(object: String, identity: Option<Bytes>, options: Options) -> Self {
        Self { object, identity, columns: Column::of_documents(), key: vec!["_id".to_owned()], options }
    }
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

/// Prints a name as a statement would spell it.
pub struct Identifier<'a>(pub &'a str);

impl fmt::Display for Identifier<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_identifier(f, self.0)
    }
}

fn write_identifier(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let bare = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if bare { f.write_str(name) } else { write!(f, "\"{}\"", name.replace('"', "\"\"")) }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnHistoryLost {
    #[default]
    Error,
    Reload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableKind {
    /// A CDC table of `_id` and `doc`, stored as canonical key → BSON document.
    Documents,
    /// Any other CDC table, stored as typed key → typed row.
    Typed,
    /// A table that statements write, stored as typed rows.
    Plain,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: TableName,
    pub kind: TableKind,
    /// In the declared order.
    pub columns: Vec<Column>,
    /// The primary key's columns.
    pub key: Vec<String>,
    pub membership: Option<Membership>,
    pub on_history_lost: OnHistoryLost,
    /// One entry, until tables can be partitioned.
    pub shards: Vec<ShardId>,
    pub stream: Option<StreamId>,
    /// A statement that the catalog has accepted and the shard may not have seen yet.
    pub intent: Option<Intent>,
}

impl Table {
    /// A table with no shard and no stream yet.
    pub fn new(id: TableId, name: TableName, kind: TableKind, columns: Vec<Column>, key: Vec<String>) -> Self {
        let on_history_lost = OnHistoryLost::default();
        Self {
            id,
            name,
            kind,
            columns,
            key,
            membership: None,
            on_history_lost,
            shards: Vec::new(),
            stream: None,
            intent: None,
        }
    }

    pub fn condition(&self) -> &Condition {
        self.membership.as_ref().map_or(&Condition::Sound, |membership| &membership.condition)
    }

    pub fn is_cdc(&self) -> bool {
        self.kind != TableKind::Plain
    }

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
    Attach {
        stream: StreamId,
        position: SourcePosition,
    },
    /// Gives a mirror's table a new stream, and unless the mirror is paused loads it.
    Follow {
        stream: StreamId,
        position: SourcePosition,
        paused: bool,
    },
    /// Stops a mirror's table whose collection is unfit.
    Fail(Error),
    Detach,
    Resume,
    Pause,
    Reload,
    Drop,
}
