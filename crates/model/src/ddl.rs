use serde::{Deserialize, Serialize};

use crate::{Column, OnHistoryLost, Secret, SourceKind, TableName};

/// A parsed statement that changes the catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ddl {
    CreateLocation {
        name: String,
        if_not_exists: bool,
        source: SourceKind,
        url: String,
        user: Option<String>,
        password: Option<Secret>,
    },
    CreateStream {
        name: String,
        if_not_exists: bool,
        location: String,
        collection: String,
    },
    CreateCdcTable {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<Column>,
        on_history_lost: OnHistoryLost,
    },
    AlterCdcTable {
        name: TableName,
        action: TableAction,
    },
    Drop {
        object: ObjectName,
        if_exists: bool,
    },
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
}
