//! `READ_STREAM` and `READ_SNAPSHOT`.

use super::Rig;

const PEEK: &str = "READ_STREAM(STREAM orders_changes, consume => false)";

#[tokio::test]
async fn the_reference_examples_run_and_events_have_their_shapes() {
    let rig = Rig::start(&[]).await;
    let Rig { source, sql, .. } = &rig;
    source.run("CREATE TABLE orders (order_id bigint PRIMARY KEY, customer_id int, body text)").await;
    source.run("ALTER TABLE orders ALTER body SET STORAGE EXTERNAL; INSERT INTO orders VALUES (1, 10, 'old')").await;
    sql.run("CREATE STREAM orders_changes LOCATION = 'source' TABLE = 'public.orders'").await;
    let snapshot = "READ_STREAM(STREAM orders_changes, consume => false, snapshot => true)";
    assert_eq!(sql.count(snapshot).await, 1);
    assert_eq!(sql.lines(&format!(r#"SELECT "$op", "$source_partition", * FROM {snapshot}"#)).await, ["R|0|1|10|old"]);

    let late = rig.postgres.sql().await;
    late.run("BEGIN; INSERT INTO orders VALUES (9, 90, 'late')").await;
    let first = "INSERT INTO orders VALUES (2, 20, repeat('b', 10000)); SELECT pg_current_xact_id()";
    let first: u64 = source.value(first).await;
    source
        .run("UPDATE orders SET order_id = 3 WHERE order_id = 1; UPDATE orders SET customer_id = 21 WHERE order_id = 2")
        .await;
    let shapes = format!(r#"SELECT "$stream_row_number", "$op", order_id, customer_id, length(body) FROM {PEEK}"#);
    let mut expected = vec!["1|I|2|20|10000", "2|D|1|NULL|NULL", "3|I|3|10|3", "4|U|2|21|10000"];
    assert_eq!(sql.lines(&shapes).await, expected);
    late.run("COMMIT").await;
    source.run("DELETE FROM orders WHERE order_id = 3").await;
    expected.extend(["5|I|9|90|4", "6|D|3|NULL|NULL"]);
    assert_eq!(sql.lines(&shapes).await, expected);

    let inspect = format!(r#"SELECT "$op", "$commit_ts", order_id, customer_id FROM {PEEK}"#);
    assert_eq!(sql.lines(&inspect).await, sql.lines(&inspect).await);
    assert_eq!(sql.rows(&format!("SELECT * FROM {PEEK} LIMIT 10")).await[0].len(), 3);
    let recent = r#""$commit_ts" BETWEEN now() - INTERVAL '1 hour' AND now() AND "$lsn" < "$commit_lsn""#;
    assert_eq!(sql.count(&format!("{PEEK} WHERE {recent}")).await, 6);
    let places = sql.rows(&format!(r#"SELECT "$lsn", "$commit_lsn", "$xid" FROM {PEEK}"#)).await;
    let column = |at: usize| places.iter().map(|row| row[at].as_ref().unwrap().parse().unwrap()).collect::<Vec<u64>>();
    assert!(column(1).is_sorted() && column(0)[4] < column(0)[0] && column(2)[0] == first, "{places:?}");

    // A read goes past its limit to the end of a transaction.
    sql.run("CREATE TABLE log (op TEXT, order_id BIGINT)").await;
    let consume = r#"INSERT INTO log SELECT "$op", order_id FROM READ_STREAM(STREAM orders_changes, LIMIT => 2)"#;
    for total in [4, 6, 6] {
        sql.run(consume).await;
        assert_eq!(sql.count("log").await, total);
    }
    rig.wait_on_source(&format!("bool_and(confirmed_flush_lsn - '0/0' > {}) FROM pg_replication_slots", column(1)[5]))
        .await;
    source.run("TRUNCATE orders").await;
    assert_eq!(sql.lines(&shapes).await, ["1|T|NULL|NULL|NULL"]);
    rig.wait_on_source("count(*) = 1 FROM pg_replication_slots").await;

    source.run("DROP TABLE orders").await;
    sql.run(consume).await;
    assert_eq!(sql.count("log").await, 7);
    sql.refuses(consume, &["was dropped"]).await;
}

#[tokio::test]
async fn a_consuming_snapshot_starts_a_stream_afresh_and_partitions_are_numbered() {
    let rig = Rig::start(&[]).await;
    let Rig { source, sql, .. } = &rig;
    let partition = |number: u32| format!("CREATE TABLE p{number} PARTITION OF orders FOR VALUES IN ({number})");
    source.run("CREATE TABLE orders (id int PRIMARY KEY, n int) PARTITION BY LIST (id)").await;
    source.run(&format!("{}; {}; INSERT INTO orders VALUES (1, 0)", partition(1), partition(2))).await;
    sql.run("CREATE STREAM orders_changes (id BIGINT) LOCATION = 'source' TABLE = 'orders'").await;
    let slot = rig.slot("orders").await;
    source.run(&format!("SELECT pg_drop_replication_slot('{slot}'); INSERT INTO orders VALUES (2, 0)")).await;
    sql.refuses(&format!("SELECT * FROM {PEEK}"), &["history lost", "READ_SNAPSHOT"]).await;
    sql.run("CREATE TABLE copy AS SELECT * FROM READ_SNAPSHOT(STREAM orders_changes)").await;
    assert_eq!(sql.lines("SELECT * FROM copy ORDER BY id").await, ["1", "2"]);

    source.run(&format!("{}; UPDATE orders SET id = 3 WHERE id = 1", partition(3))).await;
    source.run("UPDATE orders SET n = 1 WHERE id = 2; TRUNCATE p2; TRUNCATE orders").await;
    let events = sql.lines(&format!(r#"SELECT "$op", "$source_partition", * FROM {PEEK}"#)).await;
    assert_eq!(events, ["D|1|1", "I|3|3", "U|2|2", "T|2|NULL", "T|0|NULL"]);
}
