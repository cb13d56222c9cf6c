//! Values that are stored out of line, which the WAL leaves out of an update that does not change them.

use std::cell::Cell;

use rand::prelude::*;
use tailwater_cluster_tests::Node;

use super::{Rig, attach, follow, verify};

const COLUMNS: &str = "id INT, note TEXT, body TEXT, PRIMARY KEY (id) NOT ENFORCED";

async fn create(rig: &Rig, rows: u32) {
    rig.source.run("CREATE TABLE posts (id int PRIMARY KEY, note text, body text)").await;
    rig.source.run("ALTER TABLE posts ALTER body SET STORAGE EXTERNAL").await;
    rig.source.run(&insert(1, rows, "first")).await;
}

/// Each body is 10 kB, and differs by id and by `salt`.
fn insert(first: u32, last: u32, salt: &str) -> String {
    format!(
        "INSERT INTO posts SELECT id, '', repeat(md5(id || '{salt}'), 320) FROM generate_series({first}, {last}) id"
    )
}

#[tokio::test]
async fn an_unchanged_value_stays_through_updates_and_changes_of_key() {
    let rig = Rig::start(&[]).await;
    create(&rig, 3).await;
    follow(&rig.sql, "posts", COLUMNS, "").await;
    let transactions = [
        "UPDATE posts SET note = 'one'".to_owned(),
        format!("{}; UPDATE posts SET note = 'two'; UPDATE posts SET id = 50 WHERE id = 5", insert(4, 5, "")),
        "UPDATE posts SET id = 0 WHERE id = 1; UPDATE posts SET id = 1 WHERE id = 2; UPDATE posts SET id = 2 WHERE id = 0"
            .to_owned(),
        format!("TRUNCATE posts; {}; UPDATE posts SET id = id + 2, note = 'three'", insert(1, 2, "again")),
        "ALTER TABLE posts REPLICA IDENTITY FULL; UPDATE posts SET id = -id".to_owned(),
    ];
    for transaction in transactions {
        rig.source.run(&transaction).await;
        rig.assert_in_step("posts").await;
    }
    assert_eq!(verify(&rig.sql, "posts").await, "2 2 0 0 0");
}

#[tokio::test]
async fn a_row_that_moves_before_it_is_loaded_is_read_again() {
    let mut rig = Rig::start(&[]).await;
    create(&rig, 2600).await;
    attach(&rig.sql, "posts", COLUMNS, "").await;
    rig.restart_with_failpoint("load.after_chunk", 1).await;
    let _ = rig.sql.try_rows("ALTER CDC TABLE posts RESUME").await;
    rig.node.died_at("load.after_chunk").await;
    // Into the part that is loaded, with other rows in their places; out of it; and on once more.
    rig.source.run(&format!("UPDATE posts SET id = -id WHERE id > 2590; {}", insert(2595, 2600, "other"))).await;
    rig.source.run("UPDATE posts SET id = id + 5000 WHERE id BETWEEN 1 AND 5").await;
    rig.source
        .run("UPDATE posts SET id = id - 100 WHERE id < -2597; UPDATE posts SET note = 'n' WHERE id % 50 = 0")
        .await;
    rig.restart().await;
    rig.assert_in_step("posts").await;
}

#[tokio::test]
async fn a_publish_that_a_crash_cut_short_does_not_move_rows_twice() {
    let mut node = Node::default();
    // So that the first writes of the publish are flushed, and outlast the crash.
    node.args(["--memory", "128MiB"]);
    let mut rig = Rig::around(node, &[]).await;
    create(&rig, 200).await;
    follow(&rig.sql, "posts", COLUMNS, "").await;
    rig.restart_with_failpoint("store.mid_publish", 36).await;
    rig.source.run(&format!("UPDATE posts SET id = -id; {}", insert(1, 4000, "other"))).await;
    rig.node.died_at("store.mid_publish").await;
    rig.restart().await;
    rig.assert_in_step("posts").await;
}

fn random_statement(random: &mut StdRng) -> String {
    let (id, other, salt) =
        (random.random_range(1..40), random.random_range(1..40), random.random::<u32>().to_string());
    match random.random_range(0..10) {
        0..3 => format!("{} ON CONFLICT (id) DO UPDATE SET body = excluded.body", insert(id, id, &salt)),
        3..5 => format!("UPDATE posts SET note = '{salt}' WHERE id = {id}"),
        5 => format!("DELETE FROM posts WHERE id = {id}"),
        _ => format!("UPDATE posts SET id = {other} WHERE id = {id} AND {other} NOT IN (SELECT id FROM posts)"),
    }
}

#[tokio::test]
async fn random_moves_during_loads_lose_no_value() {
    let rig = Rig::start(&[]).await;
    create(&rig, 20).await;
    follow(&rig.sql, "posts", COLUMNS, "").await;
    for seed in 0..8 {
        let (random, is_loaded) = (&mut StdRng::seed_from_u64(seed), Cell::new(false));
        let write = async {
            while !is_loaded.get() {
                rig.source.run(&[(); 3].map(|()| random_statement(random)).join("; ")).await;
            }
        };
        let load = async {
            rig.sql.alter("posts", "RELOAD").await;
            rig.sql.sync("posts").await;
            is_loaded.set(true);
        };
        tokio::join!(write, load);
        rig.assert_in_step("posts").await;
    }
}

/// A stream of a table whose rows have bodies, and which reads of one transaction at a time therefore lack.
async fn stream_of_posts(rig: &Rig, rows: u32) {
    create(rig, rows).await;
    rig.sql.run("CREATE STREAM changes LOCATION = 'source' TABLE = 'public.posts'").await;
    rig.sql.run("CREATE TABLE seen (id INT, note TEXT, body TEXT, missing TEXT[])").await;
}

#[tokio::test]
async fn an_event_has_the_value_of_its_own_time_or_the_read_fails() {
    let rig = Rig::start(&[]).await;
    stream_of_posts(&rig, 3).await;
    let body = async |id| rig.source.value::<String>(&format!("SELECT md5(body) FROM posts WHERE id = {id}")).await;
    let first = body(1).await;
    for statement in [
        "UPDATE posts SET note = 'moves later' WHERE id = 1",
        "UPDATE posts SET note = 'is replaced later' WHERE id = 2",
        "UPDATE posts SET note = 'is deleted later' WHERE id = 3",
        "UPDATE posts SET id = 10 WHERE id = 1",
        &format!("{}; UPDATE posts SET body = repeat('n', 9000) WHERE id = 2", insert(1, 1, "another row")),
        "DELETE FROM posts WHERE id = 3",
    ] {
        rig.source.run(statement).await;
    }
    let next = |missing| {
        format!("INSERT INTO seen SELECT id, note, md5(body), {missing} FROM READ_STREAM(STREAM changes, LIMIT => 1)")
    };
    rig.sql.run(&next("NULL")).await;
    for _ in 0..2 {
        rig.sql.refuses(&next("NULL"), &["body", "$missing", "REPLICA IDENTITY FULL"]).await;
        rig.sql.run(&next(r#""$missing""#)).await;
    }
    let seen =
        rig.sql.lines("SELECT id, coalesce(body, 'null'), coalesce(missing::TEXT, '') FROM seen ORDER BY id").await;
    assert_eq!(seen, [&format!("1|{first}|"), "2|null|{body}", "3|null|{body}"]);
}

/// A twin table with `REPLICA IDENTITY FULL` gets the same statements, so its events are the right ones.
#[tokio::test]
async fn random_events_have_the_right_value_or_name_it_as_missing() {
    let rig = Rig::start(&[]).await;
    stream_of_posts(&rig, 20).await;
    rig.source.run("CREATE TABLE twin (LIKE posts INCLUDING ALL); ALTER TABLE twin REPLICA IDENTITY FULL").await;
    rig.source.run("INSERT INTO twin SELECT * FROM posts").await;
    rig.sql.run("CREATE STREAM twins LOCATION = 'source' TABLE = 'public.twin'").await;
    let random = &mut StdRng::seed_from_u64(19);
    for _ in 0..60 {
        let statements = [(); 3].map(|()| random_statement(random)).join("; ");
        rig.source.run(&format!("{statements}; {}", statements.replace("posts", "twin"))).await;
    }
    let events = async |stream| {
        let read = format!("READ_STREAM(STREAM {stream}, consume => false, LIMIT => 0)");
        rig.sql.lines(&format!(r#"SELECT "$missing", "$op", id, coalesce(md5(body), '') FROM {read}"#)).await
    };
    let (events, right) = (events("changes").await, events("twins").await);
    assert_eq!(events.len(), right.len());
    let differing: Vec<_> = events.iter().zip(&right).filter(|(event, right)| event != right).collect();
    assert!(differing.iter().all(|(event, _)| event.starts_with("{body}|") && event.ends_with('|')), "{differing:?}");
    assert!((1..events.len() / 4).contains(&differing.len()), "{} of {} are missing", differing.len(), events.len());
}
