//! The rules of `READ_STREAM` that hold for every source.

use bson::doc;
use tailwater_cluster_tests::kafka::{Broker, Topic};
use tailwater_cluster_tests::{Mongo, Node, Sql};

use super::{answers, insert_each, refusals, stream, written};
use crate::fixtures::Pair;

const UNREAD: &str = "SELECT _id FROM READ_STREAM(STREAM s, consume => false, LIMIT => 0)";

/// A stream `s` with the inserts of `0..events` unread, and an empty table `t`.
async fn with_events(events: i32) -> Pair {
    let pair = Pair::start().await;
    insert_each(&stream(&pair.mongo, &pair.sql, "s").await, 0..events).await;
    pair.sql.run("CREATE TABLE t (id TEXT, a BIGINT, b BIGINT)").await;
    pair
}

#[tokio::test]
async fn a_wildcard_leaves_pseudo_columns_out() {
    let Pair { sql, .. } = &with_events(1).await;
    sql.run(r#"CREATE TABLE ops ("$op" TEXT); INSERT INTO ops VALUES ('I')"#).await;
    let (read, row) = ("READ_STREAM(STREAM s, consume => false)", r#"0|{"_id":0,"n":0}"#);
    for (query, expected) in [
        (format!("SELECT * FROM {read}"), row.to_owned()),
        (format!(r#"SELECT "$op", *, s."$stream_row_number" FROM {read}"#), format!("I|{row}|1")),
        (format!(r#"SELECT R.* FROM {read} AS r WHERE r."$op" = 'I' ORDER BY "$cluster_time""#), row.to_owned()),
        (format!(r#"SELECT * FROM (SELECT "$op", * FROM {read}) AS x"#), format!("I|{row}")),
        (format!(r#"SELECT * FROM ops JOIN {read} ON s."$op" = ops."$op""#), format!("I|{row}")),
        (format!(r#"SELECT * FROM {read} a JOIN {read} b ON a."$op" = b."$op""#), format!("{row}|{row}")),
        (
            format!(r#"SELECT * FROM {read} JOIN (SELECT _id FROM {read}) b USING (_id) WHERE "$op" = 'I'"#),
            row.to_owned(),
        ),
    ] {
        let mut found: Vec<_> = sql.lines(&query).await.concat().split('|').map(str::to_owned).collect();
        // DataFusion puts a column of USING where its first alias by name has it.
        if query.contains("USING") {
            found.sort();
        }
        assert_eq!(found.join("|"), expected, "{query}");
    }
}

#[tokio::test]
async fn what_is_refused_planned_or_failed_consumes_nothing() {
    let Pair { sql, .. } = &with_events(3).await;
    let insert = |rest: &str| format!("INSERT INTO t SELECT _id FROM {rest}");
    refusals(
        sql,
        &[
            ("SELECT * FROM READ_STREAM(STREAM s)", "consume => false"),
            ("SELECT * FROM READ_SNAPSHOT(STREAM s)", "only a statement that writes"),
            ("EXPLAIN ANALYZE SELECT * FROM READ_STREAM(STREAM s)", "only a statement that writes"),
            (r#"SELECT "$stream_read_seq" FROM READ_STREAM(STREAM s, consume => false)"#, "only a consuming read"),
            (r#"SELECT "$offset" FROM READ_STREAM(STREAM s, consume => false)"#, "does not exist"),
            ("SELECT $op FROM READ_STREAM(STREAM s, consume => false)", "double quotes"),
            (&insert("READ_STREAM(STREAM s) LIMIT 1"), "LIMIT => 100"),
            (&insert("(SELECT * FROM READ_STREAM(STREAM s) OFFSET 1) x"), "discard"),
            (&insert("(SELECT (SELECT max(_id) FROM READ_STREAM(STREAM s)) AS _id LIMIT 0) x"), "discard"),
            (&insert("READ_STREAM(STREAM s, snapshot => true, LIMIT => 1)"), "always whole"),
            (&insert("READ_STREAM(STREAM s, LIMIT => -1)"), "not negative"),
            (&insert("READ_STREAM(STREAM s, consume => 1)"), "true or false"),
            (&insert("READ_STREAM(STREAM s, consum => false)"), "no option consum"),
            (&insert("READ_STREAM(STREAM s, consume => false, consume => true)"), "twice"),
            (&insert("READ_STREAM(STREAM nothing)"), "does not exist"),
            (&insert("READ_STREAM(STREAM s) UNION ALL SELECT _id FROM READ_SNAPSHOT(STREAM s)"), "same options"),
            ("INSERT INTO t SELECT _id, 1 / (2 - doc.n::INT) FROM READ_STREAM(STREAM s)", "division by zero"),
            ("CREATE TABLE u AS SELECT 1 / (2 - doc.n::INT) FROM READ_STREAM(STREAM s)", "division by zero"),
            ("CREATE TABLE t AS SELECT * FROM READ_STREAM(STREAM s)", "already exists"),
            ("ALTER STREAM s SET PARTITION 0 OFFSET 0", "Kafka"),
        ],
    )
    .await;
    for explained in ["", "INSERT INTO t ", "CREATE TABLE u AS "] {
        assert!(!sql.lines(&format!("EXPLAIN {explained}SELECT _id FROM READ_STREAM(STREAM s)")).await.is_empty());
    }
    sql.run("CREATE TABLE IF NOT EXISTS t AS SELECT * FROM READ_STREAM(STREAM s)").await;
    let prepared = sql.client().prepare(&insert("READ_STREAM(STREAM s, LIMIT => $1)")).await.unwrap();
    answers(sql, &[(UNREAD, "0; 1; 2"), ("SELECT count(*) FROM t", "0")]).await;
    assert_eq!(sql.client().execute(&prepared, &[&2i64]).await.unwrap(), 2);
    answers(sql, &[(UNREAD, "2"), ("SELECT id FROM t", "0; 1")]).await;
}

#[tokio::test]
async fn a_statement_consumes_one_whole_batch_however_it_uses_it() {
    let Pair { sql, .. } = &with_events(11).await;
    let read = "READ_STREAM(STREAM s, LIMIT => 2)";
    let numbered = format!(r#"SELECT _id, "$stream_read_seq", "$stream_row_number" FROM {read}"#);
    let position = "SELECT position FROM information_schema.streams";
    let before: String = sql.value(position).await;
    assert_eq!(written(sql, &format!("INSERT INTO t {numbered}")).await, 2);
    assert_ne!(sql.value::<String>(position).await, before);
    assert_eq!(
        written(sql, &format!("INSERT INTO t {numbered} UNION ALL SELECT _id, doc.n::INT, 0 FROM {read}")).await,
        4
    );
    answers(sql, &[("SELECT * FROM t ORDER BY id, b", "0|1|1; 1|1|2; 2|2|0; 2|2|1; 3|3|0; 3|2|2")]).await;

    let recursive = format!(
        "WITH RECURSIVE r AS (SELECT 0::BIGINT AS n UNION ALL SELECT n + 1 FROM r, {read} WHERE n < 2) SELECT * FROM r"
    );
    assert_eq!(written(sql, &format!("CREATE TABLE tree AS {recursive}")).await, 1 + 2 + 4);
    assert_eq!(written(sql, &format!("INSERT INTO t {numbered} WHERE false")).await, 0);
    assert_eq!(written(sql, &format!("DELETE FROM tree WHERE EXISTS (SELECT 1 FROM {read})")).await, 7);
    answers(sql, &[(UNREAD, "10")]).await;
}

#[tokio::test]
async fn rows_that_pass_through_unchanged_still_meet_their_columns() {
    let Pair { sql, .. } = &with_events(1).await;
    sql.run("CREATE TABLE u (a TEXT, b TEXT); CREATE TABLE strict (before JSON NOT NULL)").await;
    let read = "FROM READ_STREAM(STREAM s, consume => false)";
    for rest in [
        r#"SELECT _id, "$op""#,
        r#"SELECT "$op", _id"#,
        r#"(b, a) SELECT _id, "$op""#,
        "SELECT _id, _id",
        "SELECT _id",
        "SELECT *",
    ] {
        sql.run(&format!("INSERT INTO u {rest} {read}")).await;
    }
    answers(sql, &[("SELECT * FROM u", r#"0|I; I|0; I|0; 0|0; 0|NULL; 0|{"_id":0,"n":0}"#)]).await;
    sql.refuses(&format!(r#"INSERT INTO strict SELECT "$before" {read}"#), &["NOT NULL"]).await;
}

#[tokio::test]
async fn the_position_passes_between_statements_and_a_cdc_table() {
    let pair = with_events(3).await;
    let (sql, source) = (&pair.sql, pair.source("s"));
    let consume = "INSERT INTO t SELECT _id FROM READ_STREAM(STREAM s, LIMIT => 2)";
    sql.run(consume).await;
    sql.run("CREATE CDC TABLE c (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    sql.alter("c", "ATTACH STREAM s").await;
    sql.refuses(consume, &["attached to CDC table c", "consume => false"]).await;
    answers(sql, &[(UNREAD, "2")]).await;
    sql.alter("c", "DETACH STREAM").await;
    answers(sql, &[(UNREAD, "2")]).await;

    sql.run("ALTER CDC TABLE c ATTACH STREAM s; ALTER CDC TABLE c RESUME").await;
    insert_each(&source, 3..4).await;
    sql.run("SYNC CDC TABLE c; ALTER CDC TABLE c DETACH STREAM").await;
    insert_each(&source, 4..5).await;
    answers(sql, &[(consume, ""), ("SELECT id FROM t", "0; 1; 4"), (UNREAD, "")]).await;

    source.insert_one(doc! {"_id": 5}).await.unwrap();
    assert_eq!(written(sql, "CREATE TABLE whole AS SELECT * FROM READ_SNAPSHOT(STREAM s)").await, 6);
    sql.run("DROP STREAM s; CREATE STREAM s LOCATION = 'source' COLLECTION = 'app.s'").await;
    insert_each(&source, 6..7).await;
    answers(sql, &[(UNREAD, "6")]).await;
}

#[tokio::test]
async fn a_read_only_token_peeks_and_never_consumes() {
    let mut node = Node::default();
    node.token("full-token-0123456789").args(["--read-token", "read-token-0123456789"]);
    let (mongo, ()) = tokio::join!(Mongo::start(), node.start());
    let sql = node.sql().await;
    insert_each(&stream(&mongo, &sql, "s").await, 0..1).await;
    sql.run("CREATE TABLE t (id TEXT)").await;
    let reader = Sql::try_connect(node.postgres.number(), "read-token-0123456789").await.unwrap();
    let writes = [
        "INSERT INTO t SELECT _id FROM READ_STREAM(STREAM s)",
        "CREATE TABLE u AS SELECT * FROM READ_SNAPSHOT(STREAM s)",
        "DELETE FROM t",
        "TRUNCATE t",
        "DROP TABLE t",
        "CREATE VIEW v AS SELECT 1",
        "ALTER STREAM s SET PARTITION 0 OFFSET 0",
    ];
    refusals(&reader, &writes.map(|statement| (statement, "read-only token"))).await;
    answers(&reader, &[(UNREAD, "0")]).await;
}

#[tokio::test]
async fn skipped_messages_commit_with_the_read_and_only_the_latest_are_kept() {
    let (broker, node) = tokio::join!(Broker::start(), Node::started());
    let sql = node.sql().await;
    broker.put_topic("events", Topic::new(1));
    let messages: Vec<_> = (0..1_200).map(|n| format!("bad {n}")).chain([r#"{"n": 0}"#.to_owned()]).collect();
    broker.log("events", 0, |log| log.append(&messages.iter().map(String::as_str).collect::<Vec<_>>()));
    sql.run(&format!(
        "CREATE LOCATION k WITH (SOURCE = KAFKA, BROKERS = '{}'); CREATE TABLE t (n INT);
         CREATE STREAM s (n INT) LOCATION = 'k' TOPIC = 'events' TYPE = 'JSON' ON_ERROR = 'skip'",
        broker.address()
    ))
    .await;
    let kept = "SELECT count(*), min(origin), min(substr(data, 5)::INT) FROM information_schema.exceptions";
    sql.refuses("INSERT INTO t SELECT 1 / n FROM READ_STREAM(STREAM s, LIMIT => 0)", &["zero"]).await;
    answers(&sql, &[("SELECT * FROM READ_STREAM(STREAM s, consume => false, LIMIT => 0)", "0"), (kept, "0|NULL|NULL")])
        .await;
    let consume = "INSERT INTO t SELECT * FROM READ_STREAM(STREAM s, LIMIT => 0)";
    assert_eq!(written(&sql, consume).await, 1);
    assert!(sql.take_notices()[0].contains("skipped 1200 messages"));
    answers(
        &sql,
        &[
            (kept, "1000|s|200"),
            (&format!("ALTER STREAM s SET PARTITION 0 OFFSET 1190; {consume}; {kept}"), "1000|s|210"),
            (&format!("DROP STREAM s; {kept}"), "0|NULL|NULL"),
        ],
    )
    .await;
}
