//! Readers see all of a source transaction or none of it.

use anyhow::ensure;
use bson::{RawDocumentBuf, doc, rawdoc};
use tailwater_cluster_tests::{Bank, CheckingReader, Mongo, Sql, assert_equals_source, eventually};

use crate::fixtures::Pair;

/// Without `SYNC`, waits for the count to go from `before` to `after` through no other value.
async fn assert_count_jumps(sql: &Sql, table: &str, before: u64, after: u64) {
    eventually("the transaction to show", async || {
        let count = sql.count(table).await;
        assert!(count == before || count == after, "{count} rows are part of a transaction");
        ensure!(count == after, "it has not");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_transaction_of_100_000_writes_shows_whole_despite_a_kill_half_way() {
    let mut pair = Pair::start().await;
    let items = pair.followed("items", 1).await.clone_with_type::<RawDocumentBuf>();
    pair.restart_with_failpoint("store.after_stage", 2).await;

    let mut session = pair.mongo.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    let documents = (1..=100_000).map(|id| rawdoc! {"_id": id, "note": "one of a hundred thousand"});
    items.insert_many(documents).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();

    pair.recover_from("store.after_stage").await;
    assert_count_jumps(&pair.sql, "items", 1, 100_001).await;
    assert_eq!(pair.sql.lines("SELECT sum(doc._id::BIGINT) FROM items").await, ["5000050000"]);
}

/// No event marks a transaction's end, and here no later write does either.
#[tokio::test]
async fn a_small_transaction_shows_on_a_server_that_writes_nothing_after_it() {
    let pair = Pair::with(Mongo::setup().args(["--setParameter=writePeriodicNoops=false"])).await;
    let items = pair.followed("items", 0).await;
    let mut session = pair.mongo.client().start_session().await.unwrap();
    for round in 0..10 {
        session.start_transaction().await.unwrap();
        items.insert_many([doc! {}, doc! {}, doc! {}]).session(&mut session).await.unwrap();
        session.commit_transaction().await.unwrap();
        assert_count_jumps(&pair.sql, "items", 3 * round, 3 * round + 3).await;
    }
}

#[tokio::test]
async fn an_aborted_transaction_never_shows() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 3).await;
    let mut session = pair.mongo.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    items.delete_many(doc! {}).session(&mut session).await.unwrap();
    pair.assert_in_step("items").await;
    session.abort_transaction().await.unwrap();
    pair.sql.sync("items").await;
    assert_eq!(pair.sql.count("items").await, 3);
}

/// Between the debit and the credit the server passes over many events, in more than one oplog entry.
#[tokio::test]
async fn a_transaction_with_many_writes_to_other_collections_never_shows_in_part() {
    let pair = Pair::start().await;
    let bank = Bank::open(&pair.mongo, "app.accounts", 2, 0).await;
    let journal = pair.create("journal", 0).await.clone_with_type::<RawDocumentBuf>();
    pair.follow("accounts").await;
    let mut reader = CheckingReader::new(&bank, "accounts");
    reader.watch(&pair.node);

    let (mut session, text) = (pair.mongo.client().start_session().await.unwrap(), "j".repeat(1_000));
    let change = |amount: i64| doc! {"$inc": {"balance": amount, "moves": 1}};
    for round in 0..3 {
        session.start_transaction().await.unwrap();
        bank.collection.update_one(doc! {"_id": 0}, change(-5)).session(&mut session).await.unwrap();
        let entries = (0..20_000).map(|n| rawdoc! {"_id": round * 20_000 + n, "text": text.as_str()});
        journal.insert_many(entries).session(&mut session).await.unwrap();
        bank.collection.update_one(doc! {"_id": 1}, change(5)).session(&mut session).await.unwrap();
        // The wait notes the clock first, so it cannot miss the commit.
        tokio::join!(biased; reader.wait_for_progress_through(&pair.node), async {
            session.commit_transaction().await.unwrap();
        });
    }
    reader.finish().await;
    assert_equals_source(&pair.sql, "accounts", &bank.collection).await;
}
