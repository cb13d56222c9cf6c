//! Large commands, which the log keeps in files of their own.

use std::fs;
use std::path::{Path, PathBuf};

use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log_id;
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, RaftLogReader};
use rand::prelude::*;
use tailwater_consensus::{Command, GroupId, GroupLog, LogDb, RaftTypes};
use tempfile::TempDir;

const LARGE: usize = 300_000;

fn open(directory: &TempDir) -> GroupLog {
    GroupLog::open(LogDb::open(directory.path(), 8 << 20).unwrap(), GroupId::Catalog).unwrap()
}

fn entry(term: u64, index: u64, command: &[u8]) -> EntryOf<RaftTypes> {
    RaftEntry::new_normal(log_id::<RaftTypes>(term, 1, index), Command(command.to_vec().into()))
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(directory.join("commands")).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    files
}

async fn commands(log: &mut GroupLog) -> Vec<Vec<u8>> {
    let command = |entry: EntryOf<RaftTypes>| match entry.payload {
        EntryPayload::Normal(command) => command.0.to_vec(),
        other => panic!("{other:?}"),
    };
    log.try_get_log_entries(..).await.unwrap().into_iter().map(command).collect()
}

#[tokio::test]
async fn the_log_equals_a_list_through_appends_truncations_purges_and_restarts() {
    let (directory, random) = (TempDir::new().unwrap(), &mut StdRng::seed_from_u64(3));
    let (mut term, mut purged, mut all) = (1, 0, Vec::<(u64, Vec<u8>)>::new());
    for _ in 0..12 {
        let mut log = open(&directory);
        let kept: Vec<_> = all[purged..].iter().map(|(_, command)| command.clone()).collect();
        assert!(commands(&mut log).await == kept);
        for _ in 0..6 {
            let at = random.random_range(purged..=all.len());
            let id = at.checked_sub(1).map(|last| log_id::<RaftTypes>(all[last].0, 1, last as u64));
            match (random.random_range(0..5), id) {
                (0, _) => {
                    log.truncate_after(id).await.unwrap();
                    all.truncate(at);
                    term += 1;
                }
                (1, Some(id)) => {
                    log.purge(id).await.unwrap();
                    purged = at;
                }
                _ => {
                    let command = vec![random.random(); *[10, LARGE].choose(random).unwrap()];
                    log.blocking_append([entry(term, all.len() as u64, &command)]).await.unwrap();
                    all.push((term, command));
                }
            }
        }
        drop(log);
        let large = all[purged..].iter().filter(|(_, command)| command.len() == LARGE);
        assert_eq!(files_in(directory.path()).len(), large.count());
    }
    assert!(purged > 0 && term > 1);
}

#[tokio::test]
async fn files_that_a_crash_left_without_an_entry_are_deleted() {
    let directory = TempDir::new().unwrap();
    open(&directory).blocking_append([entry(1, 0, &[7; LARGE]), entry(1, 1, b"small")]).await.unwrap();
    let before = files_in(directory.path());
    for name in ["0-0-other", "0-1-other", "0-2-other", "5-0-other"] {
        fs::write(directory.path().join("commands").join(name), "half").unwrap();
    }
    assert!(commands(&mut open(&directory)).await == [&[7; LARGE][..], b"small"]);
    assert_eq!(files_in(directory.path()), before);
}

#[tokio::test]
async fn a_damaged_file_is_named_and_never_applied() {
    let directory = TempDir::new().unwrap();
    open(&directory).blocking_append([entry(1, 0, &[7; LARGE]), entry(1, 1, b"small")]).await.unwrap();
    let file = &files_in(directory.path())[0];
    fs::write(file, [8; LARGE]).unwrap();
    let error = open(&directory).try_get_log_entries(..).await.unwrap_err().to_string();
    assert!(error.contains(file.to_str().unwrap()) && error.contains("checksum"), "{error}");
}
