use bson::doc;
use tailwater_cluster_tests::cosmos_gateway::{Api, Throttle};
use tailwater_cluster_tests::eventually;

use super::{Account, FOLLOWED_APIS, SOFT_DELETES, insert, soft_delete};
use crate::fixtures::Pair;

#[tokio::test]
async fn a_mirror_follows_present_later_and_replaced_collections_on_every_api() {
    let pair = Pair::start().await;
    Account::for_each_api(&pair, FOLLOWED_APIS, async |account, sql| {
        let name = &account.location;
        let (first, later) = (format!("{name}_first"), format!("{name}_later"));
        let collection = account.create(&pair, &first, 0..50).await;
        account.create(&pair, &format!("{name}_tmp"), 0..1).await;
        pair.mongo.create_collection_with(&format!("app.{name}_view"), doc! {"viewOn": &first}).await;
        let create =
            format!("CREATE MIRROR {name} LOCATION = '{name}' COLLECTIONS = 'app.{name}$' EXCLUDE = 'app.{name}_tmp'");
        sql.refuses(&create, &["SOFT_DELETE_FIELD", "IGNORE_DELETES"]).await;
        sql.refuses(&format!("{create} {SOFT_DELETES} CONSISTENT = TRUE"), &["CONSISTENT"]).await;
        account.gateway.throttle(Throttle::heavy());
        sql.run(&format!("{create} {SOFT_DELETES}; SYNC MIRROR {name}")).await;

        insert(&collection, 50..60).await;
        soft_delete(&collection, doc! {"region": 0}).await;
        account.create(&pair, &later, 0..7).await;
        sql.run(&format!("SYNC MIRROR {name}")).await;
        assert_eq!(sql.count(&format!("{name}.{first}")).await, 54);
        assert_eq!(sql.count(&format!("{name}.{later}")).await, 7);
        let states = "SELECT table_name, state = 'skipped' FROM information_schema.cdc_ingests";
        let states = sql.lines(&format!("{states} WHERE table_schema = '{name}' ORDER BY 1")).await;
        assert_eq!(states, [format!("{first}|f"), format!("{later}|f"), format!("{name}_view|t")]);

        account.gateway.throttle(Throttle::default());
        collection.drop().await.unwrap();
        account.create(&pair, &first, 100..103).await;
        sql.run(&format!("SYNC MIRROR {name}")).await;
        assert_eq!(sql.count(&format!("{name}.{first}")).await, 3);
    })
    .await;
}

#[tokio::test]
async fn a_mirror_of_api_3_2_is_loaded() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V3_2).await;
    account.create(&pair, "orders", 0..50).await;
    pair.sql.run("CREATE MIRROR m LOCATION = 'v3_2' COLLECTIONS = 'app.$' IGNORE_DELETES = TRUE").await;
    pair.sql.refuses("SYNC MIRROR m", &["initial loads only"]).await;
    eventually("the load", async || {
        anyhow::ensure!(pair.sql.try_value::<u64>("SELECT count(*) FROM m.orders").await? == 50, "rows are missing");
        Ok(())
    })
    .await;
}
