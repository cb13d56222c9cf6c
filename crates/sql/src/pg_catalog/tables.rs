//! The tables of `pg_catalog`, with the columns that clients read.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue};

use self::Fixed::{Bool, Int, NoInt, NoInts, NoText, NoTexts, Text};
use super::objects::{CATALOG_OID, Objects, Relation};
use super::types::{TYPES, identify};
use crate::information_schema::CATALOG_NAME;

const OWNER_OID: i32 = 10;
const BTREE_OID: i32 = 403;
const TABLESPACE_OID: i32 = 1663;

type Row = Vec<ScalarValue>;

pub(super) struct Table {
    name: &'static str,
    /// What `rows` gives: the names of the columns, each group with a value of its type.
    varying: &'static [(Fixed, &'static str)],
    /// Columns that are the same in every row.
    fixed: &'static [(Fixed, &'static str)],
    /// `None` if it never has any.
    pub rows: Option<fn(&Objects) -> Vec<Row>>,
}

#[derive(Clone, Copy)]
enum Fixed {
    Bool(bool),
    Int(i32),
    Text(&'static str),
    NoInt,
    NoText,
    NoInts,
    NoTexts,
}

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$(ScalarValue::from($value)),*] };
}

/// Its columns matter only in an outer join.
const fn empty(name: &'static str, fixed: &'static [(Fixed, &'static str)]) -> Table {
    Table { name, varying: &[(NoInt, "oid")], fixed, rows: None }
}

#[rustfmt::skip]
static TABLES: &[Table] = &[
    Table {
        name: "pg_am",
        varying: &[(NoInt, "oid")],
        fixed: &[(Text("btree"), "amname"), (Text("i"), "amtype")],
        rows: Some(|_| vec![row![BTREE_OID]]),
    },
    Table {
        name: "pg_attribute",
        varying: &[(NoInt, "attrelid attnum atttypid atttypmod"), (NoText, "attname"), (Bool(false), "attnotnull")],
        fixed: &[
            (Bool(false), "atthasdef attisdropped atthasmissing"), (Bool(true), "attislocal"),
            (Int(0), "attcollation attndims attinhcount"), (Int(-1), "attlen attstattarget"), (Text("p"), "attstorage"),
            (Text(""), "attidentity attgenerated attcompression"), (NoTexts, "attacl attoptions attfdwoptions"),
        ],
        rows: Some(attributes),
    },
    Table {
        name: "pg_class",
        varying: &[(NoInt, "oid relnamespace relam relnatts"), (NoText, "relname relkind"), (Bool(false), "relhasindex")],
        fixed: &[
            (Int(OWNER_OID), "relowner"), (Int(-1), "reltuples"), (Text("p"), "relpersistence"), (Text("d"), "relreplident"),
            (Int(0), "relchecks reltablespace reloftype reltoastrelid reltype relpages relfilenode"),
            (Bool(false), "relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity"),
            (Bool(false), "relispartition relisshared"), (Bool(true), "relispopulated"),
            (NoTexts, "relacl reloptions"), (NoText, "relpartbound"),
        ],
        rows: Some(classes),
    },
    Table {
        name: "pg_constraint",
        varying: &[(NoInt, "oid conrelid conindid connamespace"), (NoText, "conname"), (NoInts, "conkey")],
        fixed: &[
            (Text("p"), "contype"), (Text(" "), "confupdtype confdeltype confmatchtype"), (NoInts, "confkey"),
            (Int(0), "confrelid contypid conparentid coninhcount"), (Bool(false), "condeferrable condeferred"),
            (Bool(true), "convalidated conislocal connoinherit"), (NoText, "conbin"),
        ],
        rows: Some(constraints),
    },
    Table {
        name: "pg_database",
        varying: &[(NoInt, "oid")],
        fixed: &[
            (Text(CATALOG_NAME), "datname"), (Int(OWNER_OID), "datdba"), (Int(6), "encoding"), (Int(-1), "datconnlimit"),
            (Int(TABLESPACE_OID), "dattablespace"), (Text("c"), "datlocprovider"), (Text("C"), "datcollate datctype"),
            (Bool(true), "datallowconn"), (Bool(false), "datistemplate"), (NoText, "daticulocale daticurules"),
            (NoTexts, "datacl"),
        ],
        rows: Some(|_| vec![row![1]]),
    },
    Table {
        name: "pg_index",
        varying: &[(NoInt, "indexrelid indrelid indnatts indnkeyatts"), (NoInts, "indkey indclass indoption indcollation")],
        fixed: &[
            (Bool(true), "indisprimary indisunique indisvalid indisready indislive indimmediate"),
            (Bool(false), "indisclustered indisreplident indisexclusion indnullsnotdistinct"),
            (NoText, "indexprs indpred"),
        ],
        rows: Some(indexes),
    },
    Table {
        name: "pg_namespace",
        varying: &[(NoInt, "oid"), (NoText, "nspname")],
        fixed: &[(Int(OWNER_OID), "nspowner"), (NoTexts, "nspacl")],
        rows: Some(|objects| objects.schemas.iter().map(|(name, oid)| row![*oid, name.as_str()]).collect()),
    },
    Table {
        name: "pg_roles",
        varying: &[(NoInt, "oid")],
        fixed: &[
            (Text(CATALOG_NAME), "rolname"), (Bool(true), "rolcanlogin rolinherit"), (Int(-1), "rolconnlimit"),
            (Bool(false), "rolsuper rolcreaterole rolcreatedb rolreplication rolbypassrls"), (NoText, "rolvaliduntil"),
        ],
        rows: Some(|_| vec![row![OWNER_OID]]),
    },
    Table {
        name: "pg_settings",
        varying: &[(NoText, "name setting")],
        fixed: &[],
        rows: Some(|objects| objects.settings.iter().map(|(name, value)| row![name.as_str(), value.as_str()]).collect()),
    },
    Table {
        name: "pg_tables",
        varying: &[(NoText, "schemaname tablename"), (Bool(false), "hasindexes")],
        fixed: &[(Text(CATALOG_NAME), "tableowner"), (NoText, "tablespace"), (Bool(false), "hasrules hastriggers rowsecurity")],
        rows: Some(|objects| {
            let tables = objects.relations.values().filter(|relation| relation.definition.is_none());
            tables.map(|table| row![&*table.name.schema, &*table.name.name, !table.key.is_empty()]).collect()
        }),
    },
    Table {
        name: "pg_tablespace",
        varying: &[(NoInt, "oid")],
        fixed: &[(Text("pg_default"), "spcname"), (Int(OWNER_OID), "spcowner")],
        rows: Some(|_| vec![row![TABLESPACE_OID]]),
    },
    Table {
        name: "pg_type",
        varying: &[(NoInt, "oid typarray typelem"), (NoText, "typname typcategory")],
        fixed: &[
            (Int(CATALOG_OID), "typnamespace"), (Int(OWNER_OID), "typowner"), (Text("b"), "typtype"), (Text(","), "typdelim"),
            (Int(0), "typbasetype typrelid typcollation typndims"), (Int(-1), "typtypmod typlen"),
            (Bool(false), "typnotnull"), (Bool(true), "typisdefined"), (NoText, "typdefault"), (NoTexts, "typacl"),
        ],
        rows: Some(|_| {
            let both = TYPES.iter().flat_map(|it| [
                row![it.oid, it.array_oid, 0, it.name, it.category],
                row![it.array_oid, 0, it.oid, format!("_{}", it.name), "A"],
            ]);
            both.collect()
        }),
    },
    Table {
        name: "pg_views",
        varying: &[(NoText, "schemaname viewname definition")],
        fixed: &[(Text(CATALOG_NAME), "viewowner")],
        rows: Some(|objects| {
            let view = |it: &Relation| Some(row![&*it.name.schema, &*it.name.name, it.definition.as_deref()?]);
            objects.relations.values().filter_map(view).collect()
        }),
    },
    empty("pg_attrdef", &[(NoInt, "adrelid adnum"), (NoText, "adbin")]),
    empty("pg_collation", &[(NoInt, "collnamespace"), (NoText, "collname")]),
    empty("pg_depend", &[(NoInt, "classid objid objsubid refclassid refobjid refobjsubid"), (NoText, "deptype")]),
    empty("pg_description", &[(NoInt, "objoid classoid objsubid"), (NoText, "description")]),
    empty("pg_enum", &[(NoInt, "enumtypid enumsortorder"), (NoText, "enumlabel")]),
    empty("pg_inherits", &[(NoInt, "inhrelid inhparent inhseqno")]),
    empty("pg_range", &[(NoInt, "rngtypid rngsubtype")]),
    empty("pg_auth_members", &[]), empty("pg_extension", &[]), empty("pg_foreign_server", &[]),
    empty("pg_foreign_table", &[]), empty("pg_matviews", &[]), empty("pg_opclass", &[]),
    empty("pg_partitioned_table", &[]), empty("pg_policy", &[]), empty("pg_proc", &[]), empty("pg_publication", &[]),
    empty("pg_publication_namespace", &[]), empty("pg_publication_rel", &[]), empty("pg_rewrite", &[]),
    empty("pg_sequence", &[]), empty("pg_shdescription", &[]), empty("pg_statistic_ext", &[]), empty("pg_trigger", &[]),
];

pub(super) fn find(name: &str) -> Option<&'static Table> {
    TABLES.iter().find(|table| table.name == name)
}

/// Only their being different matters, since no row refers to one.
pub(super) fn oid_of(name: &str) -> Option<i32> {
    TABLES.iter().position(|table| table.name == name).map(|index| 2_500 + index as i32)
}

impl Table {
    pub fn batch(&self, objects: &Objects) -> Result<RecordBatch> {
        let rows = self.rows.map(|rows| rows(objects)).unwrap_or_default();
        let named = |groups: &'static [(Fixed, &'static str)]| {
            groups.iter().flat_map(|(fixed, names)| names.split(' ').map(|name| (name, fixed.value())))
        };
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (index, (name, value)) in named(self.varying).chain(named(self.fixed)).enumerate() {
            fields.push(Field::new(name, value.data_type(), true));
            columns.push(match rows.first().is_some_and(|row| index < row.len()) {
                true => ScalarValue::iter_to_array(rows.iter().map(|row| row[index].clone()))?,
                false => value.to_array_of_size(rows.len())?,
            });
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }
}

impl Fixed {
    fn value(self) -> ScalarValue {
        match self {
            Bool(truth) => truth.into(),
            Int(number) => number.into(),
            Text(text) => text.into(),
            NoInt => ScalarValue::Int32(None),
            NoText => ScalarValue::Utf8(None),
            NoInts => ScalarValue::new_null_list(DataType::Int32, true, 1),
            NoTexts => ScalarValue::new_null_list(DataType::Utf8, true, 1),
        }
    }
}

fn list(numbers: Vec<i32>) -> ScalarValue {
    let items: Vec<_> = numbers.into_iter().map(ScalarValue::from).collect();
    ScalarValue::List(ScalarValue::new_list_nullable(&items, &DataType::Int32))
}

fn classes(objects: &Objects) -> Vec<Row> {
    let schema = |relation: &Relation| objects.schemas[&relation.name.schema];
    let relations = objects.relations.values().map(|it| {
        let kind = if it.definition.is_some() { "v" } else { "r" };
        row![it.oid, schema(it), 0, it.columns.len() as i32, &*it.name.name, kind, !it.key.is_empty()]
    });
    let index =
        |it: &Relation| row![it.index_oid(), schema(it), BTREE_OID, it.key.len() as i32, it.key_name(), "i", false];
    relations.chain(objects.keyed().map(index)).collect()
}

fn attributes(objects: &Objects) -> Vec<Row> {
    let mut rows = Vec::new();
    for relation in objects.relations.values() {
        for (number, column) in (1_i32..).zip(&relation.columns) {
            let (oid, modifier) = identify(&column.column_type);
            let not_null = column.not_null || relation.key.contains(&column.name);
            rows.push(row![relation.oid, number, oid, modifier, &*column.name, not_null]);
            if let Some(place) = relation.key.iter().position(|name| *name == column.name) {
                rows.push(row![relation.index_oid(), place as i32 + 1, oid, modifier, &*column.name, false]);
            }
        }
    }
    rows
}

fn constraints(objects: &Objects) -> Vec<Row> {
    let constraint = |it: &Relation| {
        let schema = objects.schemas[&it.name.schema];
        row![it.constraint_oid(), it.oid, it.index_oid(), schema, it.key_name(), list(it.key_numbers())]
    };
    objects.keyed().map(constraint).collect()
}

fn indexes(objects: &Objects) -> Vec<Row> {
    let index = |it: &Relation| {
        let (count, zeros) = (it.key.len() as i32, list(vec![0; it.key.len()]));
        row![it.index_oid(), it.oid, count, count, list(it.key_numbers()), zeros.clone(), zeros.clone(), zeros]
    };
    objects.keyed().map(index).collect()
}
