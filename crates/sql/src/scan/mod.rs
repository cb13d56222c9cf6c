//! Reading a table from a pinned snapshot.

mod events;
mod exact;
mod exec;
mod fields;
mod lookup;
mod narrowing;
mod reader;
mod table;
mod typed;
mod uuids;

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::TableScan;
use serde::{Deserialize, Serialize};
use tailwater_model::{Column, KeyRange, Table, TableId, TableKind};

pub(crate) use self::events::EventColumns;
pub(crate) use self::exact::{column_type_of, exact};
pub(crate) use self::exec::{Pins, Scan, ScanExec};
use self::fields::Fields;
pub(crate) use self::fields::narrow_scans;
use self::lookup::Wanted;
pub(crate) use self::reader::read;
use self::table::DocumentTable;
use self::typed::TypedTable;
use crate::json::{JSON, KEY};
use crate::peer::Node;

/// A last column of this name, which no statement can spell, gives each row's stored key.
pub(crate) const ROW_KEY: &str = "\0key";

pub(crate) fn provider(table: Table, pins: Arc<Pins>, node: Arc<Node>) -> Arc<dyn TableProvider> {
    match table.kind {
        TableKind::Documents => Arc::new(DocumentTable { table, fields: Fields::All, pins, node }),
        TableKind::Typed | TableKind::Plain => Arc::new(TypedTable::new(table, pins, node)),
    }
}

/// The table, if this is a [`provider`].
pub(crate) fn table_of(provider: &dyn TableProvider) -> Option<&Table> {
    let of_documents = provider.downcast_ref::<DocumentTable>().map(|documents| &documents.table);
    of_documents.or_else(|| provider.downcast_ref::<TypedTable>().map(|typed| &typed.table))
}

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
    /// A document's `_id`.
    Key,
    Document(Fields),
    /// One cell of a typed row, as its type or as its text.
    Cell {
        position: usize,
        column: Column,
        as_text: bool,
    },
    StoredKey,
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
        Content::Cell { as_text: true, .. } => Field::new(&column.name, DataType::Utf8, true),
        Content::Cell { column: stored, .. } => tailwater_row::field(stored),
        Content::StoredKey => Field::new(&column.name, DataType::Binary, false),
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

/// How many keys the scan reads, if it reads no range.
pub(crate) fn keys_looked_up(scan: &TableScan) -> Option<usize> {
    let provider = source_as_provider(&scan.source).ok()?;
    let wanted = match provider.downcast_ref::<TypedTable>() {
        Some(table) => table.wanted(&scan.filters),
        None => provider.downcast_ref::<DocumentTable>().and_then(|_| DocumentTable::wanted(&scan.filters).ok())?,
    };
    match wanted {
        Wanted::Keys(keys) => Some(keys.len()),
        Wanted::Ranges(_) => None,
    }
}
