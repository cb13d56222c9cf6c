//! The statements that a new user types, from a location to queries on fields.

use bson::{DateTime, doc};

use crate::fixtures::Pair;

#[tokio::test]
async fn a_collection_becomes_a_table_whose_fields_can_be_queried() {
    let Pair { mongo, sql, node: _node } = Pair::start().await;
    let orders = mongo.create_collection_with("app.orders", doc! {}).await;
    mongo.set_images("app.orders", true).await;
    let price: bson::Decimal128 = "1.5".parse().unwrap();
    let placed = [
        doc! {"_id": 1, "status": "paid", "amount": 250.5, "customer": {"city": "Oslo"}, "fee": price},
        doc! {"_id": 2, "status": "open", "amount": 40, "customer": {"city": "Lima"}},
    ];
    orders.insert_many(placed).await.unwrap();

    sql.run(&format!("CREATE LOCATION mongo_prod WITH (\n  SOURCE   = 'MONGODB',\n  URL      = '{}'\n);", mongo.url()))
        .await;
    sql.run("CREATE STREAM orders_changes\nLOCATION = 'mongo_prod'\nCOLLECTION = 'app.orders';").await;
    sql.run("CREATE CDC TABLE orders (\n  _id TEXT,\n  doc JSON,\n  PRIMARY KEY (_id) NOT ENFORCED\n);").await;
    sql.run("ALTER CDC TABLE orders ATTACH STREAM orders_changes;\nALTER CDC TABLE orders RESUME;").await;
    sql.wait_for_state("orders", "streaming").await;

    let large =
        "SELECT _id, doc.status, doc.customer.city FROM orders WHERE JSON_VALUE(doc.amount)::DOUBLE PRECISION > 100;";
    assert_eq!(sql.lines(large).await, [r#"1|"paid"|"Oslo""#]);
    assert_eq!(sql.lines("SELECT doc.fee FROM orders WHERE _id = '1'").await, [r#"{"$numberDecimal":"1.5"}"#]);

    orders.delete_one(doc! {"_id": 1}).await.unwrap();
    let new_field = doc! {"$set": {"amount": 140, "shippedAt": DateTime::from_millis(86_400_000)}};
    orders.update_one(doc! {"_id": 2}, new_field).await.unwrap();
    sql.sync("orders").await;
    assert_eq!(sql.lines(large).await, [r#"2|"open"|"Lima""#]);
    assert_eq!(sql.lines("SELECT doc.shippedAt FROM orders").await, [r#"{"$date":"1970-01-02T00:00:00Z"}"#]);

    let locations = sql.lines("SELECT location_name, source, url FROM information_schema.locations").await;
    assert_eq!(locations, [format!("mongo_prod|MONGODB|{}", mongo.url())]);
    let streams = sql.lines("SELECT stream_name, location_name, source, object FROM information_schema.streams").await;
    assert_eq!(streams, ["orders_changes|mongo_prod|MONGODB|app.orders"]);
    let progress =
        "SELECT stream_name, state, rows_loaded, changes_applied, last_error FROM information_schema.cdc_ingests";
    assert_eq!(sql.lines(progress).await, ["orders_changes|streaming|2|2|NULL"]);
}

#[tokio::test]
async fn streams_and_their_tables_have_fixed_columns() {
    let pair = Pair::start().await;
    pair.create("orders", 0).await;
    pair.attach("orders").await;
    pair.sql.refuses("CREATE STREAM s (a TEXT) LOCATION = 'source' COLLECTION = 'app.orders'", &["column"]).await;
    pair.sql.refuses("ALTER STREAM orders_changes SET PARTITION 0 OFFSET 42", &["stream"]).await;

    let other_columns = "CREATE CDC TABLE t (id INT, PRIMARY KEY (id) NOT ENFORCED);
        CREATE STREAM s LOCATION = 'source' COLLECTION = 'app.orders'; ALTER CDC TABLE t ATTACH STREAM s";
    pair.sql.refuses(other_columns, &["_id", "doc"]).await;
}
