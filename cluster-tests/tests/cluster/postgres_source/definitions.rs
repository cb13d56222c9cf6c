//! Statements on the source that change what a table is.

use super::{ID_AND_N, Rig, assert_in_step, follow};

async fn create_partitioned(rig: &Rig, table: &str) {
    let create = format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE {table}_low PARTITION OF {table} FOR VALUES FROM (0) TO (10);
        CREATE TABLE {table}_mid (n int, id int NOT NULL);
        ALTER TABLE {table} ATTACH PARTITION {table}_mid FOR VALUES FROM (10) TO (20);
        INSERT INTO {table} VALUES (1, 100), (11, 200)"
    );
    rig.source.run(&create).await;
    follow(&rig.sql, table, ID_AND_N, "").await;
}

#[tokio::test]
async fn a_partitioned_table_is_followed_into_new_partitions() {
    let rig = Rig::start(&[]).await;
    create_partitioned(&rig, "parted").await;
    for statements in [
        "CREATE TABLE high PARTITION OF parted FOR VALUES FROM (20) TO (30); INSERT INTO parted VALUES (21, 300)",
        "CREATE TABLE top (LIKE parted)",
        "ALTER TABLE parted ATTACH PARTITION top FOR VALUES FROM (30) TO (40); UPDATE parted SET id = 31 WHERE id = 1",
        "UPDATE parted SET n = n + 1",
        "TRUNCATE parted; INSERT INTO parted VALUES (12, 1)",
    ] {
        rig.source.run(statements).await;
        rig.assert_in_step("parted").await;
    }
}

#[tokio::test]
async fn rows_that_come_or_go_with_a_partition_are_no_silent_gap() {
    let rig = Rig::start(&[]).await;
    let cases = [
        ("detached", "ALTER TABLE detached DETACH PARTITION detached_low"),
        ("truncated", "TRUNCATE truncated_low"),
        ("attached", "ALTER TABLE filled RENAME TO high; ALTER TABLE attached ATTACH PARTITION high DEFAULT"),
    ];
    rig.source.run("CREATE TABLE filled (id int NOT NULL, n int); INSERT INTO filled VALUES (25, 0)").await;
    for (table, statement) in cases {
        create_partitioned(&rig, table).await;
        rig.source.run(statement).await;
    }
    for (table, _) in cases {
        rig.assert_stops(table, &["history lost", &format!("was {table}")]).await;
        rig.sql.alter(table, "RELOAD").await;
        rig.assert_in_step(table).await;
    }
}

#[tokio::test]
async fn a_change_of_columns_is_followed_or_is_an_error_that_names_the_column() {
    let rig = Rig::start(&[]).await;
    let stopping = [
        ("dropped", "ALTER TABLE dropped DROP amount", "no column amount"),
        ("widened", "ALTER TABLE widened ALTER amount TYPE bigint", "column amount is bigint"),
        ("renamed", "ALTER TABLE renamed RENAME TO other", "was renamed"),
        ("replaced", "ALTER TABLE replaced DROP amount, ADD amount int DEFAULT 5", "column amount was"),
        ("rewritten", "ALTER TABLE rewritten ALTER amount TYPE int USING amount * 2", "column amount was"),
    ];
    for table in stopping.iter().map(|(table, ..)| *table).chain(["kept"]) {
        rig.source.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, spare int, amount int)")).await;
        rig.source.run(&format!("ALTER TABLE {table} ADD name varchar(3) DEFAULT 'abc'")).await;
        rig.source.run(&format!("INSERT INTO {table} VALUES (1, 2, 3)")).await;
        follow(&rig.sql, table, "id INT, amount INT, name TEXT, PRIMARY KEY (id) NOT ENFORCED", "").await;
    }
    for (_, statement, _) in stopping {
        rig.source.run(statement).await;
    }
    let harmless =
        ["VACUUM FULL kept", "ALTER TABLE kept DROP spare, ADD extra int", "ALTER TABLE kept ALTER name TYPE text"];
    for statement in harmless {
        rig.source.run(statement).await;
        rig.source.run("UPDATE kept SET amount = amount + 1").await;
        assert_in_step(&rig.sql, &rig.source, "kept", "id, amount, name").await;
    }
    futures::future::join_all(stopping.map(async |(table, _, cause)| {
        rig.node.sql().await.refuses(&format!("SYNC CDC TABLE {table}"), &[cause]).await;
    }))
    .await;
    for table in ["replaced", "rewritten"] {
        rig.sql.alter(table, "RELOAD").await;
        assert_in_step(&rig.sql, &rig.source, table, "id, amount, name").await;
    }
}

#[tokio::test]
async fn a_renamed_label_is_no_silent_gap_and_a_new_one_is_followed() {
    let rig = Rig::start(&[]).await;
    rig.source
        .run("CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE days (id int PRIMARY KEY, moods mood[])")
        .await;
    rig.source.run("INSERT INTO days VALUES (1, '{low}')").await;
    follow(&rig.sql, "days", "id INT, moods TEXT[], PRIMARY KEY (id) NOT ENFORCED", "").await;
    rig.source.run("ALTER TYPE mood ADD VALUE 'even' BEFORE 'high'").await;
    rig.source.run("INSERT INTO days VALUES (2, '{even}')").await;
    assert_in_step(&rig.sql, &rig.source, "days", "id, moods").await;

    rig.source.run("ALTER TYPE mood RENAME VALUE 'even' TO 'calm'").await;
    rig.sql.refuses("SYNC CDC TABLE days", &["column moods", "renamed"]).await;
    rig.sql.alter("days", "RELOAD").await;
    assert_in_step(&rig.sql, &rig.source, "days", "id, moods").await;
}
