use bson::{Bson, doc};
use tailwater_cluster_tests::cosmos_gateway::{Api, Gateway, Throttle};
use tailwater_cluster_tests::eventually;

use super::{Account, insert, soft_delete};
use crate::fixtures::Pair;

#[tokio::test]
async fn a_filter_selects_what_is_loaded_and_written_but_not_what_is_deleted() {
    let pair = Pair::start().await;
    let account = Account::open(&pair, Api::V4_0).await;
    let (source, target) = (account.create(&pair, "orders", 0..30).await, pair.mongo.collection("copy.orders"));
    account.gateway.throttle(Throttle::heavy());
    let (from, to, user, password) = (account.gateway.url(), pair.mongo.address(0), Gateway::USER, Gateway::PASSWORD);
    let application = format!(
        r#"CREATE APPLICATION a;
        CREATE SOURCE s USING MongoCosmosDBReader (
          ConnectionURL: '{from}', Username: '{user}', Password: '{password}', Collections: 'app.orders',
          Mode: 'InitialLoadAndIncremental', FetchSize: 2, OverloadRetryPolicy: 'retryInterval=0, maxRetries=100',
          MongoDBConfig: '{{"app.orders": {{"region": 1, "n": 0}}}}',
          CosmosDBConfig: '{{"Operations": {{"SoftDelete": {{"FieldName": "IsDeleted", "FieldValue": "true"}}}}}}'
        ) OUTPUT TO c;
        CREATE TARGET t USING MongoDBWriter (ConnectionURL: '{to}', Collections: 'app.$,copy.$', UpsertMode: 'true')
        INPUT FROM c;
        END APPLICATION a; START APPLICATION a"#
    );
    pair.sql.run(&application).await;
    let wait_for_ids = async |ids: &[i32]| {
        eventually("the selected documents", async || {
            let found = target.distinct("_id", doc! {}).await?;
            anyhow::ensure!(found.iter().filter_map(Bson::as_i32).eq(ids.iter().copied()), "it has {found:?}");
            Ok(())
        })
        .await;
    };
    wait_for_ids(&[1, 11, 21]).await;

    insert(&source, 30..40).await;
    source.insert_one(doc! {"_id": 41, "region": 1, "n": 5}).await.unwrap();
    source.update_one(doc! {"_id": 11}, doc! {"$set": {"n": 1}}).await.unwrap();
    // One partition has these in order, so the delete shows that 41 has been passed over.
    soft_delete(&source, doc! {"_id": 11}).await;
    wait_for_ids(&[1, 21, 31]).await;
}
