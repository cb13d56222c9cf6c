use serde::{Deserialize, Serialize};

use crate::{Column, MirrorChanges, MirrorSpec, OnHistoryLost, Options, Secret, SourceKind, TableKind, TableName};

/// A parsed statement about locations, streams, CDC tables or mirrors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ddl {
    CreateLocation {
        name: String,
        if_not_exists: bool,
        source: SourceKind,
        url: String,
        user: Option<String>,
        password: Option<Secret>,
        options: Options,
    },
    /// What is not given stays.
    AlterLocation {
        name: String,
        url: Option<String>,
        user: Option<String>,
        password: Option<Secret>,
        options: Options,
    },
    CreateStream {
        name: String,
        if_not_exists: bool,
        location: String,
        request: StreamRequest,
    },
    CreateCdcTable {
        name: TableName,
        if_not_exists: bool,
        shape: TableShape,
        on_history_lost: OnHistoryLost,
    },
    AlterCdcTable {
        name: TableName,
        action: TableAction,
    },
    CreateMirror {
        name: String,
        if_not_exists: bool,
        location: String,
        spec: MirrorSpec,
    },
    AlterMirror {
        name: String,
        paused: bool,
    },
    SetMirror {
        name: String,
        changes: MirrorChanges,
    },
    Drop {
        object: ObjectName,
        if_exists: bool,
    },
}

/// What `CREATE STREAM` asks of a connector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamRequest {
    pub object: String,
    /// Empty if there was no list.
    pub columns: Vec<Column>,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableShape {
    pub kind: TableKind,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
}

impl TableShape {
    pub fn of_documents() -> Self {
        Self { kind: TableKind::Documents, columns: Column::of_documents(), key: vec!["_id".to_owned()] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableAction {
    Attach { stream: String },
    Detach,
    Resume,
    Pause,
    Reload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectName {
    Location(String),
    Stream(String),
    CdcTable(TableName),
    Mirror(String),
}
