//! Files of documents read back right, by load and by feed.
//!
//! `TAILWATER_SAMPLE_DATA` names a directory to use in place of `tests/samples`. It holds `collections/*.jsonl` in
//! Extended JSON, and `bson-corpus.jsonl` with a valid case of the BSON specification's corpus on each line.

use std::fs;
use std::path::{Path, PathBuf};

use bson::{Bson, DateTime, RawDocumentBuf, rawdoc};
use serde::Deserialize;
use serde_json::Value;
use tailwater_cluster_tests::relaxed_json;

use crate::fixtures::{Pair, raw};

#[derive(Deserialize)]
struct CorpusCase {
    description: String,
    canonical_bson: String,
    canonical_extjson: String,
    relaxed_extjson: Option<String>,
}

fn sample_directory() -> PathBuf {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples");
    std::env::var_os("TAILWATER_SAMPLE_DATA").map_or_else(own, PathBuf::from)
}

fn read_lines<T: for<'a> Deserialize<'a>>(path: &Path) -> Vec<T> {
    let text = fs::read_to_string(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

/// Extended JSON in its relaxed form: finite numbers are unwrapped, and dates in range become ISO text.
fn relax(value: &Value) -> Value {
    let wrapped = |name| value.get(name).and_then(Value::as_str);
    if let Some(integer) = wrapped("$numberInt").or(wrapped("$numberLong")) {
        return integer.parse::<i64>().unwrap().into();
    }
    if let Some(double) = wrapped("$numberDouble") {
        return relaxed_json(&Bson::Double(double.parse().unwrap()));
    }
    if let Some(millis) = value["$date"]["$numberLong"].as_str() {
        return relaxed_json(&Bson::DateTime(DateTime::from_millis(millis.parse().unwrap())));
    }
    match value {
        Value::Array(items) => items.iter().map(relax).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), relax(field))).collect(),
        scalar => scalar.clone(),
    }
}

#[tokio::test]
async fn every_sample_collection_reads_back_as_its_file() {
    let pair = Pair::start().await;
    let files = fs::read_dir(sample_directory().join("collections")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect();
    assert!(!files.is_empty());

    for (number, file) in files.iter().enumerate() {
        let tables = [format!("loaded{number}"), format!("fed{number}")];
        pair.load_and_feed(&tables[0], &tables[1], &read_lines(file).iter().map(raw).collect::<Vec<_>>()).await;
        // The server moves `_id` to the front. The comparison with the source checks the order of fields.
        let unordered = |mut document: Value| {
            document.sort_all_objects();
            document.to_string()
        };
        let mut expected: Vec<_> = read_lines(file).iter().map(relax).map(unordered).collect();
        expected.sort();
        for table in &tables {
            pair.assert_in_step(table).await;
            let texts = pair.sql.lines(&format!("SELECT doc FROM {table}")).await;
            let mut found: Vec<_> = texts.iter().map(|text| unordered(serde_json::from_str(text).unwrap())).collect();
            found.sort();
            assert_eq!(found.len(), expected.len(), "{}", file.display());
            found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{}", file.display()));
        }
        println!("{}: {} documents", file.display(), expected.len());
    }
}

#[tokio::test]
async fn every_corpus_value_reads_back_as_relaxed_extended_json() {
    let mut cases: Vec<CorpusCase> = read_lines(&sample_directory().join("bson-corpus.jsonl"));
    // The server refuses this one: the subtype is for its own compressed columns.
    cases.retain(|case| case.description != "subtype 0x07");
    let document = |(id, case): (i32, &CorpusCase)| {
        let hex = &case.canonical_bson;
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        rawdoc! {"_id": id, "case": RawDocumentBuf::from_bytes(bytes.collect()).unwrap()}
    };
    let pair = Pair::start().await;
    pair.load_and_feed("loaded", "fed", &(0..).zip(&cases).map(document).collect::<Vec<_>>()).await;

    for table in ["loaded", "fed"] {
        let found = pair.documents(table).await;
        assert_eq!(found.len(), cases.len());
        for (found, case) in found.iter().zip(&cases) {
            let expected: Value = match &case.relaxed_extjson {
                Some(relaxed) => serde_json::from_str(relaxed).unwrap(),
                None => relax(&serde_json::from_str(&case.canonical_extjson).unwrap()),
            };
            assert_eq!(found["case"].to_string(), expected.to_string(), "{table}: {}", case.description);
        }
    }
    println!("{} cases", cases.len());
}
