use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use bson::doc;
use tailwater_cluster_tests::{Mongo, Node, eventually};

use super::create_detached;
use super::http::get;
use crate::fixtures::Pair;

const WINDOW: &str = r#"tailwater_oplog_window_seconds{location="source"}"#;
const LEFT: &str = r#"tailwater_oplog_left_seconds{location="source"}"#;

/// Each series as it is written, and its value.
async fn scrape(node: &Node) -> BTreeMap<String, f64> {
    let reply = get(&node.http, "/metrics", &[]).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    let samples = reply.body.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

async fn wait_for(node: &Node, series: &str, condition: impl Fn(f64) -> bool) -> BTreeMap<String, f64> {
    eventually(series, async || {
        let values = scrape(node).await;
        let value = *values.get(series).context("it is absent")?;
        ensure!(condition(value), "it is {value}");
        Ok(values)
    })
    .await
}

#[tokio::test]
async fn counters_match_the_source_and_outlast_a_drop() {
    let pair = Pair::start().await;
    assert_eq!(scrape(&pair.node).await["tailwater_rows_loaded_total"], 0.0);
    let collection = pair.followed("t", 30).await;
    collection.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    collection.delete_one(doc! {}).await.unwrap();
    pair.sql.sync("t").await;

    let values = wait_for(&pair.node, "tailwater_changes_applied_total", |changes| changes == 31.0).await;
    for (series, value) in [
        ("tailwater_rows_loaded_total", 30.0),
        (r#"tailwater_table_rows_loaded{schema="public",table="t"}"#, 30.0),
        (r#"tailwater_table_changes_applied_total{schema="public",table="t"}"#, 31.0),
        (r#"tailwater_table_state{schema="public",table="t",state="streaming"}"#, 1.0),
        (r#"tailwater_tables{schema="public",state="streaming"}"#, 1.0),
        (r#"tailwater_tables{schema="public",state="error"}"#, 0.0),
        ("tailwater_memory_budget_bytes", f64::from(1 << 30)),
    ] {
        assert_eq!(values.get(series), Some(&value), "{series} in {values:#?}");
    }
    for series in [
        "tailwater_commit_duration_seconds_count",
        r#"tailwater_raft_applied_index{group="catalog"}"#,
        "tailwater_raft_log_bytes",
        "tailwater_rocksdb_memtable_bytes",
        "process_cpu_seconds_total",
    ] {
        assert!(values[series] > 0.0, "{series} in {values:#?}");
    }
    let resident = values["process_resident_memory_bytes"];
    assert!(resident > 10e6 && resident < 1.1 * pair.node.peak_memory_bytes() as f64, "{resident}");

    pair.sql.run("DROP CDC TABLE t").await;
    let values = scrape(&pair.node).await;
    assert_eq!(values["tailwater_changes_applied_total"], 31.0);
    assert!(!values.keys().any(|series| series.contains("table=")), "{values:#?}");
}

#[tokio::test]
async fn a_paused_table_uses_up_the_oplog_and_a_frozen_source_holds_no_scrape_up() {
    let pair = Pair::start().await;
    pair.followed("t", 1).await;
    pair.sql.alter("t", "PAUSE").await;
    pair.sql.wait_for_ingest("t", "lag_seconds > 2").await;
    let values = wait_for(&pair.node, WINDOW, |window| window > 2.0).await;
    let oplog = pair.mongo.collection("local.oplog.rs");
    let first = oplog.find_one(doc! {}).await.unwrap().unwrap().get_timestamp("ts").unwrap();
    let age = bson::DateTime::now().timestamp_millis() as f64 / 1000.0 - f64::from(first.time);
    assert!(values[WINDOW] <= age && values[LEFT] <= values[WINDOW] - 2.0, "{age} {values:#?}");

    // A restarted node has no answer to fall back on.
    pair.mongo.process(0).freeze();
    pair.node.restart().await;
    let values =
        wait_for(&pair.node, r#"tailwater_tables{schema="public",state="paused"}"#, |count| count == 1.0).await;
    assert!(!values.contains_key(WINDOW));
    pair.mongo.process(0).thaw();
}

#[tokio::test]
async fn past_the_limit_only_tables_in_trouble_get_series() {
    let mut node = Node::default();
    let ((), mongo) = tokio::join!(node.args(["--metrics-tables=1"]).start(), Mongo::start());
    let sql = node.sql().await;
    sql.run(&["a", "b", "c"].map(|name| create_detached("public", name)).concat()).await;
    let collection = mongo.create_collection("app.c").await;
    sql.follow(&mongo, "app.c", "broken").await;
    collection.drop().await.unwrap();

    let broken = r#"tailwater_table_state{schema="public",table="broken",state="error"}"#;
    wait_for(&node, broken, |_| true).await;
    let values = wait_for(&node, "tailwater_tables_omitted", |omitted| omitted == 3.0).await;
    assert_eq!(values[r#"tailwater_tables{schema="public",state="detached"}"#], 3.0);
    assert!(values.keys().all(|series| !series.contains("table=") || series.contains("broken")), "{values:#?}");
}
