//! The functions of `pg_catalog` that clients call.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use tailwater_model::{DEFAULT_SCHEMA, Error, ErrorKind, Identifier, TableName};

use super::objects::{Objects, Relation};
use super::{tables, types};
use crate::error::carry;
use crate::information_schema::CATALOG_NAME;
use crate::session::POSTGRES_VERSION;

/// A function of the text of its first two arguments. A NULL first gives NULL, and a NULL second is empty.
type Lookup = fn(&Objects, &str, &str) -> Option<String>;

#[rustfmt::skip]
const LOOKUPS: [(&str, DataType, Lookup); 16] = [
    ("current_setting", DataType::Utf8, |objects, name, _| {
        objects.settings.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.clone())
    }),
    ("format_type", DataType::Utf8, format_type),
    ("like_escape", DataType::Utf8, like_escape),
    ("pg_get_constraintdef", DataType::Utf8, |objects, oid, _| Some(format!("PRIMARY KEY {}", keyed(objects, oid)?.key_list()))),
    ("pg_get_indexdef", DataType::Utf8, index_definition),
    ("pg_get_viewdef", DataType::Utf8, |objects, view, _| owner(objects, view).or_else(|| objects.named(view))?.definition.clone()),
    ("pg_table_is_visible", DataType::Boolean, |objects, oid, _| Some((owner(objects, oid)?.name.schema == DEFAULT_SCHEMA).to_string())),
    ("quote_ident", DataType::Utf8, |_, name, _| Some(Identifier(name).to_string())),
    ("regclassin", DataType::Int32, |objects, text, _| as_oid(text).or_else(|| to_regclass(objects, text, ""))),
    ("regclassout", DataType::Utf8, relation_name),
    ("regnamespacein", DataType::Int32, |objects, text, _| as_oid(text).or_else(|| Some(objects.schemas.get(text.trim_matches('"'))?.to_string()))),
    ("regnamespaceout", DataType::Utf8, |objects, oid, _| {
        objects.schemas.iter().find(|(_, known)| oid.parse() == Ok(**known)).map(|(name, _)| Identifier(name).to_string())
    }),
    ("regtypein", DataType::Int32, |_, text, _| as_oid(text).or_else(|| Some(types::oid_of(text)?.to_string()))),
    ("regtypeout", DataType::Utf8, format_type),
    ("to_regclass", DataType::Int32, to_regclass),
    ("to_regtype", DataType::Int32, |_, name, _| Some(types::oid_of(name)?.to_string())),
];

/// There are no comments, defaults or partitions, and no sizes by table.
#[rustfmt::skip]
const ALWAYS_NULL: [&str; 11] = [
    "col_description", "obj_description", "shobj_description", "pg_get_expr", "pg_get_serial_sequence",
    "pg_database_size", "pg_indexes_size", "pg_relation_size", "pg_size_pretty", "pg_table_size",
    "pg_total_relation_size",
];

#[rustfmt::skip]
const ALWAYS_TRUE: [&str; 7] = [
    "has_database_privilege", "has_schema_privilege", "has_table_privilege", "pg_collation_is_visible",
    "pg_function_is_visible", "pg_has_role", "pg_type_is_visible",
];

/// DataFusion's own that such a query may call.
#[rustfmt::skip]
pub(super) const BORROWED: [&str; 21] = [
    "abs", "array_has", "array_length", "array_position", "array_to_string", "btrim", "cardinality", "character_length",
    "coalesce", "concat", "greatest", "least", "left", "length", "lower", "make_array", "nullif", "right", "starts_with",
    "substr", "upper",
];

/// Whether only a query on `pg_catalog` can call it.
pub(super) fn is_known(name: &str) -> bool {
    LOOKUPS.iter().any(|(known, ..)| *known == name) || name.starts_with("pg_") && definition(name).is_some()
}

/// A template of the SQL that stands for a call.
pub(super) fn definition(name: &str) -> Option<String> {
    Some(match name {
        "current_catalog" | "current_database" | "current_user" | "pg_get_userbyid" | "session_user" | "user" => {
            format!("'{CATALOG_NAME}'")
        }
        "current_schema" => format!("'{DEFAULT_SCHEMA}'"),
        "generate_subscripts" => "unnest(subscripts(_0))".to_owned(),
        "pg_encoding_to_char" => "'UTF8'".to_owned(),
        "pg_is_in_recovery" => "false".to_owned(),
        "pg_partition_ancestors" => "CAST(NULL AS INTEGER)".to_owned(),
        "version" => format!("'PostgreSQL {POSTGRES_VERSION}'"),
        _ if ALWAYS_NULL.contains(&name) => "CAST(NULL AS TEXT)".to_owned(),
        _ if ALWAYS_TRUE.contains(&name) => "true".to_owned(),
        _ if LOOKUPS.iter().any(|(known, ..)| *known == name) => format!("{name}(CAST(_0 AS TEXT), CAST(_1 AS TEXT))"),
        _ => return None,
    })
}

pub(super) fn all(objects: &Arc<Objects>) -> impl Iterator<Item = Arc<ScalarUDF>> {
    let lookups = LOOKUPS.map(|(name, returns, lookup)| {
        let (objects, result_type) = (Arc::clone(objects), returns.clone());
        let call = move |arguments: &[ColumnarValue]| {
            let arguments = ColumnarValue::values_to_arrays(arguments)?;
            let pairs = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
            let result = |(first, second): (Option<&str>, Option<&str>)| match (
                first,
                first.and_then(|first| lookup(&objects, first, second.unwrap_or_default())),
            ) {
                (Some(missing), None) if name.starts_with("reg") && name.ends_with("in") => {
                    Err(carry(Error::new(ErrorKind::NotFound, format!("{missing} does not exist"))))
                }
                (_, found) => Ok(found),
            };
            let results = pairs.map(result).collect::<Result<StringArray, _>>()?;
            Ok(ColumnarValue::Array(cast(&results, &result_type)?))
        };
        create_udf(name, vec![DataType::Utf8; 2], returns, Volatility::Immutable, Arc::new(call))
    });
    lookups.into_iter().chain([subscripts()]).map(Arc::new)
}

/// From 1 to the length of a list of integers.
fn subscripts() -> ScalarUDF {
    let call = |arguments: &[ColumnarValue]| {
        let lists = ColumnarValue::values_to_arrays(arguments)?;
        let count = |list: Option<ArrayRef>| list.map(|list| (1..=list.len() as i32).map(Some));
        let counted = ListArray::from_iter_primitive::<Int32Type, _, _>(lists[0].as_list::<i32>().iter().map(count));
        Ok(ColumnarValue::Array(Arc::new(counted)))
    };
    let list = DataType::new_list(DataType::Int32, true);
    create_udf("subscripts", vec![list.clone()], list, Volatility::Immutable, Arc::new(call))
}

fn as_oid(text: &str) -> Option<String> {
    text.parse::<i32>().ok().map(|oid| oid.to_string())
}

fn owner<'a>(objects: &'a Objects, oid: &str) -> Option<&'a Relation> {
    objects.owner_of(oid.parse().ok()?)
}

fn keyed<'a>(objects: &'a Objects, oid: &str) -> Option<&'a Relation> {
    owner(objects, oid).filter(|relation| !relation.key.is_empty())
}

fn to_regclass(objects: &Objects, name: &str, _: &str) -> Option<String> {
    let own = tables::oid_of(name.trim_start_matches("pg_catalog."));
    own.or_else(|| Some(objects.named(name)?.oid)).map(|oid| oid.to_string())
}

fn relation_name(objects: &Objects, oid: &str, _: &str) -> Option<String> {
    Some(match owner(objects, oid) {
        Some(table) if oid.parse() == Ok(table.oid) => table.name.to_string(),
        Some(table) => TableName { name: table.key_name(), ..table.name.clone() }.to_string(),
        None => oid.to_owned(),
    })
}

fn format_type(_: &Objects, oid: &str, modifier: &str) -> Option<String> {
    Some(types::described(oid.parse().ok()?, modifier.parse().unwrap_or(-1))?.to_string())
}

fn index_definition(objects: &Objects, oid: &str, column: &str) -> Option<String> {
    let table = keyed(objects, oid)?;
    match column.parse::<usize>() {
        Ok(number @ 1..) => table.key.get(number - 1).map(|name| Identifier(name).to_string()),
        _ => Some(format!(
            "CREATE UNIQUE INDEX {} ON {} USING btree {}",
            Identifier(&table.key_name()),
            table.name,
            table.key_list()
        )),
    }
}

/// The same pattern with a backslash as its escape, which is the only one that DataFusion takes.
fn like_escape(_: &Objects, pattern: &str, escape: &str) -> Option<String> {
    let (mut signs, mut converted) = (pattern.chars(), String::new());
    while let Some(sign) = signs.next() {
        match sign {
            _ if escape.starts_with(sign) => converted.extend(['\\', signs.next()?]),
            '\\' => converted.push_str("\\\\"),
            _ => converted.push(sign),
        }
    }
    Some(converted)
}
