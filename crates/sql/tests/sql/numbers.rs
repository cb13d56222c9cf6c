//! Overflow, rounding and the digits of decimals.

use tailwater_model::ErrorKind;
use tailwater_sql::ScalarValue;

use crate::fixture::Fixture;

const EXTREMES: [&str; 3] = [
    r#"{"_id":1,"int":2147483647,"long":9223372036854775807,"wide":"9e37","price":{"$numberDecimal":"1234567.89"},"double":19.99,"fine":{"$numberDecimal":"0.123456789012"}}"#,
    r#"{"_id":2,"int":-2147483648,"long":9223372036854775806,"wide":"8e37","price":{"$numberDecimal":"12345678901234567.89"},"double":0.30000000000000004,"fine":1e-12}"#,
    r#"{"_id":3,"int":1,"long":-9223372036854775808,"wide":"-9e37","price":0.1,"double":1234567.89,"fine":"0.500000000000000"}"#,
];

/// Makes a query run in stages, if `orders` has another leader than `t`.
const STAGED: &str = "(SELECT t.* FROM t JOIN orders USING (_id)) t";

async fn extremes(nodes: usize) -> Fixture {
    let fixture = Fixture::shop(nodes).await;
    fixture.create("t", EXTREMES).await;
    fixture.world().lead("t", nodes - 1);
    fixture
}

#[tokio::test]
async fn overflow_is_an_error_on_one_node_and_in_stages() {
    let cases = [
        ("doc.int::INT + doc._id::INT FROM t", "integer"),
        ("doc.int::INT - doc._id::INT FROM t", "integer"),
        ("doc.int::INT * doc.int::INT FROM t", "integer"),
        ("-doc.int::INT FROM t", "integer"),
        ("-doc.long::BIGINT FROM t", "bigint"),
        ("count(*) FROM t WHERE doc.long::BIGINT + 1 < 0", "bigint"),
        ("max(doc.long::BIGINT * 2) FROM t", "bigint"),
        ("count(*) FROM t GROUP BY ROLLUP (doc.long::BIGINT - 1)", "bigint"),
        ("_id FROM t ORDER BY doc.long::BIGINT + 1", "bigint"),
        ("lag(doc.long::BIGINT + 1) OVER (ORDER BY _id) FROM t", "bigint"),
        ("(SELECT max(doc.long::BIGINT) + 1 FROM t)", "bigint"),
        ("sum(doc.long::BIGINT) FROM t WHERE doc.long > 0", "bigint"),
        ("sum(doc.long::BIGINT) FROM t GROUP BY doc.long > 0", "bigint"),
        ("sum(DISTINCT doc.long::BIGINT) FROM t WHERE doc.long > 0", "bigint"),
        ("sum(DISTINCT doc.long::BIGINT), count(DISTINCT _id) FROM t GROUP BY doc.long > 0", "bigint"),
        ("sum(doc.long::BIGINT) OVER (ORDER BY _id) FROM t", "bigint"),
        ("sum(doc.long::BIGINT) OVER (ORDER BY _id ROWS 1 PRECEDING) FROM t", "bigint"),
        ("sum(DISTINCT doc.long::BIGINT) OVER (ORDER BY _id ROWS 1 PRECEDING) FROM t", "bigint"),
        ("sum(doc.wide::NUMERIC(38, 0)) FROM t WHERE doc.long > 0", "numeric"),
        ("sum(abs(doc.wide::NUMERIC(38, 0))) FROM t GROUP BY doc.int < 1e10", "numeric"),
        ("doc.wide::NUMERIC(38, 0) * 2 FROM t WHERE _id = 2", "numeric"),
    ];
    for (nodes, table) in [(1, "t"), (2, STAGED)] {
        let cases = cases.map(|(query, name)| {
            (format!("SELECT {}", query.replace("FROM t", &format!("FROM {table}"))), format!("{name} out of range"))
        });
        let cases: Vec<_> = cases.iter().map(|(sql, words)| (sql.as_str(), words.as_str())).collect();
        extremes(nodes).await.client(0).refuses(ErrorKind::BadValue, &cases).await;
    }
}

#[tokio::test]
async fn constants_overflow_too() {
    let cases = [
        "SELECT 9223372036854775807 + 1",
        "SELECT -(-9223372036854775807 - 1)",
        "SELECT 200::SMALLINT * 200::SMALLINT",
        "VALUES (4294967296 * 4294967296)",
        "SELECT 1 FROM t WHERE doc.long IN (9223372036854775807 + 1)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i * 2 FROM n WHERE i > 0) SELECT count(*) FROM n",
        "SELECT sum(TIMESTAMP '9999-01-01' - TIMESTAMP '1999-01-01') FROM generate_series(1, 100)",
    ];
    let fixture = extremes(1).await;
    let client = fixture.client(0);
    client.refuses(ErrorKind::BadValue, &cases.map(|sql| (sql, "out of range"))).await;
    let error = client.try_lines("SELECT $1 + 1", vec![i64::MAX.into()]).await.unwrap_err();
    assert_eq!(error.message, "bigint out of range");
    client.refuses(ErrorKind::BadValue, &[("SELECT 1 / 0", "division by zero")]).await;
}

#[tokio::test]
async fn a_result_that_fits_is_given_whatever_lies_on_the_way() {
    let cases = [
        ("sum(doc.long::BIGINT), sum(DISTINCT doc.long::BIGINT) FROM t", "9223372036854775805|9223372036854775805"),
        ("sum(doc.wide::NUMERIC(38, 0)) = 8e37 FROM t GROUP BY doc.int < 1e10", "true"),
        (
            "sum(doc.int::INT), sum(doc.int::INT) FILTER (WHERE doc.int > 0), sum(doc.no::INT) FROM t",
            "0|2147483648|NULL",
        ),
        ("sum(doc.int::INT + 1), sum(doc.int::INT + 2), avg(doc.int::INT) FROM t", "3|6|0.0"),
        ("sum(doc.int::INT) OVER (ORDER BY _id ROWS 1 PRECEDING) FROM t ORDER BY _id", "2147483647; -1; -2147483647"),
        ("sum(DISTINCT doc._id::INT / 2) OVER (ORDER BY _id ROWS 1 PRECEDING) FROM t ORDER BY _id", "0; 1; 1"),
        ("rank() OVER (ORDER BY _id) - rank() OVER (ORDER BY _id DESC) FROM t ORDER BY _id", "-2; 0; 2"),
        (
            "CASE WHEN doc.long < 0 THEN doc.long::BIGINT + 1 END FROM t ORDER BY 1 LIMIT 2",
            "-9223372036854775807; NULL",
        ),
        ("doc._id::INT / 2, count(*) FROM t GROUP BY ROLLUP (doc._id::INT / 2) ORDER BY 1", "0|1; 1|2; NULL|3"),
        ("doc._id::INT + NULL, DATE '2024-01-31' + 1 FROM t LIMIT 2 - 1", "NULL|2024-02-01"),
        (
            "extract(epoch FROM avg(TIMESTAMP '9970-01-01' - TIMESTAMP '1970-01-01')) FROM t, generate_series(1, 100)",
            "252455616000.0",
        ),
    ];
    for (nodes, table) in [(1, "t"), (2, STAGED)] {
        let cases =
            cases.map(|(query, rows)| (format!("SELECT {}", query.replace("FROM t", &format!("FROM {table}"))), rows));
        let cases: Vec<_> = cases.iter().map(|(sql, rows)| (sql.as_str(), *rows)).collect();
        extremes(nodes).await.client(0).answers(&cases).await;
    }
}

#[tokio::test]
async fn the_parts_of_a_difference_of_timestamps_are_as_in_postgres() {
    let parts =
        ["epoch", "day", "hour", "minute", "second"].map(|part| format!("extract({part} FROM span)")).join(", ");
    let sql =
        format!("SELECT {parts} FROM (SELECT TIMESTAMP '2024-01-02 03:04:05.5' - TIMESTAMP '2024-01-01' AS span)");
    assert_eq!(Fixture::shop(1).await.client(0).lines(&sql).await, ["97445.5|1|3|4|5"]);
}

#[tokio::test]
async fn decimals_and_their_literals_keep_every_digit() {
    let fixture = extremes(1).await;
    let client = fixture.client(0);
    client
        .answers(&[
            ("SELECT _id FROM t WHERE doc.price::NUMERIC = 1234567.89", "1"),
            ("SELECT _id FROM t WHERE doc.price::NUMERIC IN (1234567.89, 0.1) ORDER BY 1", "1; 3"),
            ("SELECT _id FROM t WHERE doc.price::NUMERIC BETWEEN 1234567.89 AND 1234567.89", "1"),
            ("SELECT _id FROM t WHERE doc.price = 12345678901234567.89", "2"),
            ("SELECT _id FROM t WHERE doc.long = 9223372036854775806.0", "2"),
            ("SELECT _id FROM t WHERE doc.price::NUMERIC + 0.2 = 0.3", "3"),
            ("SELECT a._id, b._id FROM t a JOIN t b ON a.doc.price::NUMERIC = b.doc.double::FLOAT8", "1|3"),
            ("SELECT doc.price::NUMERIC(12, 2) * 1.1 FROM t WHERE _id = 1", "1358024.679"),
            ("SELECT doc.double::FLOAT8::NUMERIC FROM t WHERE _id = 3", "1234567.8900000000"),
            (
                "SELECT 1234567.89::NUMERIC, -12345678901234567.89, 1.005::NUMERIC(3, 2)",
                "1234567.8900000000|-12345678901234567.89|1.01",
            ),
            ("SELECT 1e-20::FLOAT8 > 0::NUMERIC, '1e3'::NUMERIC(4, 0), 1.0 / 4", "true|1000|0.25"),
            ("SELECT (doc.double::FLOAT8 * 100)::INT, doc.double::NUMERIC::INT FROM t WHERE _id = 1", "1999|20"),
            ("SELECT 2.5::INT, 2.5::FLOAT8::INT, (-2.5)::NUMERIC::INT, TRY_CAST(1e30 AS INT)", "3|2|-3|NULL"),
        ])
        .await;
    let found = client.try_lines("SELECT _id FROM t WHERE doc.price::NUMERIC = $1", vec![1234567.89.into()]).await;
    assert_eq!(found.unwrap(), ["1"]);
}

#[tokio::test]
async fn numeric_with_no_scale_drops_no_digit_but_a_doubles_noise() {
    let fixture = extremes(1).await;
    let client = fixture.client(0);
    client
        .answers(&[
            ("SELECT doc.double::NUMERIC, (doc->>'double')::NUMERIC FROM t WHERE _id = 2", "0.3000000000|0.3000000000"),
            ("SELECT TRY_CAST(doc.fine AS NUMERIC) FROM t ORDER BY _id", "NULL; NULL; 0.5000000000"),
            (
                "SELECT doc.fine::NUMERIC(38, 10), doc.fine::NUMERIC(13, 12)::NUMERIC FROM t WHERE _id = 1",
                "0.1234567890|0.123456789012",
            ),
            ("SELECT round(doc.fine::NUMERIC, 2)::FLOAT8 FROM t ORDER BY _id", "0.12; 0.0; 0.5"),
            (
                "SELECT 0.000000000001::NUMERIC, '0.123456789012'::DECIMAL, NULL::NUMERIC",
                "0.000000000001|0.123456789012|NULL",
            ),
        ])
        .await;
    let refused = [
        "SELECT doc.fine::NUMERIC FROM t WHERE _id = 1",
        "SELECT JSON_VALUE(doc.fine)::NUMERIC FROM t WHERE _id = 2",
        "SELECT doc.fine::FLOAT8::NUMERIC FROM t WHERE _id = 2",
        "SELECT round(doc.fine::NUMERIC, 11) FROM t WHERE _id = 1",
    ];
    client.refuses(ErrorKind::BadValue, &refused.map(|sql| (sql, "Give the scale"))).await;
    let fine = ScalarValue::Decimal128(Some(1), 12, 12);
    assert_eq!(client.try_lines("SELECT $1::NUMERIC", vec![fine]).await.unwrap(), ["0.000000000001"]);
}
