//! Scans of typed tables.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tailwater_model::{Difference, ErrorKind};
use tailwater_row::{KeyCodec, RowWriter};

use crate::fixture::Fixture;

/// Each row is its values' text with `|` between.
async fn create(fixture: &Fixture, name: &str, columns: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    fixture.client(0).lines(&format!("CREATE CDC TABLE {name} ({columns})")).await;
    let mut world = fixture.world();
    let table = world.table(name);
    let codec = KeyCodec::new(&table.columns, &table.key).unwrap();
    let stored = |line: &str| {
        let (mut row, mut key) = (RowWriter::default(), Vec::new());
        for (column, text) in table.columns.iter().zip(line.split('|')) {
            if text == "NULL" { row.null() } else { row.parse(&column.column_type, text).unwrap() }
        }
        codec.write(row.bytes(), &mut key).unwrap();
        (key, row.bytes().to_vec())
    };
    world.rows.insert(table.id, Arc::new(lines.into_iter().map(|line| stored(line.as_ref())).collect()));
    world.status(name);
}

const THIRD: &str = "0.33333333333333333333333333333333333333333333333333";

async fn shop(nodes: usize) -> Fixture {
    let fixture = Fixture::shop(nodes).await;
    let columns = "id INT PRIMARY KEY, price NUMERIC(8, 2), rate NUMERIC, tags TEXT[], info JSON, until TIMESTAMP";
    let rows = [
        r#"1|19.99|1.50|{a,"b c"}|{"Size":9,"city":"Oslo"}|2024-01-02 03:04:05"#.to_owned(),
        format!(r#"2|0.01|{THIRD}|{{}}|{{"Size":10.5,"city":"Lima"}}|infinity"#),
        r#"3|NaN|NaN|{{a},{b}}|[1e99999]|NULL"#.to_owned(),
        r#"7|5|-2|NULL|{"Size":9.0}|-infinity"#.to_owned(),
    ];
    create(&fixture, "items", columns, rows).await;
    fixture
}

#[tokio::test]
async fn typed_columns_answer_alike_wherever_their_leader_is() {
    for (items, customers) in [(0, 0), (1, 1), (1, 2)] {
        let fixture = shop(3).await;
        fixture.world().lead("items", items);
        fixture.world().lead("customers", customers);
        let join = "FROM items i JOIN customers c ON c.doc._id = i.id";
        let cases = [
            ("SELECT count(*), sum(id) FROM items", "4|13"),
            ("SELECT sum(price), sum(rate) FROM items WHERE id IN (1, 7)", "24.99|-0.5000000000"),
            ("SELECT id FROM items WHERE until > now()", "2"),
            ("SELECT id FROM items WHERE until < '2025-01-01' ORDER BY until", "7; 1"),
            ("SELECT tags[2], cardinality(tags), 'a' = ANY (tags) FROM items WHERE id = 1", "b c|2|true"),
            ("SELECT id, info.city FROM items WHERE id < 3 AND info.Size > 9", r#"2|"Lima""#),
            ("SELECT count(*) FROM items WHERE id IN (1, 2, 7) GROUP BY info.Size ORDER BY info.Size", "2; 1"),
            (&format!("SELECT i.rate, i.price::TEXT, c.doc.name {join}"), r#"-2|5.00|"Bob""#),
            (&format!("SELECT max(i.until)::TEXT, min(i.id::TEXT) {join}"), "-infinity|7"),
        ];
        fixture.client(0).answers(&cases).await;
        fixture.wait_for_no_snapshots().await;
    }
}

#[tokio::test]
async fn every_stored_value_can_be_read() {
    let client = shop(1).await.client(0);
    let cases = [
        ("SELECT rate FROM items ORDER BY id", &*format!("1.50; {THIRD}; NaN; -2")),
        ("SELECT r FROM (SELECT id, rate AS r FROM items) i ORDER BY id DESC LIMIT 2", "-2; NaN"),
        ("SELECT a.rate, b.rate FROM items a LEFT JOIN items b ON b.id = a.id + 2 WHERE a.id = 1", "1.50|NaN"),
        ("SELECT rate FROM items JOIN (SELECT 3 AS id) wanted USING (id)", "NaN"),
        ("SELECT price::TEXT, tags::TEXT, info::TEXT FROM items WHERE id = 3", "NaN|{{a},{b}}|[1e99999]"),
        ("SELECT id FROM items WHERE rate::TEXT = 'NaN'", "3"),
        ("SELECT id FROM items ORDER BY rate::DOUBLE PRECISION", "7; 2; 1; 3"),
        ("SELECT price::TEXT, count(*) FROM items WHERE id > 2 GROUP BY price::TEXT ORDER BY 1", "5.00|1; NaN|1"),
        ("SELECT sum(rate::NUMERIC(20, 12)) FROM items WHERE id < 3", "1.833333333333"),
        ("SELECT count(TRY_CAST(rate AS NUMERIC(5, 1))) FROM items", "3"),
        ("SELECT id FROM items i WHERE EXISTS (SELECT 1 FROM items j WHERE j.id = i.id AND j.rate::TEXT = '-2')", "7"),
        ("SELECT rate, row_number() OVER (ORDER BY rate::TEXT) FROM items WHERE id > 2 ORDER BY 2", "-2|1; NaN|2"),
    ];
    client.answers(&cases).await;
    let unreadable = [
        ("SELECT sum(rate) FROM items", "rate::NUMERIC(38, 20)"),
        ("SELECT price FROM items", "price::TEXT"),
        ("SELECT tags FROM items", "tags::TEXT"),
        ("SELECT info.a FROM items", "info::TEXT"),
    ];
    client.refuses(ErrorKind::BadValue, &unreadable).await;
    client.refuses(ErrorKind::Invalid, &[("SELECT upper(info.city) FROM items", "JSON_VALUE")]).await;
}

#[tokio::test]
async fn a_filter_on_the_key_reads_only_what_can_pass_it() {
    let fixture = Fixture::new(1, 256 << 20).await;
    let rows = (0..3000).map(|n| format!("{}|{}|{n}", ["a", "ab", "b"][n / 1000], n as i64 % 1000 - 500));
    create(&fixture, "t", "region TEXT, id INT, n BIGINT, PRIMARY KEY (region, id)", rows).await;
    for (filter, passing, read) in [
        ("region = 'ab' AND id = -1", 1, Some(1)),
        ("id IN (1, 2, 3, 4, 9999) AND (region = 'a' OR region = 'b')", 8, Some(8)),
        ("region = 'a'", 1000, Some(1000)),
        ("region > 'a'", 2000, Some(2000)),
        ("region <= 'ab' AND id = 0", 2, Some(2000)),
        ("region IN ('a', 'b') AND id BETWEEN -129 AND 255", 770, Some(770)),
        ("region = 'b' AND id > -1 AND 256 > id AND n % 2 = 0", 128, Some(256)),
        ("region = 'a' AND id > 5 AND id < 5", 0, Some(0)),
        ("region = 'a' AND id = 3000000000", 0, None),
        ("region = 'a' AND id < 0.5", 501, None),
        ("region = 'a' OR id = 0", 1002, Some(3000)),
    ] {
        let visited = Arc::clone(&fixture.world().rows_visited);
        visited.store(0, Ordering::Relaxed);
        let count = fixture.client(0).lines(&format!("SELECT count(*) FROM t WHERE {filter}")).await;
        assert_eq!(count, [passing.to_string()], "{filter}");
        assert!(read.is_none_or(|read| read == visited.load(Ordering::Relaxed)), "{filter} read {visited:?}");
    }
    let plan = fixture.client(0).plan("SELECT n FROM t WHERE region = 'a' AND id = 1").await;
    assert!(plan.contains("keys=1"), "{plan}");
    let plan = fixture.client(0).plan("SELECT sum(n) FROM t").await;
    assert!(plan.contains("reads=[n]"), "{plan}");
}

#[tokio::test]
async fn casts_spell_values_as_postgres_does() {
    let client = Fixture::new(1, 64 << 20).await.client(0);
    let cases = [
        (
            "SELECT '2024-01-02T03:04:05+02'::TIMESTAMPTZ::TEXT, '0044-03-15 BC'::DATE::TEXT",
            "2024-01-02 01:04:05+00|0044-03-15 BC",
        ),
        ("SELECT '1 day -02:00:00'::INTERVAL::TEXT, '13:45'::TIME::TEXT", "1 day -02:00:00|13:45:00"),
        (r"SELECT '\x00ff'::BYTEA::TEXT, ('{1,NULL,3}'::INT[])[3], ARRAY['a b', 'c']::TEXT", r#"\x00ff|3|{"a b",c}"#),
        (
            r#"SELECT j::TIMESTAMP::TEXT, j::TIMESTAMPTZ::TEXT FROM (VALUES ('"2024-01-02"'::JSON)) v (j)"#,
            "2024-01-02 00:00:00|2024-01-02 00:00:00+00",
        ),
        ("SELECT TRY_CAST(t AS DATE)::TEXT FROM (VALUES ('infinity'), ('x')) v (t)", "infinity; NULL"),
    ];
    client.answers(&cases).await;
}

#[tokio::test]
async fn values_compare_as_in_postgres() {
    let fixture = Fixture::new(1, 64 << 20).await;
    let rows = [
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|1|infinity|infinity|1 day|{1,2}|\"x\"",
        "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|2|9999-12-31|9999-12-31|25:00:00|{}|1",
        "c0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|3|-infinity|1500-01-01|1 mon -31 days|NULL|NULL",
    ];
    create(&fixture, "t", "u UUID PRIMARY KEY, id INT, d DATE, ts TIMESTAMP, span INTERVAL, a INT[], j JSON", rows)
        .await;
    let client = fixture.client(0);
    for (filter, ids) in [
        ("d > now()", "1; 2"),
        ("d = ts AND d::TIMESTAMPTZ = ts::TIMESTAMPTZ AND ts::DATE = d", "1; 2"),
        ("ts = 'infinity'", "1"),
        ("ts BETWEEN '2020-01-01' AND '9999-12-31'", "2"),
        ("coalesce(ts, now()) > now()", "1; 2"),
        ("span > INTERVAL '24 hours 30 minutes'", "2"),
        ("span IN (INTERVAL '24 hours', INTERVAL '-1 day')", "1; 3"),
        ("id = 2 AND ts - '9999-12-29'::TIMESTAMP > INTERVAL '1 day'", "2"),
        ("a = '{1,2}'", "1"),
        ("u = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "1"),
        ("u IN ('B0EEBC999C0B4EF8BB6D6BB9BD380A11'::UUID, 'none')", "2"),
    ] {
        client.answers(&[(&format!("SELECT id FROM t WHERE {filter} ORDER BY id"), ids)]).await;
    }
    let ordered = [
        ("SELECT id FROM t ORDER BY span", "3; 1; 2"),
        ("SELECT min(span)::TEXT, max(span)::TEXT FROM t", "-1 days|1 day 01:00:00"),
    ];
    client.answers(&ordered).await;
    client.refuses(ErrorKind::Invalid, &[("SELECT id FROM t WHERE j::TEXT = 'x'", "JSON_VALUE")]).await;
}

#[tokio::test]
async fn verify_gives_a_typed_key_as_its_values() {
    let fixture = Fixture::shop(1).await;
    create(&fixture, "lines", "id INT, name TEXT, PRIMARY KEY (id, name)", ["7|a"]).await;
    {
        let mut world = fixture.world();
        let key = world.rows[&world.table("lines").id].keys().next().unwrap().clone();
        world.verification.different = Difference { rows: 1, sample_keys: vec![key.into()] };
    }
    fixture.client(0).answers(&[("VERIFY CDC TABLE lines", "0|0|0|0|1|[]|[]|[(7,a)]")]).await;
}
