use bson::doc;
use futures::future::join_all;
use tailwater_cluster_tests::{Cluster, Mongo, Node};

use super::browser::Browser;
use super::http::{get, request};
use super::{ODD_NAME, create_detached, start_application};
use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, fill_three_batches};

const NAMES: &str = "#tables td.name";

#[tokio::test]
async fn without_a_token_a_foreign_host_is_refused() {
    let mut node = Node::default();
    node.args(["--http-host", "Proxy.example"]).start().await;
    for (hosts, status) in [
        (&["localhost:9", "LOCALHOST.", "127.0.0.1", "[::1]:7480", "proxy.example:443"][..], 200),
        (&["other.example", "localhost.other.example", "127.0.0.1.other.example", "other@localhost", ""], 403),
    ] {
        for host in hosts {
            for path in ["/", "/assets/main.js", "/api/tables", "/metrics"] {
                let reply = get(&node.http, path, &[&format!("Host: {host}")]).await;
                assert_eq!(reply.status, status, "{host} {path}");
                assert!(reply.headers.contains("content-security-policy: default-src 'none'"), "{reply:?}");
            }
        }
    }
    assert_eq!(get(&node.http, "/readyz", &["Host: other.example"]).await.status, 200);
    assert_eq!(request(&node.http, "POST /api/tables", &[], "").await.unwrap().status, 405);
}

#[tokio::test]
async fn with_a_token_the_console_asks_for_it() {
    let mut node = Node::default();
    node.token("full").args(["--read-token", "read"]).start().await;
    for path in ["/", "/api/nodes", "/api/shards", "/api/tables", "/api/applications", "/metrics"] {
        let refused = get(&node.http, path, &[]).await;
        assert!(refused.status == 401 && !refused.body.contains(&node.name()), "{refused:?}");
        let allowed = get(&node.http, path, &["Authorization: Bearer read", "Host: any.example"]).await;
        assert_eq!(allowed.status, 200, "{allowed:?}");
    }

    let browser = Browser::on(&node).await;
    browser.type_into("#token", "wrong é\n").await;
    browser.wait_for("#refusal", "wrong").await;
    browser.type_into("#token", "read\n").await;
    browser.wait_for("#tables", "no CDC tables yet").await;
    browser.reload().await;
    browser.wait_for("#cluster", &node.name()).await;
    browser.wait_for("#health", "Healthy").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
async fn it_shows_a_load_an_error_and_an_application_with_names_as_text() {
    let pair = Pair::start().await;
    let (large, browser) = tokio::join!(pair.create("large", 0), Browser::on(&pair.node));
    fill_three_batches(&large).await;
    pair.source(ODD_NAME).insert_one(doc! {}).await.unwrap();
    let held = HeldScan::on(&pair.mongo, "app.large").await;
    pair.sql.create_location(pair.mongo.url()).await;
    pair.sql.run("CREATE MIRROR app LOCATION = 'source' COLLECTIONS = 'app.$'").await;

    browser.wait_for("#tables tr:has(progress)", "app.largeloading").await;
    browser.wait_for("#problems .message", "collMod").await;
    browser.wait_for("#problems .message", "<img src=x").await;
    browser.wait_for(NAMES, "<img src=x").await;
    browser.wait_for("#health", "1 problem").await;
    assert!(browser.texts("main img").await.is_empty());

    held.release().await;
    browser.wait_for("#tables tr", "app.largestreaming340").await;
    browser.click("[data-value='app.large']").await;
    browser.wait_until(".details h3", |titles| titles.first().is_some_and(|title| !title.contains("peak 0/s"))).await;
    browser.wait_until(".details .lag .line[d*='L']", |lines| lines.len() == 1).await;

    pair.create("small", 12).await;
    pair.sql.run(&start_application(pair.mongo.url(), "app.small")).await;
    let row = ["archive", "running", "s (MongoDBReader) → t (FileWriter)", "12"].map(str::to_owned);
    browser.wait_until("#applications td", |cells| cells.starts_with(&row)).await;
    browser.assert_no_errors().await;
}

#[tokio::test]
async fn a_thousand_tables_are_paged_filtered_and_sorted() {
    let node = Node::started().await;
    let create = async |part: usize| {
        let statements: String = (0..100).map(|n| create_detached("many", &format!("t{}", part * 100 + n))).collect();
        node.sql().await.run(&statements).await;
    };
    let (_, browser) = tokio::join!(join_all((0..10).map(create)), Browser::on(&node));
    browser.wait_for(".pager", "1–25 of 1,000").await;
    browser.click(".pager button:last-child").await;
    browser.wait_until(NAMES, |names| names.len() == 25 && names[0] == "many.t25").await;
    browser.click("[data-value=name]").await;
    browser.click("[data-value=name]").await;
    browser.wait_until(NAMES, |names| names[0] == "many.t999").await;
    browser.type_into("#search", "T77").await;
    browser.wait_until(NAMES, |names| names.len() == 11 && names[10] == "many.t77").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
async fn it_follows_a_failover_and_says_when_its_own_node_is_gone() {
    let (cluster, mongo) = tokio::join!(Cluster::started(3), Mongo::start());
    mongo.create_collection("app.c").await.insert_one(doc! {}).await.unwrap();
    cluster.sql().await.follow(&mongo, "app.c", "t").await;
    cluster.wait_for_replicas(3).await;
    cluster.settle().await;
    let leader = cluster.leader_of("t").await;
    let (old, watcher) = (&cluster[leader], &cluster[(leader + 1) % 3]);
    let browser = Browser::on(watcher).await;
    browser.wait_for("#health", "Healthy").await;

    old.kill();
    browser.wait_for(".node.bad", &old.name()).await;
    browser.wait_for("#problems", "tailwater cluster remove").await;
    browser.wait_for(".node.good:has(.shard.leader)", "leads 1 shard, 1 table").await;
    let has_moved = |row: &String| row.starts_with("tstreaming") && !row.contains(&old.name());
    browser.wait_until("#tables tr.table", |rows| rows.iter().any(has_moved)).await;

    watcher.kill();
    browser.wait_for("#outage", "this node does not answer").await;
    cluster.start().await;
    browser.wait_for("#health", "Healthy").await;
    browser.assert_no_errors().await;
}
