//! A workload whose every consistent state has the same count and the same total.
//!
//! A transfer moves money between two accounts in one transaction and adds one to the `moves` of each, so the sum of
//! `moves` is a clock. Some transfers also give an account its other id, by a delete and an insert: a later update
//! would cover up a lost update, but nothing covers up a lost delete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use bson::{Document, doc};
use mongodb::error::UNKNOWN_TRANSACTION_COMMIT_RESULT;
use mongodb::{ClientSession, Collection};
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use tokio::time::MissedTickBehavior;

use crate::{Mongo, eventually};

const OPENING_BALANCE: i64 = 1_000;
/// Leaves the processors to the programs under test.
const TRANSFER_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Bank {
    pub collection: Collection<Document>,
    pub accounts: i64,
    /// A transaction over every account would otherwise lose nearly every write conflict with the transfers.
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// Transfers that go on in the background until they are stopped or dropped.
pub struct Transfers {
    committed: Arc<AtomicU64>,
    stopping: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Bank {
    /// Creates the collection, with accounts that each carry `padding_bytes` of text that compresses badly.
    pub async fn open(mongo: &Mongo, namespace: &str, accounts: i64, padding_bytes: usize) -> Self {
        let collection = mongo.create_collection(namespace).await;
        let mut random = StdRng::seed_from_u64(0);
        let text = Alphanumeric.sample_string(&mut random, padding_bytes + (256 << 10));
        let documents = (0..accounts).map(|id| {
            let padding = &text[random.random_range(0..text.len() - padding_bytes)..][..padding_bytes];
            bson::rawdoc! {"_id": id, "balance": OPENING_BALANCE, "moves": 0_i64, "padding": padding}
        });
        collection.clone_with_type::<bson::RawDocumentBuf>().insert_many(documents).await.expect("the accounts");
        Self { collection, accounts, turn: Arc::default() }
    }

    pub fn total(&self) -> i64 {
        self.accounts * OPENING_BALANCE
    }

    pub fn start_transfers(&self, seed: u64) -> Transfers {
        let (committed, stopping) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
        let task = tokio::spawn(self.clone().keep_transferring(seed, committed.clone(), stopping.clone()));
        Transfers { committed, stopping, task }
    }

    /// One transaction that changes every account and keeps the total.
    pub async fn touch_every_account(&self) {
        let _turn = self.turn.lock().await;
        eventually("a transaction over all accounts", async || {
            let mut session = self.collection.client().start_session().await?;
            session.start_transaction().await?;
            let (first, rest) = (self.either_id(0), doc! {"$nor": [self.either_id(0)]});
            self.collection.update_one(first, adjustment(self.accounts - 1)).session(&mut session).await?;
            self.collection.update_many(rest, adjustment(-1)).session(&mut session).await?;
            commit(&mut session).await
        })
        .await;
    }

    async fn keep_transferring(self, seed: u64, committed: Arc<AtomicU64>, stopping: Arc<AtomicBool>) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut pace = tokio::time::interval(TRANSFER_INTERVAL);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !stopping.load(Ordering::SeqCst) {
            pace.tick().await;
            let _turn = self.turn.lock().await;
            // An election or a write conflict aborts the whole transfer, which leaves the bank right.
            if self.transfer(&mut random).await.is_ok() {
                committed.fetch_add(1, Ordering::SeqCst);
            }
        }
    }

    async fn transfer(&self, random: &mut StdRng) -> anyhow::Result<()> {
        let (from, to) = (random.random_range(0..self.accounts), random.random_range(0..self.accounts));
        let (amount, renumber) = (random.random_range(1..100), random.random_ratio(1, 4));
        let mut session = self.collection.client().start_session().await?;
        session.start_transaction().await?;
        for (account, change) in [(from, -amount), (to, amount)] {
            self.collection.update_one(self.either_id(account), adjustment(change)).session(&mut session).await?;
        }
        if renumber {
            let closed = self.collection.find_one_and_delete(self.either_id(from)).session(&mut session).await?;
            let mut account = closed.context("every account exists")?;
            account.insert("_id", (account.get_i64("_id")? + self.accounts) % (2 * self.accounts));
            self.collection.insert_one(account).session(&mut session).await?;
        }
        commit(&mut session).await
    }

    fn either_id(&self, account: i64) -> Document {
        doc! {"_id": {"$in": [account, account + self.accounts]}}
    }
}

fn adjustment(amount: i64) -> Document {
    doc! {"$inc": {"balance": amount, "moves": 1_i64}}
}

/// Asks until the outcome is known, so that nothing commits after the transfers have stopped.
async fn commit(session: &mut ClientSession) -> anyhow::Result<()> {
    loop {
        match session.commit_transaction().await {
            Err(error) if error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT) => {}
            outcome => return Ok(outcome?),
        }
    }
}

impl Transfers {
    pub fn committed(&self) -> u64 {
        self.committed.load(Ordering::SeqCst)
    }

    pub async fn wait_for_more(&self, more: u64) {
        let target = self.committed() + more;
        eventually("more transfers", async || {
            ensure!(self.committed() >= target, "{} of {target} have committed", self.committed());
            Ok(())
        })
        .await;
    }

    /// Finishes the transfer in flight, and returns how many have committed.
    pub async fn stop(mut self) -> u64 {
        self.stopping.store(true, Ordering::SeqCst);
        (&mut self.task).await.expect("the transfers do not panic");
        self.committed()
    }
}

impl Drop for Transfers {
    fn drop(&mut self) {
        self.task.abort();
    }
}
