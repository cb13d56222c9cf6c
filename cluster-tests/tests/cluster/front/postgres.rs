mod clients;

use std::time::Duration;

use bson::doc;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::{Mongo, Node, PATIENCE};
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use super::ENDLESS;
use super::program::{conninfo, program, psql, run};
use super::wire::Wire;

#[tokio::test]
async fn psql_runs_several_statements_and_shows_notices_codes_and_hints() {
    let node = Node::started().await;
    let options = "options='-c statement_timeout=1h --max-staleness=5s'";
    let ran = run(psql(&node, options, &["SELECT 1; SHOW max_staleness", "", "SHOW statement_timeout"])).await;
    assert_eq!((ran.stderr.as_str(), ran.stdout.as_str()), ("", "1\n5s\n1h\n"));

    let ran = run(psql(&node, "", &["ROLLBACK; SELECT 1; SET no_such = 1; SELECT 2"])).await;
    assert_eq!(ran.fails(&["NOTICE:", "ERROR:  42704", "no_such", "HINT:"]).stdout, "ROLLBACK\n1\n");
    run(psql(&node, "options='-c max_staleness=soon'", &["SELECT 1"])).await.fails(&["max_staleness"]);
}

#[tokio::test]
async fn values_read_as_postgres_writes_them() {
    let node = Node::started().await;
    let sql = node.sql().await;
    for (expression, text) in [
        ("true", "t"),
        ("1.0::DOUBLE", "1"),
        ("'-inf'::DOUBLE", "-Infinity"),
        ("'-0.05'::DECIMAL(38, 30)", "-0.050000000000000000000000000000"),
        ("decode('00ff', 'hex')", "\\x00ff"),
        ("to_timestamp_millis(-1)", "1969-12-31 23:59:59.999+00"),
        ("to_timestamp_seconds(253402300800)", "10000-01-01 00:00:00+00"),
        ("to_timestamp_seconds(-62135596801)", "0001-12-31 23:59:59+00 BC"),
        ("INTERVAL '14 months -3 days 4.5 seconds'", "1 year 2 mons -3 days +00:00:04.5"),
        ("TIMESTAMP '2024-02-29 01:02:03'", "2024-02-29 01:02:03"),
        ("NULL::INTERVAL", "NULL"),
        (r#"['a b', NULL, 'null', '', '"\']"#, r#"{"a b",NULL,"null","","\"\\"}"#),
        ("[[1], [2]]", "{{1},{2}}"),
    ] {
        assert_eq!(sql.lines(&format!("SELECT {expression}")).await, [text], "{expression}");
    }
}

#[tokio::test]
async fn psycopg_works_as_it_comes() {
    let (node, mongo) = tokio::join!(Node::started(), Mongo::start());
    let documents = [doc! { "_id": 1, "total": 5, "tags": ["a"] }, doc! { "_id": 2, "total": 50.5, "who": "O'Neil" }];
    mongo.create_collection("app.orders").await.insert_many(documents).await.unwrap();
    let script = include_str!("psycopg_session.py");
    run(program("python", &["-c", script, &conninfo(&node, ""), mongo.url()])).await.ok();
}

#[tokio::test]
async fn portals_give_their_rows_in_parts_side_by_side() {
    let node = Node::started().await;
    let config = format!("host=127.0.0.1 port={} user=anyone", node.postgres.number());
    let (mut client, connection) = tokio_postgres::connect(&config, NoTls).await.unwrap();
    tokio::spawn(connection);
    let transaction = client.transaction().await.unwrap();
    let query = "SELECT n FROM generate_series(1, 20000) AS s(n) WHERE n > $1 ORDER BY n";
    let (all, few) = (transaction.bind(query, &[&0_i64]).await, transaction.bind(query, &[&19_997_i64]).await);
    let (all, few) = (all.unwrap(), few.unwrap());
    let fetch = async |portal, rows| -> Vec<i64> {
        transaction.query_portal(portal, rows).await.unwrap().iter().map(|row| row.get(0)).collect()
    };
    assert_eq!(fetch(&all, 2).await, [1, 2]);
    assert_eq!(fetch(&few, 2).await, [19_998, 19_999]);
    assert_eq!(fetch(&all, 10_000).await, (3..=10_002).collect::<Vec<_>>());
    assert_eq!(fetch(&few, 2).await, [20_000]);
    assert_eq!(fetch(&few, 2).await, [0; 0]);
    assert_eq!(fetch(&all, 0).await, (10_003..=20_000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_cancel_request_ends_the_statement_and_not_the_session() {
    let node = Node::started().await;
    let sql = node.sql().await;
    // A request that comes before the statement has begun does nothing, so it is repeated.
    let cancel = async {
        loop {
            sql.client().cancel_token().cancel_query(NoTls).await.unwrap();
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let error = tokio::select! {
        ended = tokio::time::timeout(PATIENCE, sql.client().simple_query(ENDLESS)) => ended.unwrap().unwrap_err(),
        () = cancel => unreachable!(),
    };
    assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED));
    tailwater_cluster_tests::eventually("an answer", async || sql.try_value::<u8>("SELECT 1").await).await;
}

#[tokio::test]
async fn after_an_error_everything_up_to_sync_is_passed_over() {
    let node = Node::started().await;
    let mut wire = Wire::logged_in(&node).await;
    let run_unnamed = [(b'B', &[0; 8][..]), (b'D', b"P\0"), (b'E', &[0; 5]), (b'S', b"")];
    for (parse, types) in [(&b"\0SELEC\0\0\0"[..], "EZ"), (b"\0SELECT 1\0\0\0", "12TDCZ"), (b"\0\0\0\0", "12nIZ")] {
        assert_eq!(wire.exchange(&[&[(b'P', parse)], &run_unnamed[..]].concat()).await.types, types);
    }
    assert!(wire.exchange(&[(b'Q', b"SELECT '\xe9'\0")]).await.text.contains("not UTF-8"));
}

#[tokio::test]
async fn parameters_take_infinite_dates_and_postgres_spellings() {
    let node = Node::started().await;
    let mut wire = Wire::logged_in(&node).await;
    let (date, timestamp, interval, double) = (1082_u32, 1114, 1186, 701);
    let cases: [(_, _, &[u8], _); _] = [
        (date, 1, &i32::MIN.to_be_bytes(), "-infinity"),
        (timestamp, 1, &i64::MAX.to_be_bytes(), "infinity"),
        (timestamp, 0, b"-infinity", "-infinity"),
        (date, 0, b"0044-03-15 BC", "0044-03-15 BC"),
        (interval, 0, b"P1DT2H", "1 day 02:00:00"),
        (interval, 0, b"3 days -01:02:03", "3 days -01:02:03"),
        (double, 0, b"1e21", "1e+21"),
    ];
    for (oid, binary, value, expected) in cases {
        let parse = [b"\0SELECT $1\0\0\x01", &oid.to_be_bytes()[..]].concat();
        let bind = [&[0, 0, 0, 1, 0, binary, 0, 1][..], &(value.len() as u32).to_be_bytes(), value, &[0, 0]].concat();
        let answer = wire.exchange(&[(b'P', &parse), (b'B', &bind), (b'E', &[0; 5]), (b'S', b"")]).await;
        assert!(answer.types == "12DCZ" && answer.text.contains(expected), "{expected}: {answer:?}");
    }
    assert_eq!(node.sql().await.lines("SELECT quote_ident('A b')").await, ["\"A b\""]);
}

#[tokio::test]
async fn damaged_messages_and_values_get_an_error_and_the_session_goes_on() {
    let node = Node::started().await;
    let mut wire = Wire::logged_in(&node).await;
    let mut random = StdRng::seed_from_u64(1);
    let mut bytes = |alphabet: &[u8]| -> Vec<u8> {
        (0..random.random_range(0..24)).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect()
    };
    // bytea, int4, date, timestamptz, interval, numeric, and arrays of int4 and of numeric.
    for oid in [17_u32, 23, 1082, 1184, 1186, 1700, 1007, 1231] {
        let parse = [b"\0SELECT $1\0\0\x01", &oid.to_be_bytes()[..]].concat();
        assert_eq!(wire.exchange(&[(b'P', &parse), (b'S', b"")]).await.types, "1Z");
        for binary in [0, 1].repeat(50) {
            let value = bytes(if binary == 1 { b"\0\0\0\0\x01\x7f\x80\xff" } else { b"0199.-e{},\"\\x" });
            let bind = [&[0, 0, 0, 1, 0, binary, 0, 1][..], &(value.len() as u32).to_be_bytes(), &value, &[0, 0]];
            let answer = wire.exchange(&[(b'B', &bind.concat()), (b'E', &[0; 5]), (b'S', b"")]).await;
            assert!(answer.types.ends_with('Z'), "{oid} {value:?}: {answer:?}");
        }
    }
    for tag in b"PBDECp?".repeat(50) {
        let body = bytes(b"\0\0\0\x01SP\xff");
        assert!(wire.exchange(&[(tag, &body), (b'S', b"")]).await.types.ends_with('Z'), "{tag} {body:?}");
    }
    assert_eq!(wire.exchange(&[(b'Q', b"SELECT 1\0")]).await.types, "TDCZ");
    assert!(!node.log().contains("panicked"));
}
