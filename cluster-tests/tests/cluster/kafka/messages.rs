//! Messages as producers really write them.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Reader, peek};

const COLUMNS: &str = "(id BIGINT NOT NULL, name TEXT, price NUMERIC(8, 2), at TIMESTAMPTZ)";
const CLEAN: &str = "1|Zoë \"Z\", Jr|2.50|2024-05-06 07:08:09+00";

/// Asserts that each message reads as the row, or if that begins with `!`, is skipped for that cause.
async fn assert_reads(columns: &str, options: &str, cases: &[(&[u8], &str)]) {
    let (reader, kafka) = Reader::with_kafka().await;
    let (sql, topic) = (&reader.sql, kafka.create_topic("messages", 1).await);
    kafka.produce(&topic, 0, cases.iter().map(|(message, _)| message));
    reader.create_stream(&format!("s {columns}"), &topic, &format!("{options} ON_ERROR = 'skip'")).await;
    sql.run(r#"CREATE TABLE t AS SELECT "$offset" AS n, * FROM READ_STREAM(STREAM s)"#).await;
    let rows = sql.lines("SELECT * FROM t").await;
    let exceptions = sql.lines("SELECT position, error FROM information_schema.exceptions").await;
    for (offset, (message, expected)) in cases.iter().enumerate() {
        let after = |lines: &[String], start: String| {
            lines.iter().find_map(|line| line.strip_prefix(&start).map(str::to_owned))
        };
        let (row, cause) =
            (after(&rows, format!("{offset}|")), after(&exceptions, format!("partition 0, offset {offset}|")));
        let holds = match (expected.strip_prefix('!'), &row, &cause) {
            (None, Some(row), None) => row == expected,
            (Some(words), None, Some(cause)) => cause.contains(words),
            _ => false,
        };
        assert!(holds, "{}: expected {expected}, got {row:?} and {cause:?}", message.escape_ascii());
    }
}

#[tokio::test]
async fn json_maps_by_key_however_it_is_spelled() {
    let clean = r#"{"id":1,"name":"Zoë \"Z\", Jr","price":2.5,"at":"2024-05-06T07:08:09Z"}"#;
    let same = [
        format!("\u{feff}{clean}\r\n"),
        format!("{clean}\0"),
        format!("\0\0\0\0\x07{clean}"),
        clean.replace(",\"", ",\n  \"").replace('ë', "\\u00eb"),
        clean.replace("\"id\":1", r#""extra":{"id":[9]},"ID":" 1""#).replace("name", "Name"),
        clean.replace("\"id\":1", r#""ID":9,"id":1.0"#).replace("2.5", "\"2.500\""),
        clean.replace("T07:08:09Z", " 09:08:09+02"),
        clean.replace("T07:08:09Z", "T02:08:09.000-0500"),
        clean.replace("T07:08:09Z", " 07:08:09"),
    ];
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut cases = vec![(clean.as_bytes(), CLEAN), (&utf16, CLEAN)];
    cases.extend(same.iter().map(|message| (message.as_bytes(), CLEAN)));
    cases.extend::<[(&[u8], &str); 14]>([
        (br#"{"id":9007199254740993,"name":7,"price":"","at":null}"#, "9007199254740993|7|NULL|NULL"),
        (br#"{"name":"x"}"#, "!column id is NOT NULL"),
        (br#"{"id":1.5}"#, "!column id"),
        (br#"{"id":1,"price":"1,5"}"#, "!column price"),
        (br#"{"Id":1,"ID":2}"#, "!ambiguous"),
        (br#"{"id":1,"id":2}"#, "!ambiguous"),
        (br#"{"id":1,"at":1714979289}"#, "!TIMESTAMP_UNIT"),
        (br#"{"id":1,"at":"05/06/2024"}"#, "!column at"),
        (b"{\"id\":1}\n{\"id\":2}", "!more after"),
        (br#"[{"id":1}]"#, "!an array"),
        (br#"{"id":1"#, "!not valid JSON"),
        (b"{\"id\":1,\"name\":\"Zo\xeb\"}", "!not UTF-8"),
        (b"\0\0\0\0\x07\x02\x06Ann", "!Avro"),
        (b"", "!empty"),
    ]);
    assert_reads(COLUMNS, "TYPE = 'JSON'", &cases).await;
}

#[tokio::test]
async fn json_fills_nested_columns_and_times_in_the_streams_unit() {
    let cases: [(&[u8], &str); 4] = [
        (
            br#"{"tags":["a",null],"doc":{"k":[1]},"ok":true,"at":1714979289123}"#,
            r#"{a,NULL}|{"k":[1]}|t|2024-05-06 07:08:09.123"#,
        ),
        (br#"{"doc":"text","ok":"false","at":"-0.5"}"#, r#"NULL|"text"|f|1969-12-31 23:59:59.9995"#),
        (br#"{"at":1714979289123000}"#, "!TIMESTAMP_UNIT"),
        (br#"{"tags":7}"#, "!column tags"),
    ];
    let options = "TYPE = 'json' TIMESTAMP_UNIT = 'milliseconds'";
    assert_reads("(tags TEXT[], doc JSON, ok BOOLEAN, at TIMESTAMP)", options, &cases).await;
}

#[tokio::test]
async fn csv_maps_by_position_however_it_is_quoted() {
    let cases: [(&[u8], &str); 13] = [
        (r#"1,"Zoë ""Z"", Jr",2.5,2024-05-06T07:08:09Z"#.as_bytes(), CLEAN),
        ("\u{feff}\"1\",\"Zoë \"\"Z\"\", Jr\",\"2.50\",\"2024-05-06 07:08:09\"\r\n".as_bytes(), CLEAN),
        (r#"1, "Zoë ""Z"", Jr", 2.5, 2024-05-06T07:08:09Z,"#.as_bytes(), CLEAN),
        (b"2,,,", "2|NULL|NULL|NULL"),
        (br#"3,"","","""#, "3||NULL|NULL"),
        (b"4,\"a\r\nb\",,", "4|a\r\nb|NULL|NULL"),
        (b"5,6\" nail,,", "5|6\" nail|NULL|NULL"),
        (b"1,a,2.5", "!3 fields"),
        (b"1,Doe, Jo,2.5,2024-05-06", "!5 fields"),
        (b"1;a;2.5;2024-05-06", "!DELIMITER = ';'"),
        (b"1,\"a,2.5,", "!no closing quote"),
        (b"1,a,,\n2,b,,", "!more than one line"),
        (b"id,name,price,at", "!column id"),
    ];
    let other: [(&[u8], &str); 1] = [(b"1;a,b;;", "1|a,b|NULL|NULL")];
    tokio::join!(
        assert_reads(COLUMNS, "TYPE = 'CSV'", &cases),
        assert_reads(COLUMNS, "TYPE = 'CSV' DELIMITER = ';'", &other)
    );
}

#[tokio::test]
async fn binary_is_exact_and_a_tombstone_is_a_row_of_nulls() {
    let (reader, broker) = Reader::with_broker(1).await;
    broker.log("t", 0, |log| {
        log.append(&["\u{feff}{}\r\n"]);
        log.append_tombstone();
    });
    reader.create_stream("bytes", "t", "TYPE = 'BINARY'").await;
    assert_eq!(reader.peek("bytes").await, ["\\xefbbbf7b7d0d0a", "NULL"]);
    reader.create_stream("objects (a INT)", "t", "TYPE = 'JSON'").await;
    let query = r#"SELECT "$timestamp", a, "$offset" FROM READ_STREAM(STREAM objects, consume => false)"#;
    assert_eq!(reader.sql.lines(query).await, ["2024-05-06 07:08:09.123|NULL|0", "2024-05-06 07:08:09.123|NULL|1"]);
}

#[tokio::test]
async fn a_message_that_does_not_fit_fails_the_statement_and_consumes_nothing() {
    let (reader, kafka) = Reader::with_kafka().await;
    let (sql, topic) = (&reader.sql, kafka.create_topic("mixed", 2).await);
    kafka.produce(&topic, 1, [r#"{"a":1}"#, r#"{"a":"private"}"#, r#"{"a":3}"#]);
    reader.create_stream("s (a INT)", &topic, "TYPE = 'JSON'").await;
    sql.run("CREATE TABLE t (a INT)").await;
    let insert = "INSERT INTO t SELECT * FROM READ_STREAM(STREAM s)";
    for statement in [insert, "SELECT count(*) FROM READ_STREAM(STREAM s, consume => false)"] {
        let error = sql.refuses(statement, &["partition 1, offset 1", "column a", "ON_ERROR"]).await;
        assert!(!error.text.contains("private"), "{error}");
    }
    assert_eq!((sql.count("t").await, reader.position().await.as_str()), (0, r#"{"0":0,"1":0}"#));
    sql.run("INSERT INTO t SELECT * FROM READ_STREAM(STREAM s, LIMIT => 1)").await;
    sql.run(&format!("ALTER STREAM s SET PARTITION 1 OFFSET 2; {insert}")).await;
    assert_eq!(sql.lines("SELECT a FROM t ORDER BY a").await, ["1", "3"]);
}

#[tokio::test]
async fn damaged_messages_are_each_a_row_or_an_exception() {
    let (reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("damaged", 1).await;
    let mut random = StdRng::seed_from_u64(3);
    let samples = [r#"{"id":1,"name":"é\n","price":"2.5","at":-17.5}"#, "1,\"é\"\"\",2.5,2024-05-06T07:08:09+02:00"];
    let damaged = samples.repeat(200).into_iter().map(|sample| {
        let (mut bytes, signs) = (sample.as_bytes().to_vec(), b"\"\\,{}[]:-.e09 \n\0\xff\xc3");
        for _ in 0..random.random_range(0..3) {
            bytes[random.random_range(0..sample.len())] = signs[random.random_range(0..signs.len())];
        }
        bytes
    });
    kafka.produce(&topic, 0, damaged);
    let mut rows = 0;
    for kind in ["json", "csv"] {
        let options = format!("TYPE = '{kind}' ON_ERROR = 'skip' TIMESTAMP_UNIT = 'seconds'");
        reader.create_stream(&format!("{kind}_s {COLUMNS}"), &topic, &options).await;
        let peeked = reader.sql.lines(&peek(&format!("{kind}_s"))).await.len() as u64;
        reader.sql.run(&format!("CREATE TABLE {kind}_t AS SELECT id FROM READ_STREAM(STREAM {kind}_s)")).await;
        assert!(peeked > 50 && peeked == reader.sql.count(&format!("{kind}_t")).await, "{kind}: {peeked}");
        rows += peeked;
    }
    assert_eq!(rows + reader.sql.count("information_schema.exceptions").await, 800);
}
