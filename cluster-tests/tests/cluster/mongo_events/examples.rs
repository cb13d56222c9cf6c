//! The statements of the manual, and what each column holds.

use bson::doc;
use bson::oid::ObjectId;

use super::{OP_AND_ID, peeking, streamed, take};

#[tokio::test]
async fn a_peek_shows_each_change_since_the_stream_was_made_and_can_be_repeated() {
    let (pair, orders) = streamed(2).await;
    let sql = &pair.sql;
    let before = bson::DateTime::now().timestamp_millis();
    orders.insert_one(doc! {"_id": "a", "n": 1, "tags": [1, 2]}).await.unwrap();
    orders.update_one(doc! {"_id": "a"}, doc! {"$set": {"n": 2}, "$unset": {"tags": 1}}).await.unwrap();
    orders.replace_one(doc! {"_id": 1.0}, doc! {"m": true}).await.unwrap();
    orders.delete_one(doc! {"_id": 0}).await.unwrap();

    let guide = "SELECT \"$op\", \"$wall_time\", _id, doc\nFROM READ_STREAM(STREAM orders_changes, consume => false);";
    let rows = sql.client().query(guide, &[]).await.unwrap();
    let moments: Vec<_> = rows.iter().map(|row| row.get::<_, chrono::DateTime<chrono::Utc>>(1)).collect();
    assert!(moments.len() == 4 && moments.is_sorted() && moments[0].timestamp_millis() >= before, "{moments:?}");

    let all =
        [r#""a"|{"_id":"a","n":1,"tags":[1,2]}"#, r#""a"|{"_id":"a","n":2}"#, r#"1|{"_id":1,"m":true}"#, "0|NULL"];
    let reference = "SELECT *\nFROM READ_STREAM(\n    STREAM orders_changes,\n    consume => false\n)\nLIMIT 10;";
    assert_eq!(sql.lines(reference).await, all);
    assert_eq!(sql.lines(&peeking(r#"_id, "$doc""#, "")).await, all);
    assert_eq!(sql.lines(&peeking(r#""$op""#, ", detailed_ops => true")).await, ["I", "U", "R", "D"]);
    assert_eq!(
        sql.lines(&peeking(r#""$stream_row_number", "$op", "$ns", "$key", "$before""#, "")).await,
        [
            r#"1|I|app.orders|{"_id":"a"}|NULL"#,
            r#"2|U|app.orders|{"_id":"a"}|{"_id":"a","n":1,"tags":[1,2]}"#,
            r#"3|U|app.orders|{"_id":1}|{"_id":1,"n":0}"#,
            r#"4|D|app.orders|{"_id":0}|{"_id":0,"n":0}"#,
        ]
    );
    let described = peeking(r#""$update_desc".updatedFields, "$update_desc".removedFields"#, "");
    assert_eq!(sql.lines(&described).await, ["NULL|NULL", r#"{"n":2}|["tags"]"#, "NULL|NULL", "NULL|NULL"]);
}

#[tokio::test]
async fn tokens_and_cluster_times_are_the_servers_own() {
    let (pair, orders) = streamed(0).await;
    let mut watched = orders.watch().await.unwrap();
    orders.insert_one(doc! {"_id": 1}).await.unwrap();
    let event = futures::TryStreamExt::try_next(&mut watched).await.unwrap().unwrap();
    let (token, time) = (bson::serialize_to_document(&event.id).unwrap(), event.cluster_time.unwrap());
    let packed = (u64::from(time.time) << 32) + u64::from(time.increment);
    let found = pair.sql.lines(&peeking(r#""$resume_token", "$cluster_time""#, "")).await;
    assert_eq!(found, [format!("{}|{packed}", token.get_str("_data").unwrap())]);
}

#[tokio::test]
async fn consuming_reads_take_each_change_once_and_are_numbered() {
    let (pair, orders) = streamed(1).await;
    let sql = &pair.sql;
    sql.run("CREATE TABLE orders (_id TEXT, doc JSON); CREATE TABLE reads (seq BIGINT, id TEXT)").await;
    orders.insert_one(doc! {"_id": 1, "at": bson::DateTime::from_millis(0)}).await.unwrap();
    for _ in 0..2 {
        sql.run("INSERT INTO orders\nSELECT *\nFROM READ_STREAM(STREAM orders_changes);").await;
        assert_eq!(sql.lines("SELECT * FROM orders").await, [r#"1|{"_id":1,"at":{"$date":"1970-01-01T00:00:00Z"}}"#]);
    }
    for ids in [2..4, 4..5] {
        orders.insert_many(ids.map(|id| doc! {"_id": id})).await.unwrap();
        let read = "READ_STREAM(STREAM orders_changes, consume => true)";
        sql.run(&format!(r#"INSERT INTO reads SELECT "$stream_read_seq", _id FROM {read}"#)).await;
    }
    assert_eq!(sql.lines("SELECT min(id), max(id) FROM reads GROUP BY seq ORDER BY seq").await, ["2|3", "4|4"]);
    sql.refuses(&peeking(r#""$stream_read_seq""#, ""), &["consum"]).await;
    sql.refuses("SELECT * FROM READ_STREAM(STREAM orders_changes)", &["consume => false"]).await;
}

#[tokio::test]
async fn a_snapshot_has_every_document_once_and_moves_the_stream() {
    let (pair, orders) = streamed(25_000).await;
    let sql = &pair.sql;
    orders.insert_many([doc! {"_id": "text"}, doc! {"_id": bson::Bson::MaxKey}]).await.unwrap();
    let count = "SELECT count(*)\nFROM READ_STREAM(STREAM orders_changes, consume => false, snapshot => true);";
    assert_eq!(sql.lines(count).await, ["25002"]);
    let columns = r#""$op", "$key", "$doc", "$ns", "$cluster_time", "$wall_time", "$resume_token", "$before""#;
    let one = format!("{} WHERE _id = '7'", peeking(columns, ", snapshot => true"));
    assert_eq!(sql.lines(&one).await, [r#"I|{"_id":7}|{"_id":7,"n":0}|app.orders|NULL|NULL|NULL|NULL"#]);
    assert_eq!(sql.lines(&peeking("count(*)", "")).await, ["2"]);

    sql.run("CREATE TABLE orders_load (_id TEXT, doc JSON)").await;
    sql.run("INSERT INTO orders_load SELECT * FROM READ_SNAPSHOT(STREAM orders_changes);").await;
    assert_eq!(sql.lines("SELECT count(*), count(DISTINCT _id) FROM orders_load").await, ["25002|25002"]);
    orders.insert_one(doc! {"_id": -1}).await.unwrap();
    assert_eq!(take(&pair, OP_AND_ID, "").await, ["I|-1"]);
}

#[tokio::test]
async fn an_insert_that_a_snapshot_may_hold_reads_as_an_update() {
    let (pair, orders) = streamed(1).await;
    // The count comes between taking the position and the scan.
    let hold = doc! {"failCommands": ["count"], "blockConnection": true, "blockTimeMS": 2000};
    let held = pair.mongo.admin(doc! {"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": hold}).await;
    let insert_meanwhile = async {
        let entered = held.get("count").and_then(|count| count.as_i64().or(count.as_i32().map(i64::from))).unwrap() + 1;
        pair.mongo.admin(doc! {"waitForFailPoint": "failCommand", "timesEntered": entered, "maxTimeMS": 100_000}).await;
        orders.insert_one(doc! {"_id": 1}).await.unwrap();
    };
    let (loaded, ()) = tokio::join!(take(&pair, OP_AND_ID, ", snapshot => true"), insert_meanwhile);
    assert_eq!(loaded, ["I|0", "I|1"]);
    orders.insert_one(doc! {"_id": 2}).await.unwrap();
    assert_eq!(take(&pair, OP_AND_ID, "").await, ["U|1", "I|2"]);
}

#[tokio::test]
async fn a_streams_id_and_documents_follow_the_rules_of_a_tables() {
    let (pair, orders) = streamed(0).await;
    let ann = ObjectId::parse_str("65a1b2c3d4e5f60718293a4b").unwrap();
    pair.followed("customers", 0).await.insert_one(doc! {"_id": ann, "name": "Ann"}).await.unwrap();
    pair.sql.sync("customers").await;
    orders.insert_many([doc! {"_id": "abc", "customerId": ann, "amount": 9}, doc! {"_id": 7.0}]).await.unwrap();

    let filtered = |filter: &str| format!("{} WHERE {filter}", peeking("_id", ""));
    assert_eq!(pair.sql.lines(&filtered("_id = '7'")).await, ["7"]);
    assert_eq!(pair.sql.lines(&filtered("doc.amount > 8.5 AND doc._id = _id")).await, [r#""abc""#]);
    pair.sql.refuses(&filtered("_id = 'abc'"), &[r#"_id = '"abc"'"#]).await;
    pair.sql.refuses(&filtered("JSON_VALUE(doc._id) = _id"), &["JSON_VALUE"]).await;
    let join = format!("{} o JOIN customers c ON o.doc.customerId = c._id", peeking("o._id, c.doc.name", ""));
    assert_eq!(pair.sql.lines(&join).await, [r#""abc"|"Ann""#]);
}
