//! Paths, casts, grouping and the rest of what can be done with JSON.

use tailwater_model::ErrorKind;
use tailwater_sql::{Output, is_json};

use crate::fixture::{ANN, Fixture};

/// Queries that must give the same on one node and across several.
pub const RELATIONAL: &[(&str, &str)] = &[
    (
        "SELECT o._id, c.doc.name FROM orders o JOIN customers c ON o.doc.customerId = c._id ORDER BY 1",
        r#"1|"Ann"; 2|"Bob"; 3|"Cy"; 4|"Bob""#,
    ),
    (
        "SELECT c.doc.name, count(o._id) FROM customers c LEFT JOIN orders o ON c.doc._id = o.doc.customerId \
         GROUP BY c.doc.name ORDER BY c.doc.name",
        r#""Ann"|1; "Bob"|2; "Cy"|1; "Di"|0"#,
    ),
    (
        "SELECT count(*), count(o.doc.status), count(c.doc.name) FROM orders o FULL JOIN customers c ON o.doc.customerId = c._id",
        "7|5|5",
    ),
    (
        "SELECT doc.name FROM customers c WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.doc.customerId = c._id)",
        r#""Di""#,
    ),
    (
        "SELECT doc.name, (SELECT count(*) FROM orders o WHERE o.doc.customerId = c.doc._id) FROM customers c ORDER BY 1",
        r#""Ann"|1; "Bob"|2; "Cy"|1; "Di"|0"#,
    ),
    ("SELECT count(*) FROM orders WHERE doc.customerId IN (SELECT _id FROM customers WHERE doc.tier = 2)", "3"),
    (
        "SELECT doc.name FROM customers WHERE _id NOT IN (SELECT doc.customerId FROM orders WHERE doc.amount > 0)",
        r#""Di""#,
    ),
    ("SELECT count(*) FROM orders WHERE doc._id < (SELECT max(doc.tier) FROM customers)", "1"),
    (
        "SELECT doc._id AS n FROM orders WHERE doc._id < 3 UNION SELECT doc.tier FROM customers ORDER BY n",
        "1; 2.0; NULL",
    ),
    ("SELECT count(*) FROM (SELECT doc FROM orders UNION ALL SELECT doc FROM customers) WHERE doc.name IS NULL", "6"),
    ("SELECT doc._id FROM orders INTERSECT SELECT doc.tier FROM customers ORDER BY 1", "1; 2"),
    ("SELECT doc._id FROM orders EXCEPT SELECT doc.tier FROM customers ORDER BY 1", "3; 4; 5; 10"),
    (
        "WITH o AS (SELECT doc.customerId AS id FROM orders), c AS (SELECT doc._id AS id, doc.name FROM customers) \
         SELECT name, count(*) FROM o JOIN c USING (id) GROUP BY name ORDER BY 2 DESC, 1 LIMIT 2",
        r#""Bob"|2; "Ann"|1"#,
    ),
    (
        "SELECT o._id, rank() OVER (PARTITION BY o.doc.customerId ORDER BY o.doc.amount) FROM orders o, customers c \
         WHERE c._id = '7' AND o.doc.customerId = c._id ORDER BY 1",
        "2|2; 4|1",
    ),
    (
        "SELECT c.doc.name, sum(item.qty::INT) FROM orders o JOIN customers c ON o.doc.customerId = c._id \
         CROSS JOIN UNNEST(JSON_ARRAY_ELEMENTS(o.doc.items)) AS item GROUP BY 1 ORDER BY 1",
        r#""Ann"|3; "Bob"|3"#,
    ),
    (
        "WITH RECURSIVE n(i) AS (SELECT count(*) FROM customers UNION ALL SELECT i + 1 FROM n JOIN orders ON doc._id = i) \
         SELECT max(i) FROM n",
        "6",
    ),
    ("SELECT count(*) FROM orders, customers, information_schema.locations", "0"),
    ("SELECT count(*) FROM orders, customers, generate_series(1, 2)", "48"),
];

#[tokio::test]
async fn joins_subqueries_and_set_operations_go_by_value() {
    Fixture::shop(1).await.client(0).answers(RELATIONAL).await;
}

#[tokio::test]
async fn paths_lead_to_fields() {
    let shop = Fixture::shop(1).await;
    shop.client(0)
        .answers(&[
            ("SELECT * FROM customers WHERE doc.name = 'Bob'", r#"7|{"_id":7.0,"name":"Bob","tier":2}"#),
            ("SELECT _id, doc._id FROM customers WHERE doc.tier = 2 ORDER BY doc.name", r#"7|7.0; "7"|"7""#),
            ("SELECT doc.ship.City, doc.ship.city, DOC.ship['City'] FROM orders WHERE _id = '1'", r#""Oslo"|NULL|"Oslo""#),
            (r#"SELECT doc."a.b", doc.a.b, doc['a'].b, (doc).a.b FROM orders WHERE _id = '2'"#, "1|2|2|2"),
            ("SELECT doc.items[0].sku, doc.items[1]['qty'], doc.items[2], doc.items[0]._id FROM orders WHERE _id = '1'", r#""a"|1|NULL|5"#),
            ("SELECT doc->'items'->0->>'sku', doc->>'ship', doc.ship->'City' FROM orders WHERE _id = '1'", r#"a|{"City":"Oslo"}|"Oslo""#),
            ("SELECT public.orders.doc.user, orders.doc.user, doc.select, doc.null FROM public.orders WHERE _id = '3'", r#""u"|"u"|NULL|NULL"#),
            ("SELECT doc.status, doc.status IS NULL, doc.nothing IS NULL, doc->>'status' FROM orders WHERE _id = '5'", "null|false|true|NULL"),
            ("SELECT doc.amount['$numberDecimal'] FROM orders WHERE _id = '3'", r#""19.99""#),
            ("SELECT doc.a.b, doc.a FROM orders WHERE _id = 2", r#"2|{"b":2}"#),
            (r#"SELECT j.a.b.c.d.E."f g" FROM (SELECT '{"a":{"b":{"c":{"d":{"E":{"f g":1}}}}}}'::JSON AS j)"#, "1"),
            ("SELECT doc[k] FROM orders, (VALUES ('amount'), ('status')) v(k) WHERE _id = '1' ORDER BY k", r#"9; "paid""#),
            ("SELECT s.City FROM (SELECT doc.ship AS s FROM orders) WHERE s IS NOT NULL", r#""Oslo""#),
            (r#"SELECT '{"a":[1,{"b":2}]}'::JSON->'a'->1->'b'"#, "2"),
        ])
        .await;
}

#[tokio::test]
async fn columns_are_named_after_fields_and_marked_as_json() {
    let sql = "SELECT _id, doc._id, doc.ship.City, doc.amount::TEXT, doc->>'k', JSON_VALUE(doc.a), 1, 1 FROM orders";
    let outcome = Fixture::shop(1).await.client(0).start(sql, Vec::new()).await.unwrap();
    let Output::Rows { schema, .. } = outcome.output else { panic!("there are no rows") };
    let columns: Vec<_> = schema.fields().iter().map(|field| (field.name().as_str(), is_json(field))).collect();
    let text = |name| (name, false);
    assert_eq!(
        columns,
        [
            text("_id"),
            ("_id", true),
            ("City", true),
            text("amount"),
            text("k"),
            text("json_value"),
            text("1"),
            text("1")
        ]
    );
}

#[tokio::test]
async fn json_value_and_casts_give_scalars() {
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    client
        .answers(&[
            (
                "SELECT JSON_VALUE(doc.customerId), JSON_VALUE(doc.status), JSON_VALUE(doc.rush), JSON_VALUE(doc.items), \
                 JSON_VALUE(doc.ship) FROM orders WHERE _id = '1'",
                &format!("{ANN}|paid|true|NULL|NULL"),
            ),
            ("SELECT JSON_VALUE(_id) FROM customers WHERE doc.name = 'Ann'", ANN),
            ("SELECT _id FROM orders WHERE JSON_VALUE(doc.amount)::DOUBLE PRECISION > 100", "2"),
            ("SELECT round(sum(doc.amount::DOUBLE PRECISION), 2) FROM orders", "150.49"),
            ("SELECT sum(doc.amount::NUMERIC), sum(doc.amount::NUMERIC(9, 1)) FROM orders", "150.4900000000|150.5"),
            ("SELECT TRY_CAST(doc.amount AS INT) FROM orders ORDER BY doc._id", "9; NULL; NULL; 9; 12; NULL"),
            (r#"SELECT '1e21'::JSON::NUMERIC(30, 0), '{"$numberDecimal":"15E-1"}'::JSON::NUMERIC(3, 2)"#, "1000000000000000000000|1.50"),
            ("SELECT doc.at::TIMESTAMPTZ, doc.at::DATE, doc.rush::BOOLEAN FROM orders WHERE _id = '1'", "2024-01-02T03:04:05Z|2024-01-02|true"),
            (r#"SELECT '{"$date":"9999-12-31T00:00:00Z"}'::JSON::TIMESTAMP"#, "9999-12-31T00:00:00"),
            (r#"SELECT extract(year FROM '{"$date":{"$numberLong":"253402300800000"}}'::JSON::TIMESTAMPTZ)"#, "10000"),
            ("SELECT doc::TEXT, length(doc::TEXT), _id::INT + 1, upper(_id) || '!' FROM orders WHERE _id = '10'", r#"{"_id":10}|10|11|10!"#),
        ])
        .await;
    client
        .refuses(
            ErrorKind::BadValue,
            &[
                ("SELECT doc.status::INT FROM orders", "TRY_CAST"),
                ("SELECT doc.status::NUMERIC FROM orders", "TRY_CAST"),
                ("SELECT doc.amount::NUMERIC(2, 0) FROM orders", "NUMERIC(2, 0)"),
                ("SELECT 'abc'::JSON", "invalid JSON"),
            ],
        )
        .await;
}

#[tokio::test]
async fn grouping_and_sorting_go_by_value() {
    let shop = Fixture::shop(1).await;
    shop.client(0)
        .answers(&[
            ("SELECT doc.status, count(*) FROM orders GROUP BY doc.status ORDER BY status", r#"null|1; "open"|1; "paid"|2; "paid!"|1; NULL|1"#),
            ("SELECT doc.amount::INT, count(*) FROM orders GROUP BY doc.amount HAVING count(*) > 1", "9|2"),
            ("SELECT doc.status, count(*) FROM orders GROUP BY 1 HAVING doc.status = 'paid'", r#""paid"|2"#),
            ("SELECT doc.ship.City FROM orders GROUP BY doc.ship, doc.ship ORDER BY 1", r#""Oslo"; NULL"#),
            ("SELECT doc.rush::BOOLEAN, count(*) FROM orders GROUP BY ROLLUP (doc.rush::BOOLEAN) ORDER BY 2, 1", "false|1; true|1; NULL|4; NULL|6"),
            ("SELECT doc.amount = ANY (ARRAY[9]), count(*) FROM orders GROUP BY 1 ORDER BY 1", "false|3; true|2; NULL|1"),
            ("SELECT 1 = ANY (ARRAY[1, 2]), lower(_id) = ANY (ARRAY['1']) FROM orders WHERE _id = 1", "true|true"),
            ("SELECT doc._id FROM orders o ORDER BY o._id LIMIT 2", "1; 10"),
            ("SELECT _id FROM orders ORDER BY doc.amount, _id", "1; 4; 3; 2; 5; 10"),
            ("SELECT count(DISTINCT doc.amount), count(doc.amount), count(DISTINCT doc.customerId) FROM orders", "4|5|3"),
            ("SELECT count(*) FROM (SELECT DISTINCT doc.tier FROM customers)", "3"),
            ("SELECT DISTINCT doc.amount FROM orders WHERE doc.amount > 10 ORDER BY doc.amount", r#"{"$numberDecimal":"19.99"}; 100.5"#),
            ("SELECT DISTINCT ON (doc.tier) doc.name FROM customers ORDER BY doc.tier, doc.name DESC", r#""Ann"; "Cy"; "Di""#),
            ("SELECT max(doc._id), min(doc.status), max(doc.at)::DATE FROM orders", r#"10|"open"|2024-06-01"#),
            ("SELECT array_agg(doc._id ORDER BY doc._id DESC) FROM orders", "[10,5,4,3,2,1]"),
            ("SELECT lag(doc.name) OVER (ORDER BY doc.name), max(doc.name) OVER () FROM customers ORDER BY doc.name LIMIT 2", r#"NULL|"Di"; "Ann"|"Di""#),
            ("SELECT string_agg(_id, ',' ORDER BY doc._id) = '1,2,3,4,5,10' FROM orders", "true"),
            ("SELECT COALESCE(doc.user, doc.rush), CASE WHEN doc.rush = TRUE THEN doc.amount END FROM orders ORDER BY doc._id LIMIT 3", r#"true|9; false|NULL; "u"|NULL"#),
        ])
        .await;
}

#[tokio::test]
async fn arrays_expand() {
    let shop = Fixture::shop(1).await;
    shop.client(0)
        .answers(&[
            ("SELECT UNNEST(JSON_ARRAY_ELEMENTS(doc.items)) FROM orders WHERE _id = '2'", r#"{"sku":"a","qty":3}"#),
            (
                "SELECT item.sku, sum(item.qty::INT) FROM (SELECT UNNEST(JSON_ARRAY_ELEMENTS(doc.items)) AS item FROM orders) \
                 GROUP BY item.sku ORDER BY 1",
                r#""a"|5; "b"|1"#,
            ),
            ("SELECT _id, item.sku FROM orders, UNNEST(JSON_ARRAY_ELEMENTS(doc.items)) AS item WHERE item.qty > 1 ORDER BY 1", r#"1|"a"; 2|"a""#),
            ("SELECT count(*), count(t.x.sku) FROM orders o LEFT JOIN UNNEST(JSON_ARRAY_ELEMENTS(o.doc.items)) t(x) ON TRUE", "7|3"),
            ("SELECT count(*) FROM orders o, LATERAL UNNEST(JSON_ARRAY_ELEMENTS(o.doc.items)) AS item WHERE item.sku = 'a'", "2"),
            ("SELECT cardinality(JSON_ARRAY_ELEMENTS(doc.items)) FROM orders ORDER BY doc._id LIMIT 4", "2; 1; 0; NULL"),
        ])
        .await;
}

#[tokio::test]
async fn other_uses_as_a_scalar_are_refused_with_a_hint() {
    let hinted = [
        "SELECT sum(doc.amount) FROM orders",
        "SELECT avg(doc.amount) OVER () FROM orders",
        "SELECT doc.amount + 1 FROM orders",
        "SELECT 1 FROM orders WHERE doc.amount * 2 > 1",
        "SELECT -doc.amount FROM orders",
        "SELECT upper(doc.status) FROM orders",
        "SELECT md5(doc.status) FROM orders",
        "SELECT doc.status || 'x' FROM orders",
        "SELECT concat(doc.status, 'x') FROM orders",
        "SELECT COALESCE(doc.status, 'x') FROM orders",
        "SELECT COALESCE(doc.amount, 0) FROM orders",
        "SELECT NULLIF(doc.status, 'paid') FROM orders",
        "SELECT greatest(doc.amount, doc._id) FROM orders",
        "SELECT CASE WHEN TRUE THEN doc.status ELSE 'x' END FROM orders",
        "SELECT 1 FROM orders WHERE doc.rush",
        "SELECT 1 FROM orders WHERE NOT doc.rush",
        "SELECT 1 FROM orders WHERE doc.rush AND TRUE",
        "SELECT string_agg(doc.status, ',') FROM orders",
        "SELECT array_agg(DISTINCT doc.amount) FROM orders",
        "SELECT array_sort(JSON_ARRAY_ELEMENTS(doc.items)) FROM orders",
        "SELECT doc.status FROM orders UNION ALL SELECT 'x'",
        "SELECT NULL UNION ALL SELECT 'x' UNION ALL SELECT doc.status FROM orders",
        "SELECT doc.status FROM orders GROUP BY ROLLUP (doc.status)",
    ];
    let cases = hinted.map(|sql| (sql, "JSON_VALUE"));
    Fixture::shop(1).await.client(0).refuses(ErrorKind::Invalid, &cases).await;
}
