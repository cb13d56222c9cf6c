//! Applications, from real sources to real targets.

mod cosmos;
mod failover;
mod files;
mod kafka;
mod mongo_reader;
mod mongo_writer;
mod statements;
mod valve;

use std::path::{Path, PathBuf};

use bson::{Document, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::Collection;
use serde_json::Value;
use tailwater_cluster_tests::{Mongo, Node, Sql, eventually};

/// The statements that create an application of one source.
fn script(name: &str, source: &str, targets: &[&str]) -> String {
    let targets =
        targets.iter().enumerate().map(|(n, target)| format!("CREATE TARGET t{n} USING {target} INPUT FROM c;"));
    let targets: String = targets.collect();
    format!("CREATE APPLICATION {name}; CREATE SOURCE s USING {source} OUTPUT TO c; {targets} END APPLICATION {name};")
}

async fn start(sql: &Sql, name: &str, source: &str, targets: &[&str]) {
    sql.run(&format!("{} START APPLICATION {name}", script(name, source, targets))).await;
}

fn reader(mongo: &Mongo, properties: &str) -> String {
    format!("MongoDBReader (ConnectionURL: '{}', {properties})", mongo.url())
}

fn writer(url: &str, properties: &str) -> String {
    format!("MongoDBWriter (ConnectionURL: '{url}', {properties})")
}

fn upserter(mongo: &Mongo, collections: &str) -> String {
    writer(mongo.url(), &format!("Collections: '{collections}', UpsertMode: 'true'"))
}

fn file_writer(directory: &str) -> String {
    format!("FileWriter (Directory: '{directory}', FileName: 'events.json')")
}

fn view_of(name: &str, columns: &str) -> String {
    format!("SELECT {columns} FROM information_schema.applications WHERE application_name = '{name}'")
}

/// The condition is on the application's row in `information_schema.applications`.
async fn wait_for(sql: &Sql, name: &str, condition: &str) {
    let error = eventually(&format!("{name} to have {condition}"), async || {
        let rows = sql.try_rows(&view_of(name, &format!("({condition})::INT, state, events, last_error"))).await?;
        match &rows[..] {
            [row] if row[0].as_deref() == Some("1") => Ok(None),
            [row] if row[1].as_deref() == Some("error") => Ok(row[3].clone()),
            _ => anyhow::bail!("{rows:?}"),
        }
    })
    .await;
    assert_eq!(error, None, "{name} failed before it had {condition}");
}

async fn quiesce(sql: &Sql, name: &str) {
    sql.run(&format!("QUIESCE APPLICATION {name}")).await;
    wait_for(sql, name, "state = 'quiesced'").await;
}

async fn assert_fails_with(sql: &Sql, name: &str, words: &[&str]) -> String {
    wait_for(sql, name, "state = 'error'").await;
    let error: String = sql.value(&view_of(name, "last_error")).await;
    assert!(words.iter().all(|word| error.contains(word)), "not all of {words:?} in: {error}");
    error
}

/// Byte for byte, so that types and the order of fields count.
async fn documents(collection: &Collection<Document>) -> Vec<RawDocumentBuf> {
    let cursor = collection.clone_with_type::<RawDocumentBuf>().find(doc! {}).sort(doc! {"_id": 1}).await;
    cursor.unwrap().try_collect().await.unwrap()
}

async fn assert_same(source: &Collection<Document>, target: &Collection<Document>) {
    let (source, target) = (documents(source).await, documents(target).await);
    let differing = source.iter().zip(&target).find(|(one, other)| one != other);
    assert!(differing.is_none(), "{:.600}", format!("{differing:?}"));
    assert_eq!(source.len(), target.len());
}

fn files_dir(node: &Node) -> PathBuf {
    node.data_dir().join("files")
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn events_in(node: &Node, directory: &str) -> Vec<Value> {
    let files = files_in(&files_dir(node).join(directory));
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{line}: {cause}"))).collect()
}

/// Each event as its operation and its `_id`.
fn outline(events: &[Value]) -> Vec<String> {
    let line =
        |event: &Value| format!("{} {}", event["metadata"]["OperationName"].as_str().unwrap(), event["data"]["_id"]);
    events.iter().map(line).collect()
}

/// Compares with an event that has no `TimeStamp`, after checking that this one's is a recent time in milliseconds.
fn assert_event(event: &Value, expected: Value) {
    let mut event = event.clone();
    let millis = event["metadata"].as_object_mut().unwrap().remove("TimeStamp").and_then(|time| time.as_i64());
    let age = bson::DateTime::now().timestamp_millis() - millis.expect("a TimeStamp");
    assert!((0..600_000).contains(&age), "the event is {age} ms old");
    assert_eq!(event, expected);
}
