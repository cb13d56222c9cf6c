//! Every column type, from a table to each kind of client.

use std::error::Error;

use tailwater_cluster_tests::postgres::Postgres;
use tailwater_cluster_tests::{Node, Sql, literal, tailwater_command};
use tokio_postgres::types::{FromSql, Type};

/// A type, a value as Postgres prints it, the type on the wire, and the value in the command line's JSON.
const VALUES: [(&str, &str, Type, &str); 25] = [
    ("BOOLEAN", "t", Type::BOOL, "true"),
    ("SMALLINT", "-32768", Type::INT2, "-32768"),
    ("INTEGER", "2147483647", Type::INT4, "2147483647"),
    ("BIGINT", "9007199254740993", Type::INT8, "9007199254740993"),
    ("REAL", "0.1", Type::FLOAT4, "0.1"),
    ("DOUBLE PRECISION", "-Infinity", Type::FLOAT8, r#""-Infinity""#),
    ("NUMERIC(10, 2)", "19.90", Type::NUMERIC, "19.90"),
    ("NUMERIC", WIDE, Type::NUMERIC, WIDE),
    ("NUMERIC", "NaN", Type::NUMERIC, r#""NaN""#),
    ("TEXT", "it's é", Type::TEXT, r#""it's é""#),
    ("BYTEA", r"\x00ff", Type::BYTEA, "00ff"),
    ("DATE", "2024-02-29", Type::DATE, r#""2024-02-29""#),
    ("DATE", "-infinity", Type::DATE, r#""-infinity""#),
    ("TIME", "24:00:00", Type::TIME, r#""24:00:00""#),
    ("TIMESTAMP", "0044-03-15 12:00:00.000001 BC", Type::TIMESTAMP, "12:00:00.000001"),
    ("TIMESTAMPTZ", "2024-01-02 03:04:05.5+00", Type::TIMESTAMPTZ, "03:04:05.5"),
    ("TIMESTAMPTZ", "infinity", Type::TIMESTAMPTZ, r#""infinity""#),
    ("INTERVAL", "1 year -3 days +04:05:06.7", Type::INTERVAL, "-3 days"),
    ("UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", Type::UUID, r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    ("JSON", r#"{"a":[1,null]}"#, Type::JSON, r#"{"a":[1,null]}"#),
    ("INTEGER[]", "{1,NULL}", Type::INT4_ARRAY, "[1,null]"),
    ("TEXT[]", r#"{"a b","NULL",""}"#, Type::TEXT_ARRAY, r#"["a b","NULL",""]"#),
    ("INTEGER[][]", "{{1,2},{3,4}}", Type::TEXT, "[[1,2],[3,4]]"),
    ("NUMERIC[]", "{1.5,0.333333333333333}", Type::NUMERIC_ARRAY, "[1.5,0.333333333333333]"),
    (
        "UUID[]",
        "{00000000-0000-0000-0000-000000000001}",
        Type::UUID_ARRAY,
        r#"["00000000-0000-0000-0000-000000000001"]"#,
    ),
];
const WIDE: &str = "-123456789012345678901234567890123456789012.000000000000000000010";

/// The table `t`, with one row of [`VALUES`].
async fn fill(sql: &Sql) {
    let columns = VALUES.iter().enumerate().map(|(number, (declared, ..))| format!("c{number} {declared}"));
    sql.run(&format!("CREATE TABLE t ({})", columns.collect::<Vec<_>>().join(", "))).await;
    sql.run(&format!("INSERT INTO t VALUES ({})", VALUES.map(|(_, text, ..)| literal(text)).join(", "))).await;
}

struct Binary(Vec<u8>);

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, bytes: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(bytes.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[tokio::test]
async fn each_type_is_stored_copied_and_sent_on_the_postgres_wire_unchanged() {
    let node = Node::started().await;
    let sql = node.sql().await;
    fill(&sql).await;
    sql.run("CREATE TABLE copied AS SELECT * FROM t; CREATE VIEW shown AS SELECT * FROM copied").await;
    for table in ["t", "copied", "shown"] {
        let query = format!("SELECT * FROM {table}");
        assert_eq!(sql.rows(&query).await, [VALUES.map(|(_, text, ..)| Some(text.to_owned()))], "{table}");
        let row = sql.client().query_one(&query, &[]).await.unwrap();
        let types: Vec<_> = row.columns().iter().map(|column| column.type_().clone()).collect();
        assert_eq!(types, VALUES.map(|(_, _, sent, _)| sent), "{table}");

        let binary = |column: &str| row.get::<_, Binary>(column).0;
        assert_eq!(binary("c8"), [0, 0, 0, 0, 0xC0, 0, 0, 0]);
        assert_eq!(binary("c12"), i32::MIN.to_be_bytes());
        assert_eq!(binary("c16"), i64::MAX.to_be_bytes());
        assert_eq!(binary("c18"), 0xa0eebc99_9c0b_4ef8_bb6d_6bb9bd380a11_u128.to_be_bytes());
    }
}

#[tokio::test]
async fn each_type_reaches_the_command_line_through_grpc() {
    let node = Node::started().await;
    fill(&node.sql().await).await;
    let print = |format: &str| {
        let arguments = ["sql", "--server", &node.name(), "--format", format, "-e", "SELECT * FROM t"];
        let output = tailwater_command().args(arguments).output().unwrap();
        assert!(output.status.success(), "{format}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let json = print("json");
    let members: std::collections::HashMap<String, &serde_json::value::RawValue> = serde_json::from_str(&json).unwrap();
    for (number, (declared, .., expected)) in VALUES.iter().enumerate() {
        let found = members[&format!("c{number}")].get();
        // Only a part is given of the strings that have several usual spellings.
        let is_part = matches!(*declared, "BYTEA" | "TIMESTAMP" | "TIMESTAMPTZ" | "INTERVAL");
        assert!(found == *expected || is_part && found.contains(expected), "{declared}: {found}");
    }
    for format in ["table", "csv"] {
        let text = print(format);
        assert!([WIDE, "-infinity", "24:00:00"].iter().all(|value| text.contains(value)), "{text}");
    }
}

#[tokio::test]
async fn a_number_that_is_written_out_keeps_its_digits() {
    let node = Node::started().await;
    let sql = node.sql().await;
    let numbers = ["0.12345678901234567890123", "12345678901234567890123", "19.99", WIDE];
    sql.run("CREATE TABLE t (id INT, n NUMERIC)").await;
    for (id, number) in numbers.iter().enumerate() {
        sql.run(&format!("INSERT INTO t VALUES ({id}, {number})")).await;
    }
    assert_eq!(sql.lines("SELECT n FROM t ORDER BY id").await, numbers);
    sql.run("DELETE FROM t WHERE n::DOUBLE PRECISION < 1").await;
    assert_eq!(sql.lines("SELECT sum(n) FROM t").await, ["12345678901234567890142.9900000000"]);
}

#[tokio::test]
async fn a_stream_gives_what_arrow_cannot_hold_as_a_table_does() {
    let (node, postgres) = tokio::join!(Node::started(), Postgres::started(&[]));
    let (sql, source) = (node.sql().await, postgres.sql().await);
    source.run("CREATE TABLE t (id int PRIMARY KEY, n numeric, grid int[])").await;
    sql.run(&postgres.location("source")).await;
    sql.run("CREATE STREAM s LOCATION = 'source' TABLE = 'public.t'").await;
    source.run("INSERT INTO t VALUES (1, 1 / 3.0, '{{1},{2}}'), (2, 'NaN', '{3}')").await;

    let expected = source.lines("SELECT n, grid FROM t ORDER BY id").await;
    assert_eq!(sql.lines("SELECT n, grid::TEXT FROM READ_STREAM(STREAM s, consume => false)").await, expected);
    sql.refuses("SELECT grid FROM READ_STREAM(STREAM s, consume => false)", &["grid::TEXT"]).await;
    sql.run("CREATE TABLE taken AS SELECT id, n, grid::TEXT FROM READ_STREAM(STREAM s) WHERE id > 0").await;
    assert_eq!(sql.lines("SELECT n, grid FROM taken ORDER BY id").await, expected);
}
