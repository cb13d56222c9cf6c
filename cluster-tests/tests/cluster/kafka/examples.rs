//! The examples of the reference page on `READ_STREAM`.

use chrono::{NaiveDateTime, Utc};

use super::Reader;

const ORDERS: [&str; 3] = [
    r#"{"order_id": 1, "name": "Ann", "age": 24}"#,
    r#"{"order_id": 2, "name": "Bob", "age": 31}"#,
    r#"{"order_id": 3, "name": "Cy"}"#,
];
const MY_STREAM: &str = "my_stream (order_id INTEGER NOT NULL, name TEXT, age INTEGER)";

#[tokio::test]
async fn a_peek_consumes_nothing_and_an_insert_takes_each_message_once() {
    let (reader, kafka) = Reader::with_kafka().await;
    let (sql, topic) = (&reader.sql, kafka.create_topic("orders", 1).await);
    kafka.produce(&topic, 0, ORDERS);
    reader.create_stream(MY_STREAM, &topic, "TYPE = 'JSON'").await;
    let peek = "SELECT *\nFROM READ_STREAM(\n    STREAM my_stream,\n    consume => false\n)\nLIMIT 10;";
    for _ in 0..2 {
        assert_eq!(sql.lines(peek).await, ["1|Ann|24", "2|Bob|31", "3|Cy|NULL"]);
    }

    sql.run("CREATE TABLE orders (order_id INTEGER, name TEXT, age INTEGER)").await;
    let ingest = "INSERT INTO orders\nSELECT *\nFROM READ_STREAM(STREAM my_stream);";
    sql.run(ingest).await;
    sql.run(ingest).await;
    assert_eq!((sql.count("orders").await, sql.lines(peek).await.len()), (3, 0));
    kafka.produce(&topic, 0, [r#"{"order_id": 4, "name": "Di", "age": 40}"#]);
    sql.run(ingest).await;
    assert_eq!(sql.lines("SELECT * FROM orders ORDER BY 1").await, ["1|Ann|24", "2|Bob|31", "3|Cy|NULL", "4|Di|40"]);
    sql.refuses("SELECT * FROM READ_STREAM(STREAM my_stream, consume => false, snapshot => true)", &["snapshot"]).await;
}

#[tokio::test]
async fn raw_text_is_filtered_and_transformed_while_it_is_read() {
    let (reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("lines", 1).await;
    kafka.produce(&topic, 0, ["1,Ann,24", "2,Bob,31", "\u{feff}3,Cy,26\r\n"]);
    reader.create_stream("my_raw_stream", &topic, "TYPE = 'RAW_TEXT'").await;
    let query = "SELECT
            STRING_TO_ARRAY(data, ',')[1]::INTEGER AS order_id,
            STRING_TO_ARRAY(data, ',')[2] AS name,
            STRING_TO_ARRAY(data, ',')[3]::INTEGER AS age
        FROM READ_STREAM(STREAM my_raw_stream, consume => false)
        WHERE STRING_TO_ARRAY(data, ',')[3]::INTEGER > 25;";
    assert_eq!(reader.sql.lines(query).await, ["2|Bob|31", "3|Cy|26"]);
}

#[tokio::test]
async fn pseudo_columns_give_offset_partition_and_timestamp() {
    let (reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("orders", 2).await;
    let before = Utc::now().timestamp_millis();
    kafka.produce(&topic, 1, ORDERS);
    let produced = before..=Utc::now().timestamp_millis();
    reader.create_stream(MY_STREAM, &topic, "TYPE = 'JSON'").await;
    let query = r#"SELECT
            "$offset",
            "$partition_id",
            "$timestamp",
            order_id,
            name
        FROM READ_STREAM(STREAM my_stream, consume => false)
        ORDER BY "$offset";"#;
    let rows = reader.sql.client().query(query, &[]).await.unwrap();
    let values: Vec<(i64, i64, i32, &str)> =
        rows.iter().map(|row| (row.get(0), row.get(1), row.get(3), row.get(4))).collect();
    assert_eq!(values, [(0, 1, 1, "Ann"), (1, 1, 2, "Bob"), (2, 1, 3, "Cy")]);
    assert!(rows.iter().all(|row| produced.contains(&row.get::<_, NaiveDateTime>(2).and_utc().timestamp_millis())));
}
