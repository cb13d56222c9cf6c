//! JSON and `_id` against SQL values.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tailwater_model::ErrorKind;
use tailwater_sql::arrow::datatypes::DataType;
use tailwater_sql::{ScalarValue, untyped};

use crate::fixture::{ANN, Fixture};

async fn orders_where(cases: &[(&str, &str)]) {
    let queries: Vec<_> =
        cases.iter().map(|(test, _)| format!("SELECT _id FROM orders WHERE {test} ORDER BY doc._id")).collect();
    let cases: Vec<_> = queries.iter().zip(cases).map(|(sql, (_, ids))| (sql.as_str(), *ids)).collect();
    Fixture::shop(1).await.client(0).answers(&cases).await;
}

#[tokio::test]
async fn json_compares_by_value_inside_a_family() {
    orders_where(&[
        ("doc.amount = 9", "1; 4"),
        ("doc.amount = 19.99", "3"),
        ("doc.amount = 100.5::NUMERIC", "2"),
        ("10 < doc.amount", "2; 3"),
        ("NOT doc.amount > 10", "1; 4; 5"),
        ("doc.amount <> 9", "2; 3; 5"),
        ("doc.amount = '12'", "5"),
        ("doc.amount > -1 AND doc.amount <= 9", "1; 4"),
        ("doc.amount BETWEEN 10 AND 20", "3"),
        ("doc.amount NOT BETWEEN 10 AND 20", "1; 2; 4; 5"),
        ("doc.amount IN (9, 19.99, '12')", "1; 3; 4; 5"),
        ("doc.amount NOT IN (9, '12')", "2; 3"),
        ("doc.amount NOT IN (9, NULL)", ""),
        ("doc.amount = ANY (ARRAY[9, 12])", "1; 4"),
        ("doc.amount = NULL", ""),
        ("doc.amount IS DISTINCT FROM 9", "2; 3; 5; 10"),
        ("doc.amount IS NOT DISTINCT FROM NULL", "10"),
        ("doc._id < 3 AND doc.amount IS DISTINCT FROM 4 + 5 OR doc->>'user' IS NOT DISTINCT FROM 'u' AND TRUE", "2; 3"),
        ("doc._id IS DISTINCT FROM doc->'a'->'b' AND doc._id < 3", "1"),
        ("doc.amount > doc._id", "1; 2; 3; 4"),
        ("doc.status > 'paid'", "4"),
        ("doc.status LIKE 'pa%'", "1; 2; 4"),
        ("doc.customerId LIKE '65a1%'", "1"),
        ("doc.status ILIKE 'OPEN'", "3"),
        ("CASE doc.status WHEN 'open' THEN TRUE END", "3"),
        ("doc.rush = FALSE", "2"),
        (&format!("doc.customerId = '{ANN}'"), "1"),
        (&format!("doc.customerId IN ('{}', '7')", ANN.to_uppercase()), "1; 3"),
        ("doc.at > '2024-03-01'", "2"),
        ("doc.at IN ('2024-01-02T04:04:05+01:00')", "1"),
        ("doc.at = TIMESTAMP '2024-01-02 03:04:05'", "1"),
        ("doc.at = DATE '2024-06-01'", "2"),
        ("doc.at < now() - INTERVAL '1 day'", "1; 2"),
        (r#"doc.a = '{"b": 2.0}'::JSON"#, "2"),
        ("EXISTS (SELECT 1 FROM (VALUES (9.0), (19.99)) v(n) WHERE doc.amount = n)", "1; 3; 4"),
    ])
    .await;
}

#[tokio::test]
async fn id_is_matched_by_value() {
    orders_where(&[
        ("_id = '2'", "2"),
        ("_id = 2", "2"),
        ("_id = 2.0", "2"),
        ("' 2.0 ' = _id", "2"),
        (r#"_id = '{"$numberLong": "2"}'"#, "2"),
        (r#"_id = '"2"'"#, ""),
        ("_id IN ('1', 3, '3', '99', NULL)", "1; 3"),
        ("_id NOT IN ('1', '2', '3', '4')", "5; 10"),
        ("_id IN ('1', '2') AND _id IN ('2', '3')", "2"),
        ("_id = '1' OR doc.user = 'u'", "1; 3"),
        ("_id > 4", "5; 10"),
        ("_id > '4'", "5"),
        ("_id LIKE '1%'", "1; 10"),
        ("_id > '' AND _id LIKE '%0'", "10"),
        (r#"doc::TEXT LIKE '%Oslo%' OR doc.status::TEXT LIKE '"op%"'"#, "1; 3"),
        (r#"btrim(doc.status::TEXT, '"') = 'open' OR upper(doc.rush::TEXT) = 'TRUE'"#, "1; 3"),
        ("_id IN (SELECT * FROM (VALUES ('1'), ('2.0')))", "1; 2"),
    ])
    .await;
}

#[tokio::test]
async fn a_comparison_that_would_silently_miss_is_refused_with_the_right_spelling() {
    let (by_key, oid) = ("o.doc.customerId = c._id", format!(r#"_id = '{{"$oid":"{ANN}"}}'"#));
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    client
        .refuses(
            ErrorKind::Invalid,
            &[
                ("SELECT * FROM customers WHERE _id = 'abc'", r#"_id = '"abc"'"#),
                ("SELECT * FROM customers WHERE _id <> 'abc'", r#"_id = '"abc"'"#),
                ("SELECT * FROM customers WHERE _id IN ('7', 'abc')", r#"_id = '"abc"'"#),
                ("SELECT * FROM (SELECT max(_id) AS k FROM customers) WHERE k = 'a' || 'bc'", r#"_id = '"abc"'"#),
                (&format!("SELECT * FROM customers WHERE _id = '{ANN}'"), &oid),
                ("SELECT 1 FROM orders o JOIN customers c ON JSON_VALUE(o.doc.customerId) = c._id", by_key),
                ("SELECT 1 FROM orders o JOIN customers c ON c._id = o.doc->>'customerId'", by_key),
                ("SELECT 1 FROM customers WHERE _id IN (SELECT JSON_VALUE(doc.customerId) FROM orders)", by_key),
                ("SELECT 1 FROM (SELECT JSON_VALUE(doc.customerId) k FROM orders) JOIN customers ON k = _id", by_key),
                (
                    "SELECT 1 FROM (SELECT JSON_VALUE(doc.customerId) _id FROM orders) o JOIN customers USING (_id)",
                    by_key,
                ),
                ("SELECT 1 FROM orders WHERE doc.status::TEXT = 'paid'", "JSON_VALUE"),
                ("SELECT 1 FROM orders WHERE doc.status::TEXT <> ''", "JSON_VALUE"),
                ("SELECT 1 FROM orders WHERE doc.status::TEXT LIKE 'pa%'", "JSON_VALUE"),
                ("SELECT 1 FROM orders WHERE doc.status::TEXT ILIKE '%id'", "JSON_VALUE"),
                ("SELECT 1 FROM orders WHERE lower(trim(doc.status::TEXT)) IN ('paid')", "JSON_VALUE"),
                ("SELECT 1 FROM orders WHERE doc.at::TEXT BETWEEN '2024-01-01' AND '2025-01-01'", "JSON_VALUE"),
                ("SELECT CASE doc.status::TEXT WHEN 'paid' THEN 1 END FROM orders", "JSON_VALUE"),
                ("SELECT * FROM customers WHERE _id LIKE 'ab%'", "doc._id"),
                ("SELECT * FROM customers WHERE _id::TEXT = 'abc'", "doc._id"),
                ("SELECT * FROM customers WHERE upper(_id) = 'ABC'", "doc._id"),
                ("SELECT * FROM customers WHERE _id BETWEEN 'a' AND 'b'", "doc._id"),
                (&format!("SELECT * FROM customers WHERE _id >= '{ANN}'"), "doc._id"),
            ],
        )
        .await;
    assert_eq!(client.lines(&format!("SELECT doc.name FROM customers WHERE {oid}")).await, [r#""Ann""#]);
}

#[tokio::test]
async fn parameters_compare_as_their_values_do() {
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    let ids = ScalarValue::List(ScalarValue::new_list_nullable(&["1".into(), "3".into()], &DataType::Utf8));
    for (test, parameter, expected) in [
        ("_id = $1", ScalarValue::from("2"), "2"),
        ("_id = $1", ScalarValue::from(2i16), "2"),
        ("_id = $1", ScalarValue::Utf8(None), ""),
        ("_id = ANY ($1)", ids, "1 3"),
        ("doc.amount > $1", ScalarValue::from(50.0), "2"),
        ("doc.status IN ($1, 'x')", ScalarValue::Utf8View(Some("open".into())), "3"),
        ("doc[$1] = 'u'", ScalarValue::from("user"), "3"),
        ("doc.status = $1", ScalarValue::from("' OR TRUE --"), ""),
    ] {
        let found = client.try_lines(&format!("SELECT _id FROM orders WHERE {test} ORDER BY 1"), vec![parameter]).await;
        assert_eq!(found.map(|ids| ids.join(" ")).as_deref(), Ok(expected), "{test}");
    }
    let missed = client.try_lines("SELECT * FROM orders WHERE _id = $1", vec!["abc".into()]).await;
    assert!(missed.unwrap_err().to_string().contains(r#"'"abc"'"#));
}

#[tokio::test]
async fn a_parameter_with_no_type_takes_the_family_of_what_it_meets() {
    let list = |items: [&str; 2]| {
        ScalarValue::List(ScalarValue::new_list_nullable(&items.map(ScalarValue::from), &DataType::Utf8))
    };
    let shop = Fixture::shop(2).await;
    for (test, parameter, expected) in [
        ("doc.amount > $1", "50".into(), "2"),
        ("$1 = doc.amount", "19.99".into(), "3"),
        ("doc.amount BETWEEN $1 AND 1000", "1e2".into(), "2"),
        ("doc.amount <> $1", "9".into(), "2 3 5"),
        ("doc.amount IS DISTINCT FROM $1", "9".into(), "2 3 5 10"),
        ("doc.amount NOT IN ($1, 100.5)", "9".into(), "3 5"),
        ("doc.amount = ANY ($1)", list(["9", "12"]), "1 4 5"),
        ("doc.amount = ANY ($1::TEXT[])", list(["9", "12"]), "5"),
        ("doc.rush = $1", "true".into(), "1"),
        ("doc.status = $1", "open".into(), "3"),
        ("doc.customerId = $1", "7".into(), "2 3 4"),
        ("doc.customerId = $1::TEXT", "7".into(), "3"),
        ("doc.customerId IN ($1::INT)", "7".into(), "2 4"),
        ("_id = $1", "2".into(), "2"),
        ("_id = ANY ($1)", list(["1", "3"]), "1 3"),
        ("doc->>'amount' = $1 AND $1 || 'x' = '12x'", "12".into(), "5"),
    ] {
        for node in 0..2 {
            let sql = format!("SELECT _id FROM orders WHERE {test} ORDER BY doc._id");
            let found = shop.client(node).try_lines(&sql, vec![untyped(parameter.clone())]).await;
            assert_eq!(found.map(|ids| ids.join(" ")).as_deref(), Ok(expected), "{test}");
        }
    }
    let as_text = shop.client(0).try_lines("SELECT _id FROM orders WHERE doc.customerId = $1", vec!["7".into()]).await;
    assert_eq!(as_text.unwrap(), ["3"]);
}

/// Whole and half numbers in every BSON type, among strings, against the same numbers as plain doubles.
#[tokio::test]
async fn numbers_of_every_type_agree_with_doubles() {
    let mut random = StdRng::seed_from_u64(1);
    let numbers: Vec<Option<f64>> =
        (0..300).map(|_| random.random_bool(0.9).then(|| f64::from(random.random_range(-24..24)) / 2.0)).collect();
    let document = |(id, number): (usize, &Option<f64>)| {
        let value = match *number {
            None => r#""3""#.to_owned(),
            Some(number) => {
                let whole = [format!("{number}"), format!(r#"{{"$numberLong":"{number}"}}"#)];
                let any = [format!("{number:?}"), format!(r#"{{"$numberDecimal":"{number:.2}"}}"#)];
                if number.fract() == 0.0 && random.random() { whole } else { any }.choose(&mut random).unwrap().clone()
            }
        };
        format!(r#"{{"_id":{id},"n":{value}}}"#)
    };
    let fixture = Fixture::new(1, 64 << 20).await;
    fixture.create("t", numbers.iter().enumerate().map(document).collect::<Vec<_>>()).await;
    let client = fixture.client(0);
    let present = || numbers.iter().flatten().copied();
    for bound in [-7.5, 0.0, 3.0, 10.5] {
        let count = |test: fn(&f64, &f64) -> bool| present().filter(|number| test(number, &bound)).count();
        let counts = ["=", "<", ">="].map(|operator| format!("count(*) FILTER (WHERE doc.n {operator} {bound})"));
        let expected = format!("{}|{}|{}", count(f64::eq), count(f64::lt), count(f64::ge));
        assert_eq!(client.lines(&format!("SELECT {} FROM t", counts.join(", "))).await, [expected]);
    }
    let mut sorted: Vec<_> = present().collect();
    sorted.sort_by(f64::total_cmp);
    let groups: Vec<_> = sorted.chunk_by(f64::eq).map(|same| format!("{:?}|{}", same[0], same.len())).collect();
    let grouped = "SELECT doc.n::FLOAT8 AS f, count(*) FROM t WHERE doc.n > -99 GROUP BY doc.n ORDER BY doc.n";
    assert_eq!(client.lines(grouped).await, groups);
    let pairs: usize = sorted.chunk_by(f64::eq).map(|same| same.len().pow(2)).sum();
    for other in ["b.doc.n", "b.doc.n::FLOAT8", "b.doc.n::NUMERIC"] {
        let joined = format!("SELECT count(*) FROM t a JOIN t b ON a.doc.n = {other} WHERE b.doc.n > -99");
        assert_eq!(client.lines(&joined).await, [pairs.to_string()], "{other}");
        assert!(client.plan(&joined).await.contains("HashJoinExec"), "{other}");
    }
}
