use std::time::{Duration, SystemTime};

use serde_json::json;
use tailwater_client::{Client, ClientOptions, ErrorKind, Event, Request, RequestId};
use tailwater_cluster_tests::{Mongo, Node, eventually};

use super::program::connect;

#[tokio::test]
async fn parameters_stay_values() {
    let node = Node::started().await;
    let client = connect(&node).await;
    let request = Request::new("SELECT $1 + 1 AS i, $2 AS s, $3 AS b, $4 AS f, $5 AS n, $6 AS x, $7 AS t")
        .bind(41)
        .bind("'; DROP STREAM s; --")
        .bind(true)
        .bind(-0.25)
        .bind(None::<i64>)
        .bind(vec![0, 255])
        .bind(SystemTime::UNIX_EPOCH - Duration::from_millis(1));
    let row = json!({
        "i": 42, "s": "'; DROP STREAM s; --", "b": true, "f": -0.25, "n": null, "x": "00ff",
        "t": "1969-12-31T23:59:59.999Z",
    });
    assert_eq!(client.rows(request).await.unwrap(), [row]);
    let error = client.execute(Request::new("SELECT $1; SELECT $1").bind(1)).await.unwrap_err();
    assert!(error.message.contains("exactly one statement"), "{error}");
}

#[tokio::test]
async fn each_statement_streams_its_events_until_one_fails() {
    let node = Node::started().await;
    let sql = "ROLLBACK; SELECT 1 WHERE false; SELECT 2; SELECT * FROM nowhere; SELECT 3";
    let mut results = connect(&node).await.query(sql).await.unwrap();
    let mut seen = Vec::new();
    let error = loop {
        match results.next().await {
            Ok(Some(Event::Notice(_))) => seen.push("notice".to_owned()),
            Ok(Some(Event::Schema(_))) => seen.push("schema".to_owned()),
            Ok(Some(Event::Batch(batch))) => seen.push(format!("{} row", batch.num_rows())),
            Ok(Some(Event::Done { tag, .. })) => seen.push(tag),
            Ok(None) => panic!("no error after {seen:?}"),
            Err(error) => break error,
        }
    };
    assert_eq!(seen, ["notice", "ROLLBACK", "schema", "SELECT 0", "schema", "1 row", "SELECT 1"]);
    assert_eq!(error.kind, ErrorKind::NotFound, "{error}");
}

#[tokio::test]
async fn a_row_or_an_error_of_any_size_arrives() {
    let node = Node::started().await;
    let client = connect(&node).await;
    let rows = client.rows("SELECT repeat('é', n) AS s FROM (VALUES (3000000), (1)) AS t(n)").await.unwrap();
    assert!(rows == [json!({ "s": "é".repeat(3_000_000) }), json!({ "s": "é" })]);
    let error = client.execute(Request::new("SELECT 1").set("é".repeat(100_000), "1")).await.unwrap_err();
    assert_eq!((error.kind, error.hint.is_some()), (ErrorKind::Invalid, true));
}

#[tokio::test]
async fn settings_last_for_one_request_unless_they_are_carried_over() {
    let node = Node::started().await;
    let client = connect(&node).await;
    let settings = client.execute("SET max_staleness = '5s'").await.unwrap().settings;
    let show = Request::new("SHOW max_staleness");
    assert_eq!(client.rows(show.clone()).await.unwrap(), [json!({ "max_staleness": "off" })]);
    assert_eq!(client.rows(show.with_settings(settings)).await.unwrap(), [json!({ "max_staleness": "5s" })]);
    let error = client.execute(Request::new(super::ENDLESS).set("statement_timeout", "50ms")).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_request_that_is_sent_again_applies_once() {
    let (node, mongo) = tokio::join!(Node::started(), Mongo::start());
    let client = connect(&node).await;
    let create = |name| format!("CREATE LOCATION {name} WITH (SOURCE = 'MONGODB', URL = '{}');", mongo.url());
    let request = Request::new(create("a") + &create("b")).with_id(RequestId::random());
    client.execute(request.clone()).await.unwrap();
    client.execute(request).await.unwrap();
    assert_eq!(node.sql().await.count("information_schema.locations").await, 2);
    assert_eq!(client.execute(create("b")).await.unwrap_err().kind, ErrorKind::AlreadyExists);
}

#[tokio::test]
async fn a_call_moves_on_from_a_dead_or_frozen_node_and_waits_for_a_restart() {
    let (first, second, third) = tokio::join!(Node::started(), Node::started(), Node::started());
    let client = Client::connect(ClientOptions::new([first.name(), second.name(), third.name()])).await.unwrap();
    let answering = async |client: &Client| client.cluster_status().await.unwrap().nodes[0].peer.address.clone();
    assert_eq!(answering(&client).await, first.name());
    first.kill();
    assert_eq!(answering(&client).await, second.name());
    second.freeze();
    assert_eq!(answering(&client).await, third.name());

    second.kill();
    third.kill();
    let error = client.clone().with_retry_window(Duration::ZERO).execute("SELECT 1").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unavailable);
    let patient = client.with_retry_window(tailwater_cluster_tests::PATIENCE);
    let (rows, ()) = tokio::join!(patient.rows("SELECT 1 AS n"), first.start());
    assert_eq!(rows.unwrap(), [json!({ "n": 1 })]);
}

#[tokio::test]
async fn rows_that_are_cut_off_end_in_an_error() {
    let node = Node::started().await;
    let mut results = connect(&node).await.query("SELECT * FROM generate_series(1, 9000000000000000)").await.unwrap();
    node.kill();
    let error = loop {
        match results.next().await {
            Ok(event) => assert!(matches!(event, Some(Event::Schema(_) | Event::Batch(_))), "{event:?}"),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_deadline_bounds_the_statement_its_rows_and_its_retries() {
    let node = Node::started().await;
    let client = connect(&node).await.with_timeout(Duration::from_millis(200));
    assert_eq!(client.execute(super::ENDLESS).await.unwrap_err().kind, ErrorKind::Timeout);

    let endless_rows = Request::new("SELECT * FROM generate_series(1, 9000000000000000)");
    let read = async {
        let mut results = client.query(endless_rows.with_timeout(Duration::from_secs(1))).await?;
        while results.next().await?.is_some() {}
        Ok::<_, tailwater_client::Error>(())
    };
    assert_eq!(read.await.unwrap_err().kind, ErrorKind::Timeout);
    eventually("the node to drop both statements", async || {
        let before = node.cpu_time();
        tokio::time::sleep(Duration::from_millis(500)).await;
        anyhow::ensure!(node.cpu_time() - before < Duration::from_millis(30), "it is still busy");
        Ok(())
    })
    .await;

    node.kill();
    assert_eq!(client.cluster_status().await.unwrap_err().kind, ErrorKind::Timeout);
}
