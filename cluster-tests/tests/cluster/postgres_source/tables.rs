use tailwater_cluster_tests::Sql;

use super::{ID_AND_N, Rig, attach, follow, verify};

#[tokio::test]
async fn a_table_with_a_compound_key_follows_transactions_and_truncates() {
    let rig = Rig::start(&[]).await;
    let Rig { source, sql, .. } = &rig;
    source.run("CREATE TABLE lines (note text, line int, orders text, PRIMARY KEY (orders, line))").await;
    source.run("CREATE TABLE heirs () INHERITS (lines); INSERT INTO heirs VALUES ('not ours', 0, 'x')").await;
    source.run(r"INSERT INTO lines VALUES ('a', 1, 'it''s \'), (NULL, 2, 'it''s \'), ('c', 1, '')").await;
    follow(sql, "lines", "note TEXT, line BIGINT, orders TEXT, PRIMARY KEY (line, orders) NOT ENFORCED", "").await;
    assert_eq!(sql.count("lines").await, 3);
    source.run("DROP TABLE heirs").await;
    rig.assert_in_step("lines").await;

    let open = rig.postgres.sql().await;
    open.run("BEGIN; INSERT INTO lines VALUES ('open', 9, 'o')").await;
    source.run("UPDATE lines SET line = line + 10 WHERE note = 'a'; DELETE FROM lines WHERE orders = ''").await;
    source.run("SET synchronous_commit = off; UPDATE lines SET note = 'b' WHERE note IS NULL").await;
    rig.assert_in_step("lines").await;
    sql.alter("lines", "RELOAD").await;
    rig.assert_in_step("lines").await;
    open.run("COMMIT").await;
    rig.assert_in_step("lines").await;
    assert_eq!(verify(sql, "lines").await, "3 3 0 0 0");

    source.run("INSERT INTO lines VALUES ('x', 1, 'x'); TRUNCATE lines; INSERT INTO lines VALUES ('y', 1, 'y')").await;
    sql.sync("lines").await;
    assert_eq!(sql.lines("SELECT * FROM lines").await, ["y|1|y"]);
    sql.wait_for_ingest("lines", "state = 'streaming' AND lag_seconds < 2").await;
}

#[tokio::test]
async fn a_parallel_load_resumes_after_a_crash_in_the_order_of_an_extensions_key() {
    let mut rig = Rig::start(&[]).await;
    let create = "CREATE EXTENSION citext; CREATE TABLE wide (id citext, part int, pad text, PRIMARY KEY (id, part));
        INSERT INTO wide SELECT CASE WHEN n % 2 = 0 THEN upper(md5(n::text)) ELSE md5(n::text) END, n % 3, repeat('p', 1500)
        FROM generate_series(1, 14000) n";
    rig.source.run(create).await;
    attach(&rig.sql, "wide", "id TEXT, part INT, pad TEXT, PRIMARY KEY (id, part) NOT ENFORCED", "").await;
    rig.restart_with_failpoint("load.after_chunk", 1).await;
    let _ = rig.sql.try_rows("ALTER CDC TABLE wide RESUME").await;
    rig.node.died_at("load.after_chunk").await;
    rig.source.run("UPDATE wide SET pad = 'q' WHERE id LIKE '%aa'").await;
    rig.restart().await;
    rig.assert_in_step("wide").await;
    assert_eq!(rig.sql.ingest::<u64>("wide", "rows_loaded").await, 14000);
}

#[tokio::test]
async fn other_tables_keep_working_and_their_writes_do_not_pile_up_behind_the_slot() {
    let rig = Rig::start(&[]).await;
    rig.followed("quiet", 1).await;
    rig.source.run("CREATE TABLE keyless AS SELECT n FROM generate_series(1, 50000) n").await;
    rig.source.run("UPDATE keyless SET n = -n; DELETE FROM keyless WHERE n < -10").await;
    let end: String = rig.source.value("SELECT pg_current_wal_lsn()").await;
    rig.wait_on_source(&format!("confirmed_flush_lsn >= '{end}' FROM pg_replication_slots")).await;
    // The server gives up WAL only as far as its last record of running transactions, which a checkpoint writes.
    tailwater_cluster_tests::eventually("the WAL to be released", async || {
        rig.postgres.administer("CHECKPOINT");
        let retained: u64 = rig.sql.try_value("SELECT retained_bytes FROM information_schema.streams").await?;
        anyhow::ensure!(retained < 1 << 20, "{retained} bytes are retained");
        Ok(())
    })
    .await;
}

async fn wait_for_loading_to_wait(source: &Sql) {
    let asking = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT virtualtransaction%'";
    tailwater_cluster_tests::eventually("the load to look for commits", async || {
        anyhow::ensure!(source.try_value::<u64>(asking).await? > 0, "it has not");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_load_waits_for_a_commit_that_is_in_the_wal_but_not_yet_visible() {
    let rig = Rig::start(&["synchronous_standby_names=absent", "synchronous_commit=local"]).await;
    rig.create("held", 1).await;
    attach(&rig.sql, "held", ID_AND_N, "").await;
    let writer = rig.postgres.sql().await;
    let commit = writer.run("SET synchronous_commit = on; UPDATE held SET n = 1");
    let load = async {
        rig.wait_on_source("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
        rig.sql.alter("held", "RESUME").await;
        wait_for_loading_to_wait(&rig.source).await;
        rig.source.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
    };
    tokio::join!(commit, load);
    rig.sql.sync("held").await;
    assert_eq!(rig.sql.lines("SELECT * FROM held").await, ["1|1"]);
}
