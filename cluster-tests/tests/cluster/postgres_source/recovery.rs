use super::{ID_AND_N, Rig, follow};

const RELOADING: &str = "WITH (ON_HISTORY_LOST = 'reload')";

#[tokio::test]
async fn what_was_received_but_not_committed_is_sent_again() {
    let mut rig = Rig::start(&[]).await;
    rig.followed("counters", 10).await;
    let slot = rig.slot("counters").await;
    for (round, failpoint) in (1..).zip(["writer.before_propose", "writer.after_commit"]) {
        rig.sql.alter("counters", "PAUSE").await;
        rig.source.run("UPDATE counters SET n = n + 1").await;
        let end: String = rig.source.value("SELECT pg_current_wal_lsn()").await;
        rig.restart_with_failpoint(failpoint, 1).await;
        let _ = rig.sql.try_rows("ALTER CDC TABLE counters RESUME").await;
        rig.node.died_at(failpoint).await;
        let behind =
            format!("SELECT confirmed_flush_lsn < '{end}' FROM pg_replication_slots WHERE slot_name = '{slot}'");
        assert_eq!(rig.source.lines(&behind).await, ["t"], "{failpoint}");
        rig.restart().await;
        rig.assert_in_step("counters").await;
        assert_eq!(rig.sql.ingest::<u64>("counters", "changes_applied").await, round * 10);
    }
}

#[tokio::test]
async fn a_lost_slot_or_publication_is_an_error_or_a_reload() {
    let mut rig = Rig::start(&[]).await;
    for table in ["remade", "dropped", "unpublished"] {
        rig.followed(table, 2).await;
    }
    rig.create("reloading", 2).await;
    follow(&rig.sql, "reloading", ID_AND_N, RELOADING).await;
    rig.node.kill();
    rig.wait_on_source("NOT bool_or(active) FROM pg_replication_slots").await;
    for table in ["remade", "dropped", "reloading"] {
        let slot = rig.slot(table).await;
        rig.source.run(&format!("SELECT pg_drop_replication_slot('{slot}'); DELETE FROM {table} WHERE id = 1")).await;
        if table != "dropped" {
            rig.source.run(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")).await;
        }
    }
    let publication = format!("ALTER PUBLICATION {}", rig.slot("unpublished").await);
    let gap =
        format!("{publication} DROP TABLE unpublished; DELETE FROM unpublished; {publication} ADD TABLE unpublished");
    rig.source.run(&gap).await;
    rig.restart().await;

    rig.assert_in_step("reloading").await;
    for (table, cause) in [("remade", "made again"), ("dropped", "is gone"), ("unpublished", "publication")] {
        rig.assert_stops(table, &["history lost", cause, "RELOAD"]).await;
        assert_eq!(rig.sql.count(table).await, 2);
        rig.sql.alter(table, "RELOAD").await;
        rig.sql.sync(table).await;
        rig.source.run(&format!("INSERT INTO {table} VALUES (3, 3)")).await;
        rig.assert_in_step(table).await;
    }
}

#[tokio::test]
async fn interleaved_transactions_and_a_copy_arrive_once_across_a_restart() {
    let mut rig = Rig::start(&[]).await;
    rig.followed("mixed", 0).await;
    rig.restart_with_failpoint("store.after_stage", 1).await;
    let (early, late) = (rig.postgres.sql().await, rig.postgres.sql().await);
    late.run("BEGIN; INSERT INTO mixed VALUES (-1, 1)").await;
    early.run("BEGIN; INSERT INTO mixed VALUES (-2, 2); COMMIT").await;
    rig.sql.sync("mixed").await;
    assert_eq!(rig.sql.lines("SELECT * FROM mixed").await, ["-2|2"]);
    let rows: String = (1..=120_000).map(|id| format!("{id}\t0\n")).collect();
    rig.postgres.administer(&format!("COPY mixed FROM STDIN;\n{rows}\\.\n"));
    rig.node.died_at("store.after_stage").await;
    late.run("INSERT INTO mixed VALUES (-3, 3); COMMIT").await;
    rig.restart().await;
    rig.assert_in_step("mixed").await;
    assert_eq!(rig.sql.ingest::<u64>("mixed", "changes_applied").await, 120_003);
}

#[tokio::test]
async fn a_million_rows_commit_at_once_under_a_short_sender_timeout() {
    let rig = Rig::start(&["wal_sender_timeout=2s"]).await;
    rig.source.run("CREATE TABLE million (id int PRIMARY KEY)").await;
    follow(&rig.sql, "million", "id INT, PRIMARY KEY (id) NOT ENFORCED", "").await;
    rig.source.run("INSERT INTO million SELECT generate_series(1, 1000000)").await;
    let ends = "SELECT id FROM million WHERE id = 1 UNION ALL SELECT id FROM million WHERE id = 1000000";
    tailwater_cluster_tests::eventually_within(tailwater_cluster_tests::PATIENCE * 5, "the transaction", async || {
        let seen = rig.sql.rows(ends).await.len();
        assert_ne!(seen, 1, "a part of the transaction is visible");
        anyhow::ensure!(seen == 2, "it has not come");
        Ok(())
    })
    .await;
    assert_eq!(rig.sql.count("million").await, 1_000_000);
    assert!(!rig.postgres.log().contains("replication timeout"));
}
