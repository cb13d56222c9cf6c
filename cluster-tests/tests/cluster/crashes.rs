//! One node dies again and again under bank transfers, and no query sees a wrong total.

use std::time::Duration;

use bson::doc;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::{Bank, CheckingReader, Transfers, assert_equals_source, eventually};

use crate::fixtures::Pair;
use crate::held_scan::HeldScan;

/// Transfers and a reader on a table, `accounts`, that is attached but not yet resumed.
struct Banking {
    pair: Pair,
    bank: Bank,
    transfers: Transfers,
    reader: CheckingReader,
}

impl Banking {
    async fn start(accounts: i64, padding_bytes: usize) -> Self {
        let pair = Pair::start().await;
        let bank = Bank::open(&pair.mongo, "app.accounts", accounts, padding_bytes).await;
        pair.attach("accounts").await;
        let mut reader = CheckingReader::new(&bank, "accounts");
        reader.watch(&pair.node);
        Self { transfers: bank.start_transfers(1), pair, bank, reader }
    }

    async fn streaming(accounts: i64, padding_bytes: usize) -> Self {
        let banking = Self::start(accounts, padding_bytes).await;
        banking.pair.sql.alter("accounts", "RESUME").await;
        banking.progress().await;
        banking
    }

    async fn progress(&self) {
        self.pair.sql.sync("accounts").await;
        self.reader.wait_for_progress_through(&self.pair.node).await;
    }

    async fn finish(self) {
        self.transfers.stop().await;
        self.reader.finish().await;
        assert_equals_source(&self.pair.sql, "accounts", &self.bank.collection).await;
    }
}

#[tokio::test]
async fn twenty_kills_in_load_and_feed() {
    let mut banking = Banking::start(1_000, 36_000).await;
    let mut random = StdRng::seed_from_u64(20);
    let Pair { mongo, node, sql } = &mut banking.pair;

    let held = HeldScan::on(mongo, "app.accounts").await;
    sql.alter("accounts", "RESUME").await;
    for _ in 0..2 {
        sql.wait_for_ingest("accounts", "state = 'loading' AND rows_loaded > 0").await;
        banking.transfers.wait_for_more(5).await;
        node.restart().await;
        *sql = node.sql().await;
    }
    held.release().await;

    for kill in 2..20 {
        match kill % 6 {
            // These fall in the rest of the first load, in a reload, or in the recovery of one.
            _ if kill < 6 => {}
            3 => banking.pair.sql.alter("accounts", "RELOAD").await,
            4 | 5 => {}
            _ => banking.progress().await,
        }
        tokio::time::sleep(Duration::from_millis(random.random_range(0..400))).await;
        banking.pair.restart().await;
    }
    banking.progress().await;
    banking.finish().await;
}

#[tokio::test]
async fn a_crash_at_each_step_of_a_commit() {
    let mut banking = Banking::streaming(50, 0).await;
    let scans = banking.pair.mongo.scans_of("app.accounts").await;
    let steps = [
        "writer.before_propose",
        "log.before_sync",
        "log.after_sync",
        "store.before_apply",
        "store.after_apply",
        "writer.after_commit",
    ];
    for failpoint in steps {
        // The first pass is in recovery, and the thirtieth among transfers.
        for pass in [30, 1] {
            banking.pair.node.kill();
            banking.pair.node.spawn_with_failpoint(failpoint, pass);
            banking.pair.node.died_at(failpoint).await;
        }
        banking.pair.restart().await;
        banking.progress().await;
    }
    assert_eq!(banking.pair.mongo.scans_of("app.accounts").await, scans);
    banking.finish().await;
}

#[tokio::test]
async fn a_crash_at_each_step_of_a_staged_transaction() {
    let mut banking = Banking::streaming(100, 40_000).await;
    for (failpoint, pass) in [("store.after_stage", 1), ("store.after_stage", 3), ("store.mid_publish", 1)] {
        // A clean stop leaves no earlier transaction to replay, which would pass the failpoint too soon.
        banking.pair.node.terminate().await;
        banking.pair.node.spawn_with_failpoint(failpoint, pass);
        banking.bank.touch_every_account().await;
        banking.pair.recover_from(failpoint).await;
        banking.progress().await;
    }
    banking.finish().await;
}

async fn assert_load_survives(failpoint: &str) {
    let mut banking = Banking::start(500, 36_000).await;
    for action in ["RESUME", "RELOAD"] {
        banking.pair.node.terminate().await;
        banking.pair.restart_with_failpoint(failpoint, 1).await;
        banking.pair.sql.try_rows(&format!("ALTER CDC TABLE accounts {action}")).await.ok();
        banking.pair.recover_from(failpoint).await;
        banking.progress().await;
        banking.pair.sql.wait_for_state("accounts", "streaming").await;
    }
    banking.finish().await;
}

#[tokio::test]
async fn a_crash_after_a_chunk() {
    assert_load_survives("load.after_chunk").await;
}

#[tokio::test]
async fn a_crash_before_a_file_is_ingested() {
    assert_load_survives("store.before_ingest").await;
}

#[tokio::test]
async fn a_crash_after_a_file_is_ingested() {
    assert_load_survives("store.after_ingest").await;
}

#[tokio::test]
async fn a_crash_as_a_load_catches_up() {
    assert_load_survives("feed.before_swap").await;
}

/// Once its intent is in the catalog, a statement is finished with nobody asking again.
async fn assert_statements_are_finished_after(failpoint: &str) {
    let mut pair = Pair::start().await;
    let items = pair.followed("items", 5).await;
    let scans = pair.mongo.scans_of("app.items").await;
    let crash_in = async |pair: &mut Pair, statement: &str| {
        pair.restart_with_failpoint(failpoint, 1).await;
        assert!(pair.sql.try_rows(statement).await.is_err(), "{statement} did not pass {failpoint}");
        pair.recover_from(failpoint).await;
    };

    let actions = [
        ("PAUSE", "paused"),
        ("DETACH STREAM", "detached"),
        ("ATTACH STREAM items_changes", "paused"),
        ("RESUME", "streaming"),
    ];
    for (action, state) in actions {
        items.insert_one(doc! {"_id": action}).await.unwrap();
        crash_in(&mut pair, &format!("ALTER CDC TABLE items {action}")).await;
        pair.sql.wait_for_state("items", state).await;
        // The state shows before the catalog has closed the intent. A repeat waits for that, and changes nothing.
        pair.sql.try_rows(&format!("ALTER CDC TABLE items {action}")).await.ok();
    }
    pair.sql.sync("items").await;
    assert_eq!(pair.mongo.scans_of("app.items").await, scans);
    pair.assert_in_step("items").await;

    crash_in(&mut pair, "DROP CDC TABLE items").await;
    let drop_stream = async || Ok(pair.sql.try_rows("DROP STREAM items_changes").await?);
    eventually("the table to let go of its stream", drop_stream).await;
    assert_eq!(pair.sql.count("information_schema.cdc_ingests").await, 0);
}

#[tokio::test]
async fn a_crash_between_catalog_and_shard() {
    assert_statements_are_finished_after("ddl.after_intent").await;
}

#[tokio::test]
async fn a_crash_between_shard_and_catalog() {
    assert_statements_are_finished_after("ddl.after_shard").await;
}
