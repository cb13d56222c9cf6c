//! Logins, prerequisites, and what streams leave on the source.

use tailwater_cluster_tests::Certificates;

use super::{ID_AND_N, Rig, follow};

fn create_stream(table: &str) -> String {
    format!("CREATE STREAM s LOCATION = 'source' TABLE = '{table}'")
}

#[tokio::test]
async fn create_stream_says_how_to_mend_each_prerequisite_and_leaves_nothing_behind() {
    let mut rig = Rig::start(&["wal_level=replica"]).await;
    rig.create("t", 1).await;
    rig.sql
        .refuses(&create_stream("public.t"), &["wal_level is replica", "ALTER SYSTEM SET wal_level = logical"])
        .await;
    rig.postgres.stop().await;
    rig.sql.refuses(&create_stream("public.t"), &["cannot reach Postgres"]).await;
    rig.postgres.settings.extend(["wal_level=logical".to_owned(), "max_replication_slots=1".to_owned()]);
    rig.postgres.start().await;
    rig.source = rig.postgres.sql().await;
    let Rig { postgres, source, sql, .. } = &rig;

    for (harm, fix) in [
        ("ALTER ROLE tailwater NOREPLICATION", "ALTER ROLE tailwater REPLICATION"),
        ("REVOKE CREATE ON DATABASE tailwater FROM tailwater", "GRANT CREATE ON DATABASE tailwater TO tailwater"),
        ("ALTER TABLE t OWNER TO admin", "ALTER TABLE public.t OWNER TO tailwater"),
        ("REVOKE SELECT ON t FROM tailwater", "GRANT SELECT ON public.t TO tailwater"),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "ALTER ROLE tailwater BYPASSRLS"),
        ("ALTER TABLE t REPLICA IDENTITY NOTHING", "ALTER TABLE public.t REPLICA IDENTITY DEFAULT"),
        ("ALTER TABLE t SET UNLOGGED", "ALTER TABLE public.t SET LOGGED"),
    ] {
        postgres.administer(harm);
        sql.refuses(&create_stream("public.t"), &[fix]).await;
        postgres.administer(fix);
    }
    source.run("CREATE VIEW v AS SELECT 1; CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)").await;
    sql.refuses(&create_stream("v"), &["not a table"]).await;
    sql.refuses(&create_stream("deferred"), &["replica identity"]).await;
    sql.refuses(&create_stream("public.it''s"), &["public.it's does not exist"]).await;
    sql.refuses("CREATE STREAM s (nope INT) LOCATION = 'source' TABLE = 't'", &["no column nope"]).await;
    sql.refuses("CREATE STREAM s (n SMALLINT) LOCATION = 'source' TABLE = 't'", &["column n is integer"]).await;
    assert_eq!(rig.traces().await, 0);

    source.run(r#"CREATE TABLE "Odd "".name" ("A ""b" int PRIMARY KEY, n bigint)"#).await;
    sql.run(&create_stream(r#"PUBLIC."Odd "".name""#)).await;
    sql.refuses("CREATE STREAM more LOCATION = 'source' TABLE = 't'", &["max_replication_slots"]).await;
    for (name, columns, cause) in [
        ("a", "n BIGINT, PRIMARY KEY (n) NOT ENFORCED", r#"PRIMARY KEY ("A ""b")"#),
        ("b", "n INT, PRIMARY KEY (n) NOT ENFORCED", "column n is bigint"),
        ("c", "m INT, PRIMARY KEY (m) NOT ENFORCED", "no column m"),
    ] {
        sql.run(&format!("CREATE CDC TABLE {name} ({columns})")).await;
        sql.refuses(&format!("ALTER CDC TABLE {name} ATTACH STREAM s"), &[cause]).await;
    }
    assert_eq!(rig.traces().await, 2);
    sql.run("DROP STREAM s").await;
    assert_eq!(rig.traces().await, 0);
}

#[tokio::test]
async fn neither_a_failure_nor_a_crash_nor_an_outage_leaves_a_slot_or_a_publication() {
    let mut rig = Rig::start(&[]).await;
    rig.create("t", 1).await;
    // Making a slot waits for open transactions, and then its connection is ended.
    let open = rig.postgres.sql().await;
    open.run("BEGIN; SELECT pg_current_xact_id()").await;
    let statement = create_stream("t");
    tokio::join!(rig.sql.refuses(&statement, &["Postgres broke off"]), async {
        rig.wait_on_source("count(*) = 1 FROM pg_replication_slots").await;
        rig.source.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots").await;
    });
    assert_eq!(rig.traces().await, 0);
    open.run("COMMIT").await;

    rig.sql.run("CREATE STREAM dropped LOCATION = 'source' TABLE = 't'").await;
    rig.restart_with_failpoint("stream.after_establish", 1).await;
    assert!(rig.sql.try_rows(&statement).await.is_err());
    rig.node.died_at("stream.after_establish").await;
    assert_eq!(rig.traces().await, 4);
    rig.postgres.stop().await;
    rig.restart().await;
    rig.sql.run("DROP STREAM dropped").await;
    rig.sql.run("DROP LOCATION source").await;
    rig.postgres.start().await;
    rig.source = rig.postgres.sql().await;
    rig.wait_on_source("NOT EXISTS (SELECT FROM pg_replication_slots UNION ALL SELECT FROM pg_publication)").await;
}

#[tokio::test]
async fn logins_use_scram_over_verified_tls() {
    let (mut rig, certificates, stranger) = (Rig::start(&[]).await, Certificates::generate(), Certificates::generate());
    rig.create("t", 3).await;
    rig.postgres.administer("CREATE ROLE reader LOGIN REPLICATION PASSWORD 'secret' IN ROLE tailwater");
    rig.postgres.require_tls_of_reader(&certificates).await;
    rig.source = rig.postgres.sql().await;
    let (url, sql) = (rig.postgres.url(), &rig.sql);
    let alter = |parameters: &str, password: &str| {
        format!("ALTER LOCATION source SET (URL = '{url}{parameters}', USER = 'reader', PASSWORD = '{password}')")
    };
    let trusting = |certificates: &Certificates| format!("?sslrootcert={}", certificates.authority.display());
    for (parameters, password, cause) in [
        (String::new(), "secret", "pg_hba.conf"),
        (trusting(&stranger), "secret", "certificate"),
        (trusting(&certificates), "wrong-one", "password authentication failed"),
    ] {
        sql.run(&alter(&parameters, password)).await;
        assert!(!sql.refuses(&create_stream("t"), &[cause]).await.text.contains(password));
    }
    sql.run(&alter(&trusting(&certificates), "secret")).await;
    follow(sql, "t", ID_AND_N, "").await;
    rig.source.run("UPDATE t SET n = id").await;
    rig.assert_in_step("t").await;

    let elsewhere = alter(&trusting(&certificates), "secret").replacen("/tailwater?", "/postgres?", 1);
    sql.refuses(&elsewhere, &["another deployment"]).await;
    for url in [
        "postgres://u:hunter2@localhost/d",
        "postgres://u:1/hunter2@localhost/d",
        "postgres://localhost/d?password=hunter2",
    ] {
        let statement = format!("CREATE LOCATION l WITH (SOURCE = POSTGRES, URL = '{url}', USER = 'u')");
        assert!(!sql.refuses(&statement, &["PASSWORD"]).await.text.contains("hunter2"));
    }
}
