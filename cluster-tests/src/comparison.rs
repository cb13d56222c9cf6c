//! Holds a table against its collection, with a JSON writer that shares no code with the product's.

use std::collections::{BTreeMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::{Bson, Document, doc};
use futures::TryStreamExt;
use mongodb::Collection;
use serde_json::{Value, json};

use crate::Sql;

/// Runs `SYNC`, then asserts that the table has the collection's documents, field for field, under distinct keys.
pub async fn assert_equals_source(sql: &Sql, table: &str, collection: &Collection<Document>) {
    sql.sync(table).await;
    // Positive for what the table lacks, negative for what it has too often.
    let mut surplus = BTreeMap::<String, i64>::new();
    let mut documents = collection.find(doc! {}).await.expect("a scan of the source");
    while let Some(document) = documents.try_next().await.expect("a scan of the source") {
        *surplus.entry(object(&document).to_string()).or_default() += 1;
    }
    let mut keys = HashSet::new();
    for row in sql.rows(&format!("SELECT _id, doc FROM {table}")).await {
        let [Some(key), Some(text)] = &row[..] else { panic!("{table} has the row {row:?}") };
        let document: Value = serde_json::from_str(text).unwrap_or_else(|cause| panic!("{text:.500}: {cause}"));
        // Other keys are canonical by value, so their text may differ from the stored one.
        let id = &document["_id"];
        if id.is_string() || id.is_i64() || id.get("$oid").is_some() {
            assert_eq!(serde_json::from_str::<Value>(key).ok().as_ref(), Some(id), "the key {key} of {text:.500}");
        }
        assert!(keys.insert(key.clone()), "{table} has the key {key} twice");
        *surplus.entry(document.to_string()).or_default() -= 1;
    }
    surplus.retain(|_, count| *count != 0);
    let side = |sign: i64| {
        let texts: Vec<_> = surplus.iter().filter(|(_, count)| count.signum() == sign).collect();
        let samples: String = texts.iter().take(5).map(|(text, _)| format!("\n  {text:.300}")).collect();
        format!("{}{samples}", texts.len())
    };
    assert!(surplus.is_empty(), "{table} differs from its source\nonly there: {}\nonly here: {}", side(1), side(-1));
}

/// Relaxed Extended JSON, as its specification has it.
pub fn relaxed_json(value: &Bson) -> Value {
    match value {
        Bson::Document(document) => object(document),
        Bson::Array(items) => items.iter().map(relaxed_json).collect(),
        Bson::Double(number) if number.is_nan() => json!({"$numberDouble": "NaN"}),
        Bson::Double(f64::INFINITY) => json!({"$numberDouble": "Infinity"}),
        Bson::Double(f64::NEG_INFINITY) => json!({"$numberDouble": "-Infinity"}),
        Bson::Decimal128(number) => json!({"$numberDecimal": number.to_string()}),
        Bson::DateTime(date) => json!({"$date": date_json(date.timestamp_millis())}),
        Bson::Binary(binary) => {
            let subtype = format!("{:02x}", u8::from(binary.subtype));
            json!({"$binary": {"base64": BASE64_STANDARD.encode(&binary.bytes), "subType": subtype}})
        }
        Bson::JavaScriptCodeWithScope(code) => json!({"$code": code.code, "$scope": object(&code.scope)}),
        other => serde_json::to_value(other).expect("BSON as JSON"),
    }
}

fn object(document: &Document) -> Value {
    document.iter().map(|(name, value)| (name.clone(), relaxed_json(value))).collect()
}

fn date_json(millis: i64) -> Value {
    const YEAR_10000: i64 = 253_402_300_800_000;
    match chrono::DateTime::from_timestamp_millis(millis).filter(|_| (0..YEAR_10000).contains(&millis)) {
        Some(date) => date.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true).into(),
        None => json!({"$numberLong": millis.to_string()}),
    }
}
