//! The catalog's schemas, tables and views, under oids.
//!
//! Clients send an oid back in their next query, perhaps through another node, so it is a hash of the name.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use tailwater_catalog::Catalog;
use tailwater_model::{Column, DEFAULT_SCHEMA, Identifier, TableName};

use crate::parse::folded;

pub(super) const CATALOG_OID: i32 = 11;
const PUBLIC_OID: i32 = 2200;
/// Postgres keeps those below for itself.
const FIRST_OID: i32 = 16_384;
/// A table's oid is followed by those of its key's index and constraint.
const OIDS_EACH: i32 = 4;

pub(super) struct Objects {
    pub schemas: BTreeMap<String, i32>,
    pub relations: BTreeMap<i32, Relation>,
    pub settings: Vec<(String, String)>,
}

pub(super) struct Relation {
    pub oid: i32,
    pub name: TableName,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    /// A view's query.
    pub definition: Option<String>,
}

impl Objects {
    pub fn new(catalog: &Catalog, settings: Vec<(String, String)>) -> Self {
        let tables = catalog.tables().map(|table| (&table.name, &table.columns, table.key.clone(), None));
        let views = catalog.views().map(|view| (&view.name, &view.columns, Vec::new(), Some(view.text.clone())));
        let mut taken = HashSet::new();
        let mut schemas =
            BTreeMap::from([("pg_catalog".to_owned(), CATALOG_OID), (DEFAULT_SCHEMA.to_owned(), PUBLIC_OID)]);
        let mut relations = BTreeMap::new();
        for (name, columns, key, definition) in tables.chain(views) {
            if !schemas.contains_key(&name.schema) {
                schemas.insert(name.schema.clone(), new_oid(&name.schema, &mut taken));
            }
            let oid = new_oid(name, &mut taken);
            relations.insert(oid, Relation { oid, name: name.clone(), columns: columns.clone(), key, definition });
        }
        Self { schemas, relations, settings }
    }

    /// The relation that has this oid, or whose index or constraint does.
    pub fn owner_of(&self, oid: i32) -> Option<&Relation> {
        self.relations.get(&(oid - oid % OIDS_EACH))
    }

    /// The relation that a statement would mean by this text.
    pub fn named(&self, text: &str) -> Option<&Relation> {
        let parts = Parser::new(&PostgreSqlDialect {}).try_with_sql(text).ok()?.parse_multipart_identifier().ok()?;
        let name = match &parts[..] {
            [name] => TableName::in_default_schema(folded(name)),
            [.., schema, name] => TableName { schema: folded(schema), name: folded(name) },
            [] => return None,
        };
        self.relations.values().find(|relation| relation.name == name)
    }

    pub fn keyed(&self) -> impl Iterator<Item = &Relation> {
        self.relations.values().filter(|relation| !relation.key.is_empty())
    }
}

fn new_oid(name: &impl Hash, taken: &mut HashSet<i32>) -> i32 {
    let mut hasher = DefaultHasher::new();
    loop {
        name.hash(&mut hasher);
        let oid = FIRST_OID + (hasher.finish() % ((i32::MAX - FIRST_OID) / OIDS_EACH) as u64) as i32 * OIDS_EACH;
        if taken.insert(oid) {
            return oid;
        }
    }
}

impl Relation {
    pub fn index_oid(&self) -> i32 {
        self.oid + 1
    }

    pub fn constraint_oid(&self) -> i32 {
        self.oid + 2
    }

    pub fn key_name(&self) -> String {
        format!("{}_pkey", self.name.name)
    }

    /// The places of the key's columns, from 1.
    pub fn key_numbers(&self) -> Vec<i32> {
        let number = |name: &String| self.columns.iter().position(|column| column.name == *name);
        self.key.iter().filter_map(number).map(|index| index as i32 + 1).collect()
    }

    /// `(a, b)`.
    pub fn key_list(&self) -> String {
        format!("({})", self.key.iter().map(|name| Identifier(name).to_string()).collect::<Vec<_>>().join(", "))
    }
}
