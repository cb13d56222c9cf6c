//! What real clients ask of the catalog, and what they make of errors and transactions.

use std::process::Stdio;

use bson::doc;
use tailwater_cluster_tests::{Mongo, Node, PATIENCE, Sql, eventually};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::front::ENDLESS;
use crate::front::program::{conninfo, program, psql, run};

const ODD_NAME: &str = r#""It's ""odd"".x""#;

/// A CDC table with a key, a plain one, one with an odd name, and a view.
async fn shop() -> (Node, Sql) {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.run(&format!(
        r#"CREATE CDC TABLE orders (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED);
           CREATE TABLE items (id BIGINT NOT NULL, price NUMERIC(8, 2), tags TEXT[], at TIMESTAMPTZ, doc JSON);
           INSERT INTO items VALUES (1, 2.50, ARRAY['a'], '2024-05-06 07:08:09Z', '{{"k": [1]}}'), (2, NULL, NULL, NULL, NULL);
           CREATE TABLE {ODD_NAME} ("A b" INTEGER);
           CREATE VIEW cheap AS SELECT id FROM items WHERE price < 5"#
    ))
    .await;
    (node, sql)
}

fn tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run the tests with ./dev test"))
}

/// What psql prints for one of its own commands, with no complaint.
async fn describe(node: &Node, command: &str) -> String {
    let ran = run(program("psql", &["-XAw", "-P", "footer=on", &conninfo(node, ""), "-c", command])).await;
    assert_eq!(ran.stderr, "", "{command}");
    ran.ok()
}

#[tokio::test]
async fn psql_lists_and_describes_tables_views_schemas_and_databases() {
    let (node, _sql) = shop().await;
    let odd = format!(r"\d {ODD_NAME}");
    for (command, lines) in [
        (r"\dt", &["public|It's \"odd\".x|table|tailwater", "public|items|table|tailwater", "(3 rows)"][..]),
        (r"\d", &["public|cheap|view|tailwater", "public|orders|table|tailwater", "(4 rows)"]),
        (r"\dt+ i*", &["public|items|table|tailwater|permanent", "(1 row)"]),
        (r"\dv", &["public|cheap|view|tailwater", "(1 row)"]),
        (r"\dn+", &["public|tailwater", "(1 row)"]),
        (r"\l", &["tailwater|tailwater|UTF8|", "(1 row)"]),
        (r"\l+", &["|pg_default|", "(1 row)"]),
        (r"\d orders*", &["doc|json|||", "_id|text|yes|_id", r#"primary key, btree, for table "public.orders""#]),
        (r"\di", &["public|orders_pkey|index|tailwater|orders"]),
        (r"\df", &["(0 rows)"]),
        (r"\du", &["tailwater|"]),
        (r"\d orders", &["_id|text||not null|", "doc|json|||", r#""orders_pkey" PRIMARY KEY, btree (_id)"#]),
        (
            r"\d+ public.items",
            &["id|bigint||not null|", "price|numeric(8,2)|", "tags|text[]|", "at|timestamp with time zone|"],
        ),
        (r"\d+ cheap", &["id|bigint|", "SELECT id FROM items WHERE price < 5"]),
        (&odd, &["A b|integer|||"]),
    ] {
        let printed = describe(&node, command).await;
        lines.iter().for_each(|line| assert!(printed.contains(line), "{command}: no {line:?} in:\n{printed}"));
    }
}

#[tokio::test]
async fn a_mirror_is_a_schema_and_a_thousand_tables_are_listed() {
    let ((node, sql), mongo) = tokio::join!(shop(), Mongo::start());
    mongo.create_collection("app.fs.files").await.insert_one(doc! {"_id": 1}).await.unwrap();
    sql.create_location(mongo.url()).await;
    sql.run(r#"CREATE MIRROR "App" LOCATION = 'source' COLLECTIONS = 'app.$'; SYNC MIRROR "App""#).await;
    assert!(describe(&node, r"\dn").await.contains("App|tailwater"));
    assert!(describe(&node, r#"\dt "App".*"#).await.contains("App|fs.files|table"));
    assert!(describe(&node, r#"\d "App"."fs.files""#).await.contains("doc|json"));

    let create = async |session: usize| {
        let tables =
            (session..1000).step_by(8).map(|number| format!("CREATE VIEW v{number} AS SELECT 1 AS c{number};"));
        node.sql().await.run(&tables.collect::<String>()).await;
    };
    futures::future::join_all((0..8).map(create)).await;
    assert!(describe(&node, r"\d").await.contains("(1004 rows)"));
    assert!(describe(&node, r"\d v999").await.contains("c999|bigint"));
}

#[tokio::test]
async fn the_catalog_answers_sql_and_takes_no_query_that_only_resembles_its_own() {
    let (_node, sql) = shop().await;
    for (query, line) in [
        ("SELECT count(*) FROM pg_attribute WHERE attrelid = 'public.items'::regclass", "5"),
        ("SELECT to_regclass('nowhere'), 'int8'::regtype::oid, current_setting('TimeZone')", "NULL|20|UTC"),
        ("SELECT count(*), max(tgname) FROM pg_catalog.pg_trigger", "0|NULL"),
        ("SELECT oid::regclass FROM pg_class WHERE relname LIKE 'It%'", ODD_NAME),
        (
            "SELECT 'pg_class', doc.pg_class, pg_catalog.lower('A') AS pg_type FROM items WHERE id = 1",
            "pg_class|NULL|a",
        ),
    ] {
        assert_eq!(sql.lines(query).await, [line], "{query}");
    }
    sql.refuses("SELECT * FROM pg_class, items", &["items in a query on pg_catalog"]).await;
    sql.refuses("SELECT * FROM pg_catalog.pg_locks", &["pg_locks in a query on pg_catalog"]).await;
    sql.refuses("SELECT 'nowhere'::regclass", &["nowhere does not exist"]).await;
    sql.refuses(&format!("SELECT 1{} FROM pg_class", " + 1".repeat(5_000)), &["256 deep"]).await;
}

#[tokio::test]
async fn ctrl_c_in_psql_cancels_the_statement() {
    let node = Node::started().await;
    let mut command = tokio::process::Command::from(psql(&node, "", &[r"\warn connected", ENDLESS]));
    let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "connected");
    let idle = node.cpu_time();
    let running = async || {
        anyhow::ensure!((node.cpu_time() - idle).as_millis() > 300, "the node is idle");
        Ok(())
    };
    eventually("the statement to run", running).await;
    run(program("sh", &["-c", &format!("kill -INT {}", child.id().unwrap())])).await.ok();
    let cancelled = async { while !lines.next_line().await.unwrap().expect("an error").contains("ERROR:  57014") {} };
    tokio::time::timeout(PATIENCE, cancelled).await.unwrap();
}

#[tokio::test]
async fn errors_carry_the_codes_that_postgres_gives_them() {
    let (node, _sql) = shop().await;
    let mut wrong = Vec::new();
    for (statement, code) in [
        ("SELEC 1", "42601"),
        ("SELECT * FROM nowhere", "42P01"),
        ("SELECT nothing FROM items", "42703"),
        ("SELECT id FROM items a, items b", "42702"),
        ("SELECT no_such(1)", "42883"),
        ("SELECT price, count(*) FROM items GROUP BY id", "42803"),
        ("SELECT id / 0 FROM items", "22012"),
        ("SELECT 'x'::INTEGER", "22P02"),
        ("SELECT 'x'::TIMESTAMP", "22007"),
        ("SELECT id + 9223372036854775807 FROM items", "22003"),
        ("INSERT INTO items (id) VALUES (NULL)", "23502"),
        ("CREATE TABLE items (a INT)", "42P07"),
        ("CREATE VIEW cheap AS SELECT 1 AS a", "42P07"),
        ("DROP STREAM nowhere", "42704"),
        ("DROP TABLE items", "2BP01"),
        ("SAVEPOINT a", "25P01"),
        ("BEGIN; RELEASE a", "3B001"),
        ("BEGIN READ ONLY; TRUNCATE items", "25006"),
        ("BEGIN; INSERT INTO items (id) VALUES (3); ROLLBACK", "0A000"),
    ] {
        let error = node.sql().await.refuses(statement, &[]).await;
        wrong.extend((error.code.as_deref() != Some(code)).then(|| format!("{statement}: not {code}: {error}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn sqlalchemy_and_pandas_work_as_they_come() {
    let (node, _sql) = shop().await;
    let url = format!("postgresql+psycopg://anyone@{}/anything", node.postgres);
    run(program(&tool("CLIENT_PYTHON"), &["-W", "error", "-c", include_str!("sqlalchemy_session.py"), &url]))
        .await
        .ok();
}

#[tokio::test]
async fn node_postgres_works_as_it_comes() {
    let (node, _sql) = shop().await;
    let url = format!("postgresql://anyone@{}/anything", node.postgres);
    run(program(&tool("CLIENT_NODE"), &["-e", include_str!("node_session.cjs"), &url])).await.ok();
}
