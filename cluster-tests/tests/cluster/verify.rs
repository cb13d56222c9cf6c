//! `VERIFY` finds every difference, and takes no row in flight for one.

use bson::{Document, doc};
use tailwater_cluster_tests::Bank;

use crate::fixtures::Pair;

#[tokio::test]
async fn a_table_under_transfers_has_no_differences() {
    let pair = Pair::start().await;
    let bank = Bank::open(&pair.mongo, "app.accounts", 20, 0).await;
    pair.follow("accounts").await;
    let transfers = bank.start_transfers(1);
    for _ in 0..10 {
        transfers.wait_for_more(1).await;
        let report = pair.sql.lines("VERIFY CDC TABLE accounts").await.concat();
        assert_eq!(report.split('|').collect::<Vec<_>>()[2..5], ["0", "0", "0"], "{report}");
    }
    transfers.stop().await;
    assert_eq!(pair.sql.lines("VERIFY CDC TABLE accounts").await, ["20|20|0|0|0|{}|{}|{}"]);
}

#[tokio::test]
async fn rows_that_are_missing_extra_or_different_are_named() {
    let mut pair = Pair::start().await;
    pair.followed("items", 10).await;
    pair.node.kill();
    let plant = async |client: &mongodb::Client| {
        let items = client.database("app").collection::<Document>("items");
        items.insert_many([doc! {"_id": 50}, doc! {"_id": 51}]).await.unwrap();
        items.delete_one(doc! {"_id": 3}).await.unwrap();
        items.update_one(doc! {"_id": 7}, doc! {"$set": {"n": 1}}).await.unwrap();
    };
    pair.mongo.behind_the_oplog(plant).await;
    pair.restart().await;
    assert_eq!(pair.sql.lines("VERIFY CDC TABLE items").await, ["11|10|2|1|1|{50,51}|{3}|{7}"]);

    pair.sql.alter("items", "RELOAD").await;
    pair.sql.wait_for_state("items", "streaming").await;
    assert_eq!(pair.sql.lines("VERIFY CDC TABLE items").await, ["11|11|0|0|0|{}|{}|{}"]);
}
