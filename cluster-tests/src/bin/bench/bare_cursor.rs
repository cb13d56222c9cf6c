//! The ceiling for one cursor: the driver's raw batches, counted and thrown away. It runs in a process of its own,
//! so that its CPU and memory are measured as the others' are.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;
use bson::{Document, Timestamp, doc};
use futures::TryStreamExt;
use mongodb::Client;
use tailwater_cluster_tests::{Process, eventually_within};
use tailwater_document::Value;

use crate::deployment::READ_LIMIT;
use crate::report::Reading;
use crate::source::{DATABASE, Kind, Source, TABLE, Work};

/// Holds the URL and the work, as JSON, when this program is to be the cursor.
pub const TASK_VARIABLE: &str = "BENCH_BARE_CURSOR";
const RESULT_PREFIX: &str = "seconds=";

pub async fn read(source: &Source, work: Work) -> Reading {
    source.settle(&[]).await;
    let mut command = Command::new(std::env::current_exe().expect("the path of this executable"));
    command.env(TASK_VARIABLE, serde_json::to_string(&(source.mongo.url(), work)).expect("a task as JSON"));
    let child = Process::new("bare-cursor");
    child.spawn(command);
    let seconds = eventually_within(READ_LIMIT, "the bare cursor", async || {
        child.assert_running();
        Ok(child
            .log()
            .strip_prefix(RESULT_PREFIX)
            .and_then(|rest| rest.strip_suffix('\n'))
            .context("reading")?
            .parse()?)
    });
    Reading::new(work.count, Duration::from_secs_f64(seconds.await), child.cpu_time(), child.peak_memory_bytes())
}

/// Reads the work, prints how long that took, and stays to be measured.
pub async fn read_as_child(task: &str) {
    let (url, work): (String, Work) = serde_json::from_str(task).expect("a task");
    let database = Client::with_uri_str(url).await.expect("a MongoDB client").database(DATABASE);
    database.run_command(doc! {"ping": 1}).await.expect("a connection");
    let orders = database.collection::<Document>(TABLE);

    let started = Instant::now();
    let cursor = if work.kind == Kind::Load {
        orders.find(doc! {}).sort(doc! {"_id": 1}).batch().await
    } else {
        let first = Timestamp { increment: work.after.increment + 1, ..work.after };
        let stage = doc! {"$changeStream": {"fullDocument": "required", "startAtOperationTime": first}};
        orders.aggregate([stage]).batch().await
    };
    let (mut cursor, mut seen) = (cursor.expect("a cursor"), 0);
    while seen < work.count {
        let batch = cursor.try_next().await.expect("a batch").expect("more batches");
        seen += Value::document(batch.doc_slices().expect("a batch's documents").as_bytes()).fields().count() as u64;
    }
    assert_eq!(seen, work.count);
    println!("{RESULT_PREFIX}{}", started.elapsed().as_secs_f64());
    std::future::pending().await
}
