//! Every column type through the Rust SDK, in as a parameter and out again.

use chrono::{NaiveDate, NaiveTime};
use serde_json::json;
use tailwater_client::{ErrorKind, Interval, Request, Value};
use tailwater_cluster_tests::Node;

fn numeric(digits: &str) -> Value {
    Value::Numeric(digits.to_owned())
}

/// A column type, a literal, and the value that the literal means.
fn cases() -> Vec<(&'static str, &'static str, Value)> {
    let day = NaiveDate::from_ymd_opt(1969, 12, 31).unwrap();
    let time = NaiveTime::from_hms_micro_opt(23, 59, 58, 123_456).unwrap();
    let uuid = Value::Uuid("123e4567-e89b-12d3-a456-426614174000".parse().unwrap());
    let long = "123456789012345678901234567890123456789012345.678900";
    let interval = Interval { months: 14, days: -3, microseconds: 1_500_000 };
    vec![
        ("BOOLEAN", "true", true.into()),
        ("SMALLINT", "-32768", i16::MIN.into()),
        ("BIGINT", "9223372036854775807", i64::MAX.into()),
        ("REAL", "0.25", 0.25f32.into()),
        ("DOUBLE PRECISION", "'-Infinity'", f64::NEG_INFINITY.into()),
        ("NUMERIC(30, 4)", "-12345678901234567890123456.7890", numeric("-12345678901234567890123456.7890")),
        ("NUMERIC", "'123456789012345678901234567890123456789012345.678900'", numeric(long)),
        ("NUMERIC", "'NaN'", numeric("NaN")),
        ("TEXT", "'it''s é'", "it's é".into()),
        ("BYTEA", r"'\x00ff'", vec![0, 255].into()),
        ("DATE", "'1969-12-31'", day.into()),
        ("DATE", "'infinity'", "infinity".into()),
        ("TIME", "'23:59:58.123456'", time.into()),
        ("TIME", "'24:00:00'", "24:00:00".into()),
        ("TIMESTAMP", "'1969-12-31 23:59:58.123456'", day.and_time(time).into()),
        ("TIMESTAMPTZ", "'1970-01-01 01:59:58.123456+02'", day.and_time(time).and_utc().into()),
        ("TIMESTAMPTZ", "'-infinity'", "-infinity".into()),
        ("INTERVAL", "'14 months -3 days 1.5 seconds'", interval.into()),
        ("UUID", "'123e4567-e89b-12d3-a456-426614174000'", uuid.clone()),
        ("JSON", r#"'{"a": [9007199254740993, null]}'"#, json!({ "a": [9_007_199_254_740_993_i64, null] }).into()),
        ("INTEGER[]", "ARRAY[1, NULL]", Value::array([Some(1), None])),
        ("TEXT[]", "'{}'", Value::Array(Vec::new())),
        ("NUMERIC(5, 2)[]", "ARRAY[1.5, -20]", Value::array([numeric("1.50"), numeric("-20.00")])),
        ("NUMERIC[]", "'{1.50,NaN}'", Value::array([numeric("1.50"), numeric("NaN")])),
        ("UUID[]", "ARRAY['123e4567-e89b-12d3-a456-426614174000']", Value::array([uuid])),
    ]
}

#[tokio::test]
async fn each_type_is_the_same_from_a_literal_and_from_a_parameter() {
    let node = Node::started().await;
    let client = node.try_client().await.unwrap();
    let mut wrong = Vec::new();
    for (index, (column_type, literal, value)) in cases().into_iter().enumerate() {
        let read = async {
            client.execute(format!("CREATE TABLE t{index} (n INT, v {column_type})")).await?;
            client.execute(format!("INSERT INTO t{index} VALUES (1, {literal})")).await?;
            let insert = Request::new(format!("INSERT INTO t{index} VALUES (2, $1), (3, $2)"));
            assert_eq!(client.execute(insert.bind(value.clone()).bind(Value::Null)).await?.row_count(), Some(2));
            let output = client.execute(format!("SELECT v FROM t{index} ORDER BY n")).await?;
            assert_eq!(output.rows::<serde_json::Value>()?.len(), 3);
            output.values()
        };
        let read = read.await;
        if read != Ok(vec![vec![value.clone()], vec![value], vec![Value::Null]]) {
            wrong.push(format!("{column_type} {literal}: {read:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn an_array_takes_mixed_numbers_and_a_bad_parameter_is_named() {
    let node = Node::started().await;
    let client = node.try_client().await.unwrap();
    let select = async |value: Value| client.execute(Request::new("SELECT $1, $2").bind(1).bind(value)).await?.values();
    let mixed = select(Value::array([2.into(), numeric("0.25"), Value::Null])).await.unwrap();
    assert_eq!(mixed[0][1], Value::array([numeric("2.00"), numeric("0.25"), Value::Null]));
    for bad in [
        numeric("12,5"),
        Value::array([Value::Int(1), "a".into()]),
        Value::array([Value::array([1])]),
        Interval { microseconds: i64::MAX, ..Interval::default() }.into(),
    ] {
        let error = select(bad).await.unwrap_err();
        assert!(error.kind == ErrorKind::BadValue && error.message.contains("$2"), "{error}");
    }
    assert_eq!(select(Value::Array(vec![Value::Null; 1_000_000])).await.unwrap_err().kind, ErrorKind::LimitExceeded);
}
