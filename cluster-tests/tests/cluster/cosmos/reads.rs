use bson::doc;
use tailwater_cluster_tests::cosmos_gateway::{Api, Throttle};

use super::{Account, FOLLOWED_APIS, SOFT_DELETES, insert, soft_delete};
use crate::fixtures::Pair;

#[tokio::test]
async fn reads_begin_at_creation_and_consume_whole_pages_once_on_every_api() {
    let pair = Pair::start().await;
    Account::for_each_api(&pair, FOLLOWED_APIS, async |account, sql| {
        let name = &account.location;
        let collection = account.create(&pair, name, 0..10).await;
        sql.run(&account.create_stream(name, SOFT_DELETES)).await;
        account.gateway.throttle(Throttle::heavy());
        let peek = format!("READ_STREAM(STREAM {name}_changes, consume => false, LIMIT => 0)");
        assert_eq!(sql.count(&peek).await, 0);

        insert(&collection, 10..100).await;
        soft_delete(&collection, doc! {"_id": 3}).await;
        let columns = r#""$op", _id, doc IS NULL, "$key", "$ns", "$cluster_time", "$resume_token" IS NOT NULL"#;
        assert_eq!(
            sql.lines(&format!("SELECT {columns} FROM {peek} WHERE _id IN ('3', '10') ORDER BY 1")).await,
            [
                format!(r#"D|3|t|{{"region":3,"_id":3}}|app.{name}|NULL|t"#),
                format!(r#"I|10|f|{{"region":0,"_id":10}}|app.{name}|NULL|t"#)
            ]
        );

        sql.run(&format!("CREATE TABLE {name} (id TEXT, op TEXT)")).await;
        let consume = |limit: u32| {
            format!(r#"INSERT INTO {name} SELECT _id, "$op" FROM READ_STREAM(STREAM {name}_changes, LIMIT => {limit})"#)
        };
        sql.run(&consume(20)).await;
        let first = sql.count(name).await;
        assert!((20..40).contains(&first), "{first} rows");
        sql.run(&consume(1000)).await;
        sql.run(&consume(0)).await;
        assert_eq!(sql.lines(&format!("SELECT count(*), count(DISTINCT id) FROM {name}")).await, ["91|91"]);
    })
    .await;
}

#[tokio::test]
async fn a_snapshot_is_whole_on_every_api_and_the_stream_goes_on_from_it() {
    let pair = Pair::start().await;
    Account::for_each_api(&pair, [Api::V3_2, Api::V3_6, Api::V4_0, Api::V4_2], async |account, sql| {
        let name = &account.location;
        let collection = account.create(&pair, name, 0..200).await;
        sql.run(&account.create_stream(name, SOFT_DELETES)).await;
        soft_delete(&collection, doc! {"_id": 3}).await;
        account.gateway.limit_pages(30);
        account.gateway.throttle(Throttle::heavy());
        sql.run(&format!("CREATE TABLE {name} AS SELECT _id FROM READ_SNAPSHOT(STREAM {name}_changes)")).await;
        assert_eq!(sql.lines(&format!("SELECT count(*), count(DISTINCT _id) FROM {name}")).await, ["199|199"]);

        insert(&collection, 200..201).await;
        let peek = format!("SELECT _id FROM READ_STREAM(STREAM {name}_changes, consume => false)");
        match name.as_str() {
            "v3_2" => drop(sql.refuses(&peek, &["initial loads only"]).await),
            _ => assert_eq!(sql.lines(&peek).await, ["200"]),
        }
    })
    .await;
}
