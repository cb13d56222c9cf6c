//! Kills under heavy throttling lose nothing.

use bson::oid::ObjectId;
use bson::{Bson, doc};
use tailwater_cluster_tests::cosmos_gateway::{Api, Throttle};

use super::{Account, assert_in_step, insert, soft_delete};
use crate::fixtures::{Pair, insert_padded};

const A_DAY_MS: &str = "86400000";

#[tokio::test]
async fn a_kill_before_the_first_event_and_kills_in_mid_page() {
    let mut pair = Pair::start().await;
    let account = Account::open(&pair, Api::V3_6).await;
    let collection = account.create(&pair, "orders", 0..30).await;
    account.follow(&pair.sql, "orders").await;
    account.gateway.throttle(Throttle::heavy());

    pair.node.kill();
    insert(&collection, 30..60).await;
    soft_delete(&collection, doc! {"_id": 1}).await;
    pair.restart().await;
    pair.sql.sync("orders").await;
    assert_eq!(pair.sql.count("orders").await, 59);

    // These have no region, so one partition has them all, in pages that are larger than a Raft entry.
    pair.node.kill();
    insert_padded(&collection, (100..200).map(Bson::from), 60_000).await;
    account.gateway.limit_pages(25);
    for event in [10, 35] {
        pair.node.spawn_with_failpoint("cosmos.after_event", event);
        pair.node.died_at("cosmos.after_event").await;
    }
    pair.restart().await;
    assert_in_step(&pair.sql, "orders", &collection).await;
    assert_eq!(pair.sql.ingest::<u64>("orders", "changes_applied").await, 31 + 100, "each event once");
    assert!(account.gateway.counts().throttled > 20);
}

#[tokio::test]
async fn a_load_of_mixed_ids_resumes_after_each_kill() {
    let mut pair = Pair::start().await;
    let account = Account::open(&pair, Api::V4_2).await;
    let collection = account.create(&pair, "mixed", 0..200).await;
    let others =
        [Bson::Null, Bson::Double(f64::NAN), Bson::Double(7.5), doc! {"a": 1}.into(), true.into(), Bson::MaxKey];
    let ids = (0..200).flat_map(|n| [format!("id{n}").into(), ObjectId::new().into()]).chain(others);
    insert_padded(&collection, ids, 10).await;
    account.attach(&pair.sql, "mixed").await;
    account.gateway.limit_pages(20);
    account.gateway.throttle(Throttle::heavy());

    // The kills fall among the numbers, the strings and the ObjectIds.
    account.gateway.hold_after(Some(0));
    pair.sql.alter("mixed", "RESUME").await;
    for (round, rows) in [(1, 100), (2, 300), (3, 500)] {
        while pair.sql.ingest::<u64>("mixed", "rows_loaded").await < rows {
            let held = account.gateway.counts().held;
            account.gateway.hold_after(Some(2));
            tailwater_cluster_tests::eventually("a page to be held", async || {
                anyhow::ensure!(account.gateway.counts().held > held, "none is");
                Ok(())
            })
            .await;
        }
        assert_ne!(pair.sql.ingest::<String>("mixed", "state").await, "streaming");
        pair.node.kill();
        collection.update_one(doc! {"_id": round}, doc! {"$inc": {"n": 1}}).await.unwrap();
        soft_delete(&collection, doc! {"_id": 10 + round}).await;
        pair.restart().await;
    }
    account.gateway.hold_after(None);
    assert_in_step(&pair.sql, "mixed", &collection).await;
    assert_eq!(pair.sql.ingest::<u64>("mixed", "rows_loaded").await, 606, "each document once");
}

#[tokio::test]
async fn a_clock_that_was_a_day_ahead_neither_fools_sync_nor_stalls_a_load() {
    let mut pair = Pair::start().await;
    pair.node.env("TAILWATER_CLOCK_LEAD_MS", A_DAY_MS);
    pair.restart().await;
    let account = Account::open(&pair, Api::V4_2).await;
    let followed = account.create(&pair, "followed", 0..30).await;
    account.follow(&pair.sql, "followed").await;
    insert(&followed, 30..31).await;
    pair.sql.sync("followed").await;

    pair.node.kill();
    insert(&followed, 31..400).await;
    account.gateway.limit_pages(5);
    pair.node.env("TAILWATER_CLOCK_LEAD_MS", "0");
    pair.restart().await;
    pair.sql.sync("followed").await;
    assert_eq!(pair.sql.count("followed").await, 400);

    pair.node.env("TAILWATER_CLOCK_LEAD_MS", A_DAY_MS);
    pair.restart_with_failpoint("load.after_chunk", 2).await;
    pair.sql.try_rows("ALTER CDC TABLE followed RELOAD").await.ok();
    pair.node.env("TAILWATER_CLOCK_LEAD_MS", "0");
    pair.recover_from("load.after_chunk").await;
    account.gateway.limit_pages(1000);
    insert(&followed, 400..410).await;
    assert_in_step(&pair.sql, "followed", &followed).await;
}
