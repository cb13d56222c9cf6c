//! openraft's own suites, on the real log and a real shard.

use std::io;

use openraft::entry::RaftEntry;
use openraft::testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite};
use openraft::testing::log_id;
use openraft::type_config::alias::EntryOf;
use openraft::{StorageError, storage::RaftStateMachine};
use tailwater_consensus::{Command, GroupId, GroupLog, LogDb, Machine, RaftTypes, StateMachine};
use tempfile::TempDir;

use crate::fixture::{Fixture, changes, open};

struct Builder(Fixture);

impl Builder {
    fn new() -> Self {
        let mut model = Fixture::streaming("a=1 b=1");
        model.write(tailwater_store::Write::Changes(changes("a=2 b", 11))).unwrap();
        Self(model)
    }
}

impl StoreBuilder<RaftTypes, GroupLog, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, GroupLog, StateMachine), StorageError<RaftTypes>> {
        let directory = TempDir::new().unwrap();
        let log =
            GroupLog::open(LogDb::open(&directory.path().join("log"), 8 << 20).unwrap(), GroupId::Catalog).unwrap();
        let machine = StateMachine::open(open(directory.path()).1, log.clone()).unwrap();
        Ok((directory, log, machine))
    }
}

impl ApplicationStoreBuilder<RaftTypes, GroupLog, StateMachine, TempDir> for Builder {
    type State = String;

    fn entries(&self) -> Vec<EntryOf<RaftTypes>> {
        let entry = |(index, bytes): (_, &Vec<u8>)| {
            RaftEntry::new_normal(log_id::<RaftTypes>(1, 1, index), Command(bytes.clone().into()))
        };
        (0..).zip(&self.0.log).map(entry).collect()
    }

    fn expected_responses(&self) -> Vec<bytes::Bytes> {
        let fresh = Fixture::empty();
        self.0.log.iter().map(|entry| fresh.shard.apply(Some(entry), b"").unwrap()).collect()
    }

    fn expected_state(&self) -> String {
        "a=2".to_owned()
    }

    async fn read_state(&self, machine: &mut StateMachine) -> io::Result<String> {
        let reader = Fixture::empty();
        if let Some(mut snapshot) = machine.get_current_snapshot().await? {
            reader.shard.install(&mut *snapshot.snapshot, b"").unwrap();
        }
        Ok(reader.text())
    }
}

#[tokio::test]
async fn storage_suite() {
    Suite::test_all(Builder::new()).await.unwrap();
}

#[tokio::test]
async fn application_suite() {
    ApplicationSuite::test_all(&Builder::new()).await.unwrap();
}
