use super::{Rig, follow, verify};

/// A type in Postgres and here, and values that both print alike.
#[rustfmt::skip]
const TYPES: &[(&str, &str, [&str; 3])] = &[
    ("smallint", "SMALLINT", ["-32768", "32767", "0"]),
    ("integer", "INT", ["-2147483648", "2147483647", "0"]),
    ("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    ("real", "REAL", ["0.1", "NaN", "-Infinity"]),
    ("float8", "DOUBLE PRECISION", ["0.30000000000000004", "Infinity", "-1.5"]),
    ("numeric(38,9)", "NUMERIC(38,9)", ["12345678901234567890123456789.123456789", "-0.000000001", "0.000000000"]),
    ("text", "TEXT", ["", "tab\tline\n\\N 'é' 🌊", "NULL"]),
    ("char(3)", "TEXT", ["a  ", "abc", "   "]),
    ("bytea", "BYTEA", ["\\x", "\\x00ff5c", "\\x27"]),
    ("boolean", "BOOLEAN", ["t", "f", "t"]),
    ("date", "DATE", ["1969-12-31", "0001-01-01", "9999-12-31"]),
    ("time", "TIME", ["00:00:00", "23:59:59.999999", "12:00:00.5"]),
    ("timetz", "TEXT", ["01:02:03+04", "23:00:00-11:30", "00:00:00+00"]),
    ("timestamp", "TIMESTAMP", ["1969-12-31 23:59:59.999999", "2024-02-29 12:00:00", "9999-12-31 23:59:59"]),
    ("timestamptz", "TIMESTAMPTZ", ["1900-01-01 00:00:00+00", "2024-03-10 02:30:00.000001+00", "2038-01-19 03:14:08+00"]),
    ("interval", "INTERVAL", ["1 year 2 mons 3 days 04:05:06.789", "-1 days +00:00:01", "00:00:00"]),
    ("uuid", "UUID", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"]),
    ("json", "JSON", [r#"{"b":1,"a":[true,null,"x"]}"#, "null", r#""text""#]),
    ("jsonb", "JSON", [r#"{"a":{"b":9007199254740993}}"#, "[]", "1.5"]),
    ("integer[]", "INT[]", ["{1,NULL,3}", "{}", "{-1}"]),
    ("text[]", "TEXT[]", [r#"{"a,b","NULL",NULL,"\"","\\"}"#, r#"{""}"#, "{x}"]),
    ("mood", "TEXT", ["sad", "ok", "sad"]),
    ("mood[]", "TEXT[]", ["{sad,ok}", "{}", "{NULL}"]),
    ("cents", "NUMERIC(10,2)", ["0.01", "99999999.99", "5.00"]),
    ("cents[]", "NUMERIC(10,2)[]", ["{0.01,2.50}", "{}", "{NULL}"]),
    ("inet", "TEXT", ["10.0.0.0/8", "::1", "192.0.2.1"]),
    ("int4range", "TEXT", ["[1,5)", "empty", "(,3)"]),
    ("box[]", "TEXT", ["{(1,1),(0,0);(3,3),(2,2)}", "{}", "{NULL}"]),
];

/// Values that no Arrow type has. They must be stored all the same, and alike by load and by feed.
const EXTREMES: &str = "(id int PRIMARY KEY, n numeric, t timestamptz, d date, a int[], j jsonb);
    INSERT INTO $ VALUES (1, 'NaN', 'infinity', '4713-01-01 BC', '{{1,2},{3,4}}', '1e400'),
        (2, 1e1000 + 1e-1000, '294276-12-31', '-infinity', '[0:1]={1,2}', '{\"$date\": 1}')";

#[tokio::test]
async fn every_type_arrives_alike_by_load_and_by_feed() {
    // None of the server's own ways to print a value may matter.
    let hostile = [
        "DateStyle=German",
        "IntervalStyle=sql_standard",
        "TimeZone=Asia/Kathmandu",
        "bytea_output=escape",
        "extra_float_digits=-5",
    ];
    let rig = Rig::start(&hostile).await;
    let Rig { source, sql, .. } = &rig;
    source.run("SET IntervalStyle = postgres; CREATE TYPE mood AS ENUM ('sad', 'ok')").await;
    source.run("CREATE DOMAIN money2 AS numeric(10,2); CREATE DOMAIN cents AS money2 CHECK (VALUE > 0)").await;
    let columns = |side: fn(&(&'static str, &'static str, [&str; 3])) -> &'static str| {
        TYPES.iter().enumerate().map(|(at, each)| format!("c{at} {}", side(each))).collect::<Vec<_>>().join(", ")
    };
    let row = |id: usize| TYPES.iter().map(|(.., values)| values.get(id).copied()).collect::<Vec<_>>();
    let insert = async |table: &str| {
        for id in 0..4 {
            let values =
                row(id).into_iter().map(|value| value.map_or("NULL".to_owned(), tailwater_cluster_tests::literal));
            source.run(&format!("INSERT INTO {table} VALUES ({id}, {})", values.collect::<Vec<_>>().join(", "))).await;
        }
    };
    let ours = format!("id INT, {}, PRIMARY KEY (id) NOT ENFORCED", columns(|each| each.1));
    for table in ["loaded", "fed"] {
        source.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, {})", columns(|each| each.0))).await;
    }
    insert("loaded").await;
    for table in ["loaded", "fed"] {
        follow(sql, table, &ours, "").await;
    }
    insert("fed").await;
    sql.sync("fed").await;
    for table in ["loaded", "fed"] {
        let rows = sql.rows(&format!("SELECT * FROM {table} ORDER BY id")).await;
        assert_eq!(rows.len(), 4);
        for (id, found) in rows.iter().enumerate() {
            assert_eq!(found[1..].iter().map(Option::as_deref).collect::<Vec<_>>(), row(id), "{table}");
        }
    }

    let (create, insert) = EXTREMES.split_once(';').unwrap();
    source.run(&format!("CREATE TABLE extremes {create}")).await;
    let ours = "id INT, n NUMERIC, t TIMESTAMPTZ, d DATE, a INT[], j JSON, PRIMARY KEY (id) NOT ENFORCED";
    follow(sql, "extremes", ours, "").await;
    source.run(&insert.replacen('$', "extremes", 1)).await;
    assert_eq!(verify(sql, "extremes").await, "2 2 0 0 0");
}

#[tokio::test]
async fn a_value_that_does_not_fit_its_column_stops_the_table() {
    let rig = Rig::start(&[]).await;
    rig.source.run("CREATE TABLE prices (id int PRIMARY KEY, price numeric)").await;
    follow(&rig.sql, "prices", "id INT, price NUMERIC(5,2), PRIMARY KEY (id) NOT ENFORCED", "").await;
    rig.source.run("INSERT INTO prices VALUES (1, 1.25)").await;
    rig.source.run("INSERT INTO prices VALUES (2, 1.255)").await;
    rig.assert_stops("prices", &["column price"]).await;
    assert_eq!(rig.sql.lines("SELECT * FROM prices").await, ["1|1.25"]);
}
