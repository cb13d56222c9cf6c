use std::cell::Cell;

use serde_json::json;
use tailwater_client::Request;
use tailwater_client::RequestId;
use tailwater_cluster_tests::{Cluster, Node, eventually};

use super::{answers, refusals, written};

/// About 6 MB, so several entries.
const MANY: &str = "SELECT n, repeat('x', 300) FROM generate_series(1, 20000) AS g(n)";

#[tokio::test]
async fn every_type_is_stored_as_it_was_given() {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.run(
        r#"CREATE TABLE t (id INT NOT NULL, flag BOOLEAN, small SMALLINT, big BIGINT, real DOUBLE PRECISION,
             price NUMERIC(10, 2), exact NUMERIC, name TEXT, bytes BYTEA, day DATE, at TIMESTAMPTZ, tags TEXT[],
             counts INT[], doc JSON);
           INSERT INTO t VALUES
             (1, true, 2, 9007199254740993, 1.5, 19.995, 1.25, 'it''s', '\xdead', '2024-02-29', '2024-01-01 12:00+02',
              '{a,"b c"}', ARRAY[1, 2], '{"a": {"B": 1}}'),
             ('2', 'no', NULL, 1.6, 2, '3', '0.000000000000000000001', 7, 'ab'::BYTEA, DATE '2000-01-01',
              TIMESTAMP '2000-01-01 00:00', ARRAY['x'], '{3,NULL}', '[1]'::JSON);
           INSERT INTO t (doc, id, name) VALUES ('"s"', 3, DEFAULT);
           INSERT INTO t VALUES ((SELECT max(id) + 1 FROM t), false)"#,
    )
    .await;
    node.restart().await;
    let sql = node.sql().await;
    sql.run("CREATE TABLE copy AS SELECT * FROM t").await;
    for table in ["t", "copy"] {
        assert_eq!(
            sql.lines(&format!("SELECT * FROM {table} ORDER BY id")).await,
            [
                r#"1|t|2|9007199254740993|1.5|20.00|1.25|it's|\xdead|2024-02-29|2024-01-01 10:00:00+00|{a,"b c"}|{1,2}|{"a":{"B":1}}"#,
                r#"2|f|NULL|2|2|3.00|0.000000000000000000001|7|\x6162|2000-01-01|2000-01-01 00:00:00+00|{x}|{3,NULL}|[1]"#,
                r#"3|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|"s""#,
                "4|f|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL",
            ]
        );
    }
    assert_eq!(sql.take_notices(), [""; 0]);
    let nullable = "SELECT column_name, is_nullable, data_type FROM information_schema.columns \
        WHERE table_name = 't' AND column_name IN ('id', 'counts') ORDER BY ordinal_position";
    answers(
        &sql,
        &[
            ("SET max_staleness = '1s'; SELECT doc.a.B FROM t WHERE doc.a.B = 1", "1"),
            ("INSERT INTO t (id, price, name) SELECT 5, doc.a.B, JSON_VALUE(doc.a.B) FROM t WHERE id = 1", ""),
            ("SELECT price, name FROM t WHERE id = 5", "1.00|1"),
            ("INSERT INTO t (id, at, name, doc) VALUES (-6, now(), random(), NULL), (-7, NULL, random(), '{}')", ""),
            ("SELECT count(at), count(DISTINCT name), count(doc) FROM t WHERE id < 0", "1|2|1"),
            (nullable, "id|NO|integer; counts|YES|integer[]"),
        ],
    )
    .await;
}

#[tokio::test]
async fn statements_count_their_rows_and_take_parameters() {
    let node = Node::started().await;
    let sql = node.sql().await;
    assert_eq!(written(&sql, &format!("CREATE TABLE t (id, text) AS {MANY}")).await, 20_000);
    assert_eq!(written(&sql, "DELETE FROM t AS x WHERE x.id > 10 AND id NOT IN (SELECT max(id) FROM t)").await, 19_989);
    let client = sql.client();
    let insert = "INSERT INTO t (text, id) VALUES ($1, $2), ($1, $3)";
    assert_eq!(client.execute(insert, &[&"'; --", &-1i64, &None::<i64>]).await.unwrap(), 2);
    assert_eq!(client.execute("DELETE FROM t WHERE id BETWEEN $1 AND 10", &[&2i64]).await.unwrap(), 9);
    assert_eq!(written(&sql, "INSERT INTO t (SELECT id * 2 FROM t WHERE id = 1)").await, 1);
    answers(
        &sql,
        &[("SELECT id, left(text, 5) FROM t ORDER BY id", "-1|'; --; 1|xxxxx; 2|NULL; 20000|xxxxx; NULL|'; --")],
    )
    .await;
    assert_eq!(written(&sql, "CREATE TABLE IF NOT EXISTS t AS SELECT 1").await, 0);
    assert!(sql.take_notices()[0].contains("already exists"));
    assert_eq!(written(&sql, "DELETE FROM t").await, 5);

    // More keys than one entry holds.
    sql.run("INSERT INTO t (id) SELECT * FROM generate_series(1, 100000)").await;
    assert_eq!(written(&sql, "DELETE FROM t WHERE id > 1").await, 99_999);
    answers(
        &sql,
        &[
            ("SELECT id FROM t", "1"),
            ("TRUNCATE t; INSERT INTO t VALUES (7); SELECT id, * FROM t ORDER BY id", "7|7|NULL"),
            ("SELECT sum(tables) FROM information_schema.shards", "1"),
            ("DROP TABLE t; DROP TABLE IF EXISTS t; SELECT sum(tables) FROM information_schema.shards", "0"),
            ("CREATE TABLE t (id INT, PRIMARY KEY (id) NOT ENFORCED); SELECT count(*) FROM t", "0"),
        ],
    )
    .await;
}

#[tokio::test]
async fn mistakes_name_their_cause_and_write_nothing() {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.run("CREATE TABLE t (id INT NOT NULL, name TEXT, at TIMESTAMP, doc JSON, r REAL)").await;
    sql.run("CREATE CDC TABLE followed (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    refusals(
        &sql,
        &[
            ("INSERT INTO t VALUES (1), (NULL)", "column id is NOT NULL"),
            ("INSERT INTO t (name) VALUES ('a')", "column id is NOT NULL"),
            ("INSERT INTO t VALUES ('one')", "column id"),
            ("INSERT INTO t VALUES (3000000000)", "3000000000"),
            ("INSERT INTO t VALUES (1, 'a', 1700000000)", "column at is timestamp"),
            ("INSERT INTO t (id, doc) VALUES (1, '{')", "cannot read"),
            ("INSERT INTO t (id, name) SELECT 1, doc.name FROM t", "JSON_VALUE"),
            ("INSERT INTO t VALUES (1, 2, NULL, 4, 5, 6)", "6 values for 5 columns"),
            ("INSERT INTO t (id, r) VALUES (1, 1), (2, 1e300)", "column r"),
            ("INSERT INTO t VALUES (1), ((SELECT 2))", "UNION ALL"),
            ("INSERT INTO t (id, name) SELECT 1", "1 values for 2 columns"),
            ("INSERT INTO t VALUES (1), (2, 'a')", "differ in length"),
            ("INSERT INTO t (id, id) VALUES (1, 2)", "more than once"),
            ("INSERT INTO t (colour) VALUES (1)", "colour"),
            ("INSERT INTO nothing VALUES (1)", "does not exist"),
            ("INSERT INTO followed VALUES ('1', '{}')", "CDC table"),
            ("DELETE FROM followed", "CDC table"),
            ("TRUNCATE followed", "CDC table"),
            ("DROP TABLE followed", "DROP CDC TABLE"),
            ("DROP CDC TABLE t", "plain table"),
            ("CREATE TABLE followed (a INT)", "already exists"),
            ("CREATE TABLE t AS SELECT 1", "already exists"),
            ("CREATE TABLE u AS SELECT 1 AS a, 2 AS a", "more than once"),
            ("CREATE TABLE u (a INT PRIMARY KEY)", "NOT ENFORCED"),
            ("CREATE TABLE information_schema.u (a INT)", "reserved"),
            ("BEGIN READ ONLY; INSERT INTO t VALUES (1)", "read-only"),
        ],
    )
    .await;
    assert_eq!(sql.count("t").await, 0);
}

#[tokio::test]
async fn a_large_statement_is_seen_whole_or_not_at_all() {
    let node = Node::started().await;
    let (sql, reader) = (node.sql().await, node.sql().await);
    sql.run("CREATE TABLE t (id BIGINT, text TEXT); INSERT INTO t VALUES (0)").await;
    let failing = MANY.replace("SELECT n", "SELECT n / (19000 - n)");
    let writing = async {
        refusals(
            &sql,
            &[
                (&format!("INSERT INTO t {failing}"), "division by zero"),
                (&format!("CREATE TABLE u AS {failing}"), "division by zero"),
                ("SELECT * FROM u", "does not exist"),
            ],
        )
        .await;
        sql.run(&format!("CREATE TABLE u (a INT); INSERT INTO t {MANY}")).await;
    };
    let reading = eventually("the rows", async || {
        let count = reader.count("t").await;
        assert!(count == 1 || count == 20_001, "{count} rows");
        anyhow::ensure!(count > 1);
        Ok(())
    });
    tokio::join!(writing, reading);
    node.restart().await;
    answers(&node.sql().await, &[("SELECT count(*), sum(id) FROM t", "20001|200010000")]).await;
}

#[tokio::test]
async fn small_statements_around_a_large_one_neither_see_nor_harm_its_rows() {
    let node = Node::started().await;
    let (sql, other) = (node.sql().await, node.sql().await);
    sql.run("CREATE TABLE t (id BIGINT, text TEXT)").await;
    let is_done = Cell::new(false);
    let large = async {
        sql.run(&format!("INSERT INTO t {MANY}")).await;
        is_done.set(true);
    };
    let small = async {
        let counts = "SELECT count(*) FILTER (WHERE id = 0), count(*) FILTER (WHERE id > 0) FROM t";
        for is_last in std::iter::repeat_with(|| is_done.get()) {
            let found = other.lines(&format!("INSERT INTO t VALUES (0); {counts}; TRUNCATE t")).await.concat();
            assert!(found == "1|0" || found == "1|20000", "{found}");
            if is_last {
                break;
            }
        }
    };
    tokio::join!(large, small);

    let endless = MANY.replace("20000", "1000000000000");
    sql.refuses(&format!("SET statement_timeout = '500ms'; INSERT INTO t {endless}"), &["statement_timeout"]).await;
    answers(&other, &[("INSERT INTO t VALUES (7); SELECT id FROM t", "7")]).await;
}

#[tokio::test]
async fn a_request_applies_once_whichever_nodes_it_is_sent_to() {
    let cluster = Cluster::started(3).await;
    let mut clients = Vec::new();
    for node in &cluster.nodes {
        clients.push(node.try_client().await.unwrap());
    }
    let statements = [
        "CREATE TABLE t AS SELECT 1 AS id",
        "INSERT INTO t VALUES (2)",
        "TRUNCATE t",
        "INSERT INTO t VALUES (3), (4)",
        "DELETE FROM t WHERE id = (SELECT max(id) FROM t)",
    ];
    let requests = statements.map(|statement| Request::new(statement).with_id(RequestId::random()));
    // At once, and again when later statements have run.
    for request in requests.iter().chain(&requests[..3]) {
        let sent = clients.iter().map(|client| client.execute(request.clone()));
        for outcome in futures::future::join_all(sent).await {
            outcome.unwrap();
        }
    }
    assert_eq!(clients[0].rows("SELECT id FROM t").await.unwrap(), [json!({"id": 3})]);
    clients[0].execute("DROP TABLE t").await.unwrap();
    clients[1].execute(requests[1].clone()).await.unwrap();
}
