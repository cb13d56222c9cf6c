use std::path::Path;

use rand::prelude::*;
use tailwater_consensus::{Machine, SnapshotFiles};
use tailwater_model::{Control, Error, ErrorKind, Result, codec};
use tailwater_store::{Changes, Shard, Write};
use tempfile::TempDir;

use crate::fixture::{Fixture, TABLE, batch, changes, open, text_of};

fn random_rows(random: &mut StdRng, deletes: bool) -> String {
    let keys = (0..20).sample(random, 6);
    let row = |key| {
        if deletes && random.random_bool(0.3) {
            format!("k{key}")
        } else {
            format!("k{key}={}", random.random::<u16>())
        }
    };
    keys.into_iter().map(row).collect::<Vec<_>>().join(" ")
}

/// Feeds, staged transactions and reloads through SST files, with flushes at random.
fn random_step(fixture: &mut Fixture, random: &mut StdRng) {
    let time = 100 + fixture.log.len() as u64;
    let unscanned = fixture.shard.table(TABLE).load.as_ref().is_some_and(|load| !load.is_scanned());
    match random.random_range(0..6) {
        0 => fixture.shard.flush().unwrap(),
        1 | 2 if unscanned => {
            let rows = fixture.stage_sst(&batch(&random_rows(random, false)));
            fixture.last_chunk(rows, time).unwrap();
        }
        1 => {
            fixture.control(Control::Reload);
            fixture.begin_load(time);
        }
        3 => {
            let parts = (0..2).map(|_| codec::encode(&batch(&random_rows(random, true)))).collect();
            let staged = Some(fixture.stage(parts));
            fixture.write(Write::Changes(Changes { staged, ..changes("", time) })).unwrap();
        }
        _ => drop(fixture.write(Write::Changes(changes(&random_rows(random, true), time))).unwrap()),
    }
}

/// What a crash would leave: the files, without what is only in memory. RocksDB may be compacting them, so the copy
/// counts only if they stood still.
fn crash_image(directory: &Path) -> TempDir {
    let listing = || {
        let files = directory.join("shards").read_dir().unwrap().flatten().filter(|file| file.file_name() != "LOG");
        files.map(|file| (file.path(), file.metadata().map(|meta| meta.len()).ok())).collect::<Vec<_>>()
    };
    loop {
        let (image, files) = (TempDir::new().unwrap(), listing());
        let target = image.path().join("shards");
        std::fs::create_dir(&target).unwrap();
        let copied = files.iter().all(|(file, _)| std::fs::copy(file, target.join(file.file_name().unwrap())).is_ok());
        if copied && listing() == files {
            return image;
        }
    }
}

fn replay(shard: &Shard, log: &[Vec<u8>]) -> usize {
    let applied = shard.progress().unwrap().map_or(0, |count| usize::from_be_bytes(count.try_into().unwrap()));
    for (count, entry) in (1usize..).zip(log).skip(applied) {
        shard.apply(Some(entry), &count.to_be_bytes()).unwrap();
    }
    log.len() - applied
}

#[test]
fn replay_after_a_crash_and_a_copy_from_a_peer_both_reach_the_same_state() {
    let mut replayed = 0;
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut leader, follower) = (Fixture::loading(), Fixture::streaming("stale=1"));
        (0..15).for_each(|_| random_step(&mut leader, random));
        // A transaction is half staged when the copy is made.
        let staged = Some(leader.stage(vec![codec::encode(&batch("staged=1"))]));
        let (mut files, progress) = (leader.shard.export().unwrap(), leader.shard.progress().unwrap().unwrap());
        leader.write(Write::Changes(Changes { staged, ..changes("", 99) })).unwrap();
        (0..10).for_each(|_| random_step(&mut leader, random));

        follower.shard.install(&mut *files, &progress).unwrap();
        let image = crash_image(leader.directory.path());
        let (_database, restarted) = open(image.path());
        replayed += replay(&restarted, &leader.log);
        replay(&follower.shard, &leader.log);
        for shard in [&restarted, &follower.shard] {
            assert_eq!(text_of(&shard.view_blocking()), leader.text(), "seed {seed}");
            assert_eq!(shard.tables(), leader.shard.tables(), "seed {seed}");
        }
    }
    assert!(replayed > 0, "no crash lost anything");
}

struct BreaksOff(Box<dyn SnapshotFiles>);

impl SnapshotFiles for BreaksOff {
    fn next_file(&mut self) -> Result<Option<std::path::PathBuf>> {
        self.0.next_file()?.map(Some).ok_or_else(|| Error::new(ErrorKind::Storage, "cut short"))
    }
}

#[test]
fn an_install_that_was_cut_short_leaves_the_old_replica() {
    let (leader, follower) = (Fixture::streaming("new=1"), Fixture::streaming("old=1"));
    follower.shard.flush().unwrap();
    assert!(follower.shard.install(&mut BreaksOff(leader.shard.export().unwrap()), b"later").is_err());
    let image = crash_image(follower.directory.path());
    let (_database, restarted) = open(image.path());
    assert_eq!(text_of(&restarted.view_blocking()), "old=1");

    let before = restarted.view_blocking();
    restarted.install(&mut *leader.shard.export().unwrap(), b"later").unwrap();
    assert_eq!((text_of(&before).as_str(), text_of(&restarted.view_blocking()).as_str()), ("old=1", "new=1"));
}
