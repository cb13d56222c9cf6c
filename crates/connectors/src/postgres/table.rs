//! A source table as Postgres' catalog has it now, and the queries that read it.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;
use tailwater_model::{Column, ColumnType, Identifier, Result};

use super::errors::unsuitable;
use super::server::Server;
use super::values::{holds, scalar_type};

#[derive(Deserialize)]
pub(super) struct SourceTable {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub kind: char,
    pub columns: Vec<SourceColumn>,
    /// The columns of the replica identity's index, or else of the primary key. Empty without one.
    pub key: Vec<String>,
    /// What holds the rows: the partitions that have none of their own, or else the table.
    pub leaves: Vec<Leaf>,
    /// The oid of its entry in the stream's publication, if that publishes all of its changes.
    pub membership: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct SourceColumn {
    pub name: String,
    pub number: i16,
    pub type_oid: u32,
    pub modifier: i32,
    pub type_name: String,
    /// The last transaction to alter it.
    pub changed_by: u32,
    pub has_fast_default: bool,
    /// `s` if it is generated and stored, `v` if virtual.
    pub generated: String,
    /// If it holds an enum, the labels in the order in which they were made.
    pub labels: Vec<String>,
    element_oid: u32,
    element_modifier: i32,
    is_array: bool,
    /// The type under any domains, as SQL.
    base_name: String,
    operator_schema: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Leaf {
    pub oid: u32,
    /// As SQL.
    pub name: String,
    /// Changes when the rows are rewritten.
    pub file: u32,
    /// The transaction that made it a partition.
    pub attached_by: u32,
    pub is_logged: bool,
    pub has_identity: bool,
}

impl SourceColumn {
    pub fn column_type(&self) -> ColumnType {
        let scalar = scalar_type(self.element_oid, self.element_modifier);
        if self.is_array { ColumnType::Array(Box::new(scalar)) } else { scalar }
    }

    pub fn check_fits(&self, declared: &Column) -> Result<()> {
        if holds(&declared.column_type, &self.column_type()) {
            return Ok(());
        }
        let (name, source, declared) = (Identifier(&self.name), &self.type_name, &declared.column_type);
        Err(unsuitable(
            format!("column {name} is {source} in Postgres, which does not fit into {declared}"),
            format!("Create the stream and any CDC table with {name} as {}, or as text", self.column_type()),
        ))
    }
}

impl SourceTable {
    pub async fn describe(server: &Server, oid: u32, publication: &str) -> Result<Option<Self>> {
        let query = include_str!("describe.sql").replace("$table", &oid.to_string());
        server.record(&query.replace("$publication", &escape_literal(publication))).await
    }

    pub fn is_partitioned(&self) -> bool {
        self.kind == 'p'
    }

    pub fn sql_name(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.name))
    }

    /// The table with its partitions, but without tables that merely inherit from it.
    pub fn own_rows(&self) -> String {
        format!("{}{}", if self.is_partitioned() { "" } else { "ONLY " }, self.sql_name())
    }

    pub fn column(&self, name: &str) -> Option<&SourceColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn require_column(&self, name: &str) -> Result<&SourceColumn> {
        self.column(name).ok_or_else(|| {
            unsuitable(
                format!("{}.{} has no column {}", self.schema, self.name, Identifier(name)),
                "If it was dropped or renamed, create a stream or CDC table without it",
            )
        })
    }

    pub fn check_columns(&self, columns: &[Column]) -> Result<()> {
        columns.iter().try_for_each(|column| self.require_column(&column.name)?.check_fits(column))
    }

    fn key_columns(&self) -> impl Iterator<Item = &SourceColumn> {
        self.key.iter().filter_map(|name| self.column(name))
    }

    /// A statement to put before a query that compares keys. An extension's type has its operators in its own schema,
    /// and without them it would be compared as text, in another order than its index has.
    pub fn key_operators(&self) -> String {
        let schemas = self.key_columns().filter_map(|column| column.operator_schema.as_deref());
        format!("SET LOCAL search_path = {};", ["pg_catalog"].into_iter().chain(schemas).collect::<Vec<_>>().join(", "))
    }

    /// A condition on the key, whose other side is given as Postgres' text.
    pub fn key_is(&self, operator: &str, values: &[String]) -> String {
        let cast = |(column, value): (&SourceColumn, &String)| {
            let (name, base) = (escape_identifier(&column.name), &column.base_name);
            (format!("{name}::{base}"), format!("{}::{base}", escape_literal(value)))
        };
        let (columns, values): (Vec<_>, Vec<_>) = self.key_columns().zip(values).map(cast).unzip();
        format!("({}) {operator} ({})", columns.join(", "), values.join(", "))
    }

    /// The row with this key, as it is now.
    pub async fn look_up(
        &self,
        server: &Server,
        columns: &[Column],
        key: &[String],
    ) -> Result<Option<bytes::BytesMut>> {
        Ok(server.rows(&self.look_up_query(columns, key)).await?.pop())
    }

    pub fn look_up_query(&self, columns: &[Column], key: &[String]) -> String {
        let (operators, columns) = (self.key_operators(), name_list(columns.iter().map(|column| &column.name)));
        format!("{operators} SELECT {columns} FROM {} WHERE {}", self.own_rows(), self.key_is("=", key))
    }
}

pub(super) fn name_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| escape_identifier(name)).collect::<Vec<_>>().join(", ")
}
