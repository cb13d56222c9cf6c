//! Reading a CDC table from a pinned snapshot.

mod exec;
mod fields;
mod reader;
mod table;

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tailwater_model::{KeyRange, TableId};

pub(crate) use self::exec::{Scan, ScanExec};
pub(crate) use self::fields::{Fields, narrow_scans};
pub(crate) use self::reader::read;
pub(crate) use self::table::{CdcTable, Pins};
use crate::json::{JSON, KEY};

/// What to read, with nothing in it that is bound to a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub table: TableId,
    pub columns: Vec<OutputColumn>,
    pub parts: Vec<Part>,
    /// More rows than this are not needed.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OutputColumn {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Content {
    Key,
    Document(Fields),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Range(KeyRange),
    Keys(Vec<Bytes>),
}

fn schema_of(columns: &[OutputColumn]) -> SchemaRef {
    let field = |column: &OutputColumn| match &column.content {
        Content::Key => Field::new(&column.name, KEY, false),
        Content::Document(_) => Field::new(&column.name, JSON, false),
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}
