//! The chart's dashboard and alerts, evaluated by a real Prometheus on what a real node serves.

use anyhow::ensure;
use bson::doc;
use serde_json::{Value, json};
use tailwater_cluster_tests::{Port, Process, eventually, scratch_dir};

use super::http::request;
use super::{ODD_NAME, start_application};
use crate::fixtures::Pair;
use crate::front::kubernetes::CHART;
use crate::front::program::program;

/// Waits until a query has results, and returns them.
async fn results(port: &Port, query: &str) -> Vec<Value> {
    let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    eventually(query, async || {
        let reply = request(port, &format!("GET /api/v1/query?query={encoded}"), &[], "").await?;
        let found =
            serde_json::from_str::<Value>(&reply.body)?["data"]["result"].as_array().cloned().unwrap_or_default();
        ensure!(!found.is_empty(), "{}", reply.body);
        Ok(found)
    })
    .await
}

#[tokio::test]
async fn every_panel_and_alert_finds_its_metrics() {
    let pair = Pair::start().await;
    let (prometheus, port, dir) = (Process::new("prometheus"), Port::reserve(), scratch_dir());
    let alerts = format!("{CHART}/files/alerts.yaml");
    let config = json!({
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [alerts],
        "scrape_configs": [{"job_name": "tailwater", "static_configs": [{"targets": [pair.node.http.to_string()]}]}],
    });
    std::fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = program("prometheus", &[&format!("--web.listen-address={port}")]);
    command.current_dir(&dir);
    prometheus.spawn(command);

    pair.followed("t", 3).await;
    pair.source(ODD_NAME).insert_one(doc! {}).await.unwrap();
    pair.sql.run("CREATE MIRROR app LOCATION = 'source' COLLECTIONS = 'app.$'").await;
    pair.sql.run(&start_application(pair.mongo.url(), "app.t")).await;

    let failed = results(&port, r#"tailwater_table_state{state="error"}"#).await;
    assert_eq!(failed[0]["metric"]["table"], ODD_NAME);
    results(&port, r#"ALERTS{alertname="TailwaterTableFailed",schema="app"}"#).await;

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(format!("{CHART}/files/dashboard.json")).unwrap()).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$job", "tailwater").replace("$namespace", ".*");
        results(&port, &query.replace("$__rate_interval", "1m")).await;
    }
    let alerts = std::fs::read_to_string(alerts).unwrap();
    let conditions: Vec<_> = alerts.lines().filter_map(|line| line.trim().strip_prefix("expr: ")).collect();
    assert_eq!(conditions.len(), alerts.matches("- alert:").count());
    for condition in conditions {
        // Without its threshold, each has a value on a healthy node too.
        let measure = condition.rsplitn(3, ' ').last().unwrap();
        results(&port, &measure.replace(r#"state="error""#, r#"state!="""#)).await;
    }
}
