use tailwater_model::{Control, Error, ErrorKind, Intent, StreamId, codec};
use tailwater_store::{Activity, Changes, ChunkRows, Operation, Staged, Write};

use crate::fixture::{Fixture, TABLE, at, batch, changes, text_of};

#[test]
fn a_commit_applies_once() {
    let mut fixture = Fixture::streaming("a=1");
    let commit = Operation::Write { from: fixture.position(), write: Write::Changes(changes("a=2", 11)) };
    fixture.apply(commit.clone()).unwrap();
    fixture.write(Write::Changes(changes("a=3", 12))).unwrap();
    assert_eq!(fixture.apply(commit).unwrap_err().kind, ErrorKind::Fenced);
    assert_eq!((fixture.text().as_str(), fixture.shard.table(TABLE).changes_applied), ("a=3", 2));
}

#[test]
fn a_pause_fences_a_commit_even_after_the_next_resume() {
    let mut fixture = Fixture::streaming("a=1");
    let commit = Operation::Write { from: fixture.position(), write: Write::Changes(changes("a=2", 11)) };
    fixture.control(Control::Pause);
    assert!(fixture.write(Write::Changes(changes("a=2", 11))).is_err());
    fixture.control(Control::Resume);
    assert!(fixture.apply(commit).is_err());
    assert_eq!(fixture.text(), "a=1");
}

#[test]
fn resume_disturbs_no_running_table_and_clears_an_error() {
    let mut fixture = Fixture::streaming("a=1");
    let before = fixture.position();
    fixture.control(Control::Resume);
    assert_eq!(fixture.position(), before);
    fixture.write(Write::Fail(Error::new(ErrorKind::HistoryLost, "lost"))).unwrap();
    assert!(matches!(fixture.shard.table(TABLE).activity, Activity::Failed(_)));
    fixture.control(Control::Resume);
    assert_eq!(fixture.shard.table(TABLE).activity, Activity::Running);
}

#[test]
fn a_late_intent_does_not_bring_a_dropped_table_back() {
    let mut fixture = Fixture::streaming("a=1");
    fixture.control(Control::Drop);
    fixture.apply(Operation::Control(Intent { number: 2, control: Control::Resume })).unwrap();
    assert_eq!(fixture.shard.table(TABLE).activity, Activity::Dropped);
    let scanned = fixture.shard.view_blocking().scan(TABLE, &Default::default(), &mut |_, _| panic!("a row is left"));
    assert_eq!(scanned.unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn staged_rows_appear_at_once_and_only_if_all_parts_are_there() {
    let mut fixture = Fixture::streaming("a=1 b=1");
    let staged = fixture.stage(vec![codec::encode(&batch("a=2 c=2")), codec::encode(&batch("b c=3"))]);
    let before = fixture.shard.view_blocking();
    let publish = |staged| Write::Changes(Changes { staged: Some(staged), ..changes("c=4", 11) });
    assert!(fixture.write(publish(Staged { parts: 3, ..staged })).is_err());
    assert_eq!(fixture.text(), "a=1 b=1");
    fixture.write(publish(staged)).unwrap();
    assert_eq!((fixture.text().as_str(), text_of(&before).as_str()), ("a=2 c=4", "a=1 b=1"));

    let abandoned = fixture.stage(vec![codec::encode(&batch("a=5"))]);
    fixture.write(Write::Abandon).unwrap();
    assert!(fixture.write(publish(abandoned)).is_err());
}

#[test]
fn a_chunk_is_refused_once_the_feed_has_moved_or_its_range_is_read() {
    let mut fixture = Fixture::loading();
    let frozen = fixture.position();
    fixture.write(Write::Changes(changes("a=new", 20))).unwrap();
    fixture.last_chunk(ChunkRows::Inline(batch("b=1")), 20).unwrap();
    assert!(fixture.last_chunk(ChunkRows::Inline(batch("b=again")), 20).is_err());

    let mut other = Fixture::loading();
    other.last_chunk(ChunkRows::Inline(batch("a=old")), 15).unwrap();
    let stale: Vec<tailwater_store::Command> = codec::decode(other.log.last().unwrap()).unwrap();
    let mut moved = Fixture::loading();
    assert_eq!(moved.position(), frozen);
    moved.write(Write::Changes(changes("a=new", 20))).unwrap();
    assert!(moved.apply(stale[0].operation.clone()).is_err());
    assert_eq!((fixture.text().as_str(), moved.text().as_str()), ("a=new b=1", "a=new"));
}

#[test]
fn a_reload_serves_once_it_is_past_its_scan_and_the_old_copy() {
    let mut fixture = Fixture::streaming("gone=1");
    fixture.write(Write::Changes(changes("a=30", 30))).unwrap();
    fixture.control(Control::Reload);
    fixture.begin_load(20);
    let rows = fixture.stage_sst(&batch("b=25 a=25"));
    fixture.last_chunk(rows, 25).unwrap();
    fixture.write(Write::Changes(changes("b=26", 26))).unwrap();
    assert_eq!(fixture.text(), "a=30 gone=1");
    fixture.write(Write::Changes(changes("a=30", 30))).unwrap();
    assert_eq!(fixture.text(), "a=30 b=26");
    assert!(!fixture.shard.table(TABLE).is_loading());
}

#[test]
fn only_the_same_stream_at_the_same_position_goes_on_without_a_load() {
    for (stream, time, needs_load) in [(1, 10, false), (1, 11, true), (2, 10, true)] {
        let mut fixture = Fixture::streaming("a=1");
        fixture.control(Control::Detach);
        fixture.control(Control::Attach { stream: StreamId(stream), position: at(time) });
        assert_eq!((fixture.shard.table(TABLE).needs_load, fixture.text().as_str()), (needs_load, "a=1"));
    }
}
