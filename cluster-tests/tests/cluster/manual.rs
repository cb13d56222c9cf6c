//! The manual's examples run, with only their addresses and logins changed.

use std::path::PathBuf;

use bson::{Document, doc};
use futures::TryStreamExt;
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway};
use tailwater_cluster_tests::kafka::{Broker, Guards, Topic};
use tailwater_cluster_tests::postgres::Postgres;
use tailwater_cluster_tests::{Certificates, Mongo, Node, eventually, tailwater_binary};

use crate::clients::package::{examples, repository};
use crate::fixtures::Pair;
use crate::front::program::{program, run};

const PAGES_WITH_SQL: [&str; 9] =
    ["applications", "cosmos", "kafka", "mirrors", "mongodb", "pipelines", "postgres", "sql", "types"];
const LOCAL_MONGODB: &str = "mongodb://localhost:27017/";

fn page(name: &str) -> PathBuf {
    repository().join(format!("docs/{name}.md"))
}

/// A page's SQL examples, with some texts replaced by others.
fn sql_of<const N: usize>(name: &str, changes: &[(&str, &str)]) -> [String; N] {
    assert!(PAGES_WITH_SQL.contains(&name));
    let mut blocks = examples(&page(name), "sql");
    for (old, new) in changes {
        assert!(blocks.iter().any(|block| block.contains(old)), "{name} has no {old}");
        blocks.iter_mut().for_each(|block| *block = block.replace(old, new));
    }
    blocks.try_into().expect("as many examples as the test runs")
}

/// The orders that "Getting started" shows.
async fn insert_shown_orders(mongo: &Mongo, namespace: &str, options: Document) {
    let text = &examples(&page("getting-started"), "json")[0];
    let orders = text.lines().map(|line| serde_json::from_str::<Document>(line).unwrap());
    mongo.create_collection_with(namespace, options).await.insert_many(orders).await.unwrap();
}

fn with_images() -> Document {
    doc! {"changeStreamPreAndPostImages": {"enabled": true}}
}

/// Runs a command line as a user whose servers are these.
async fn shell(pair: &Pair, line: &str) -> String {
    let port = format!("-p {}", pair.node.postgres.number());
    let line = line.replace(LOCAL_MONGODB, &format!("'{}'", pair.mongo.url())).replace("-p 7432", &port);
    let mut command = program("sh", &["-ec", &line]);
    let path = format!("{}:{}", tailwater_binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("TAILWATER_SERVER", pair.node.grpc.to_string());
    run(command).await.ok()
}

#[test]
fn no_page_has_sql_that_is_not_run_and_no_link_is_dead() {
    let pages = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in pages.filter(|path| path.extension().unwrap() == "md").chain([repository().join("README.md")]) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert_eq!(!examples(&path, "sql").is_empty(), PAGES_WITH_SQL.contains(&name), "{name}");
        for link in std::fs::read_to_string(&path).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(target.starts_with("http") || path.parent().unwrap().join(target).exists(), "{name}: {target}");
        }
    }
}

#[tokio::test]
async fn getting_started_shows_what_its_commands_print() {
    let pair = Pair::start().await;
    insert_shown_orders(&pair.mongo, "shop.orders", doc! {}).await;
    let [serve, mirror] = examples(&page("getting-started"), "sh").try_into().unwrap();
    assert_eq!(serve, "tailwater serve\n");
    shell(&pair, &mirror).await;
    let transcript = format!("\n{}", examples(&page("getting-started"), "console").concat());
    for step in transcript.split("\n$ ").skip(1) {
        let (line, shown) = step.split_once('\n').unwrap();
        assert_eq!(shell(&pair, line).await.lines().collect::<Vec<_>>(), shown.lines().collect::<Vec<_>>(), "{line}");
    }
}

#[tokio::test]
async fn the_readme_mirrors_and_queries() {
    let pair = Pair::start().await;
    insert_shown_orders(&pair.mongo, "shop.orders", doc! {}).await;
    let printed = shell(&pair, &examples(&repository().join("README.md"), "sh")[1]).await;
    assert!(printed.contains("Lima") && printed.contains("12.5"), "{printed}");
}

#[tokio::test]
async fn mirrors() {
    let pair = Pair::start().await;
    insert_shown_orders(&pair.mongo, "shop.orders", doc! {}).await;
    let [mirror] = sql_of("mirrors", &[(LOCAL_MONGODB, pair.mongo.url())]);
    assert_eq!(pair.sql.lines(&mirror).await, ["3"]);
}

#[tokio::test]
async fn mongodb_sql_and_pipelines() {
    let pair = Pair::start().await;
    insert_shown_orders(&pair.mongo, "shop.orders", with_images()).await;
    let [table] = sql_of("mongodb", &[("mongodb+srv://cluster0.example.com/", pair.mongo.url())]);
    let (location, rest) = table.split_once("USER = 'tailwater', PASSWORD = '…'").unwrap();
    pair.sql.run(&format!("{}{rest}", location.trim_end().trim_end_matches(','))).await;
    assert_eq!(pair.sql.count("orders").await, 3);

    pair.sql.run("CREATE STREAM orders_changes LOCATION = 'shop' COLLECTION = 'shop.orders'").await;
    let placed = doc! {"$set": {"customerId": 7, "placedAt": bson::DateTime::now()}};
    pair.mongo.collection("shop.orders").update_one(doc! {"_id": 1}, placed).await.unwrap();
    pair.sql.run(&sql_of::<1>("pipelines", &[])[0]).await;
    assert_eq!(pair.sql.lines("SELECT op, id, doc.customerId FROM order_log").await, ["U|1|7"]);

    pair.followed("customers", 0).await.insert_one(doc! {"_id": 7, "name": "A"}).await.unwrap();
    pair.sql.run("SYNC CDC TABLE customers; SYNC CDC TABLE orders").await;
    assert_eq!(pair.sql.lines(&sql_of::<1>("sql", &[])[0]).await, [r#""A"|"tea"|2"#]);
}

#[tokio::test]
async fn applications() {
    let (pair, target) = tokio::join!(Pair::start(), Mongo::start());
    insert_shown_orders(&pair.mongo, "shop.orders", with_images()).await;
    let addresses = [("localhost:27017", &*pair.mongo.address(0)), ("localhost:27018", &*target.address(0))];
    pair.sql.run(&sql_of::<1>("applications", &addresses)[0]).await;
    eventually("the copy", async || {
        let copied: Vec<_> = target.collection("copy.orders").find(doc! {}).await?.try_collect().await?;
        anyhow::ensure!(copied.len() == 3, "{copied:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn cosmos() {
    let pair = Pair::start().await;
    insert_shown_orders(&pair.mongo, "app.orders", doc! {}).await;
    let gateway = Gateway::start(&pair.mongo, Api::V4_2).await;
    let login = format!("USER = '{}', PASSWORD = '{}'", Gateway::USER, Gateway::PASSWORD);
    let changes = [("shop.mongo.cosmos.azure.com:10255", &*gateway.url()), ("USER = 'shop', PASSWORD = '…'", &login)];
    pair.sql.run(&sql_of::<1>("cosmos", &changes)[0]).await;
    assert_eq!(pair.sql.lines("SYNC MIRROR app; SELECT count(*) FROM app.orders").await, ["3"]);
}

#[tokio::test]
async fn postgres_and_types() {
    let (node, postgres) = tokio::join!(Node::started(), Postgres::started(&[]));
    let (source, sql) = (postgres.sql().await, node.sql().await);
    source.run("CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12,2), details jsonb)").await;
    source.run("INSERT INTO orders VALUES (1, 9.5, '{}')").await;
    let location = "CREATE LOCATION shop WITH (SOURCE = 'POSTGRES', URL = 'postgres://db.example.com:5432/shop', USER = 'cdc', PASSWORD = '…')";
    let [table, reads] = sql_of("postgres", &[(location, &postgres.location("shop"))]);
    sql.run(&table).await;
    assert_eq!(sql.lines("SELECT * FROM orders").await, ["1|9.50|{}"]);

    sql.run("ALTER CDC TABLE orders DETACH STREAM; CREATE TABLE copy (id BIGINT, total NUMERIC(12,2), details JSON)")
        .await;
    source.run("INSERT INTO orders VALUES (2, 1, '[]')").await;
    let peeked = sql.lines(reads.lines().next().unwrap()).await;
    assert!(peeked.len() == 1 && peeked[0].starts_with("I|") && peeked[0].ends_with("|2|1.00|[]"), "{peeked:?}");
    sql.run(&reads).await;
    assert_eq!(sql.count("copy").await, 2);

    sql.run(&sql_of::<1>("types", &[])[0]).await;
    assert_eq!(sql.count("lines").await, 0);
}

#[tokio::test]
async fn kafka() {
    let (certificates, node) = (Certificates::generate(), Node::started().await);
    let broker = Broker::guarded(Guards { tls: Some(&certificates), login: Some(("reader", "secret")) }).await;
    broker.put_topic("orders", Topic::new(1));
    broker.log("orders", 0, |log| log.append(&[r#"{"id": 1, "name": "a", "at": "2024-01-02T03:04:05Z"}"#; 42]));
    let login = format!("'secret', TLS_CA = '{}'", certificates.authority.display());
    let [first, offsets] = sql_of("kafka", &[("a:9093,b:9093", &broker.address()), ("'…'", &login)]);
    let sql = node.sql().await;
    sql.run(&first).await;
    assert_eq!(sql.count("orders").await, 42);
    sql.run(&offsets).await;
    assert_eq!(sql.lines(offsets.lines().next().unwrap()).await, [r#"{"0":40}"#]);
}
