use anyhow::ensure;
use bson::doc;
use tailwater_cluster_tests::postgres::{Postgres, output_of};
use tailwater_cluster_tests::{Cluster, Mongo, Process, Sql, eventually};

use super::{ID_AND_N, Rig, assert_in_step, attach, follow, verify};

/// Each table, its key and its balance.
const TABLES: [(&str, &str, &str); 3] = [
    ("pgbench_accounts", "aid", "abalance"),
    ("pgbench_tellers", "tid", "tbalance"),
    ("pgbench_branches", "bid", "bbalance"),
];

fn run_pgbench(postgres: &Postgres, pgbench: &Process) {
    let mut command = postgres.client("pgbench");
    command.args(["--no-vacuum", "--client=2", "--rate=150", "--time=3600"]);
    pgbench.kill();
    pgbench.spawn(command);
}

/// Waits until the cluster has applied transactions that came after the call.
async fn wait_for_progress(sql: &Sql) {
    let applied = async || sql.try_ingest::<u64>("pgbench_tellers", "changes_applied").await;
    let before = eventually("the count of changes", applied).await;
    eventually("more changes", async || {
        ensure!(applied().await? >= before + 30, "too few");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn pgbench_runs_while_nodes_are_killed_and_postgres_restarts() {
    let (cluster, postgres) = tokio::join!(Cluster::started(3), Postgres::started(&[]));
    output_of(postgres.client("pgbench").args(["--initialize", "--quiet"]), "");
    let (pgbench, sql) = (Process::new("pgbench"), cluster.sql().await);
    run_pgbench(&postgres, &pgbench);
    sql.run(&postgres.location("source")).await;
    for (table, key, balance) in TABLES {
        attach(&sql, table, &format!("{key} INT, {balance} INT, PRIMARY KEY ({key}) NOT ENFORCED"), "").await;
        sql.alter(table, "RESUME").await;
    }
    for (round, (table, ..)) in TABLES.into_iter().enumerate() {
        let leader = cluster.leader_of(table).await;
        cluster[leader].kill();
        wait_for_progress(&cluster.sql().await).await;
        cluster.start().await;
        match round {
            0 => postgres.stop().await,
            1 => postgres.crash().await,
            _ => break,
        }
        postgres.start().await;
        run_pgbench(&postgres, &pgbench);
        wait_for_progress(&cluster.sql().await).await;
    }
    let (sql, source) = (cluster.sql().await, postgres.sql().await);
    assert_eq!(verify(&sql, "pgbench_accounts").await, "100000 100000 0 0 0");
    pgbench.assert_running();
    pgbench.kill();
    eventually("pgbench's sessions to end", async || {
        ensure!(source.count("pg_stat_activity WHERE application_name = 'pgbench'").await == 0, "some go on");
        Ok(())
    })
    .await;
    for (table, key, balance) in TABLES {
        assert_in_step(&sql, &source, table, &format!("{key}, {balance}")).await;
    }
}

#[tokio::test]
async fn one_query_joins_a_postgres_table_with_a_mongodb_one() {
    let (rig, mongo) = tokio::join!(Rig::start(&[]), Mongo::setup().start());
    rig.create("customers", 3).await;
    follow(&rig.sql, "customers", ID_AND_N, "").await;
    let orders = mongo.create_collection("app.orders").await;
    orders
        .insert_many([(1, 5), (1, 7), (3, 1), (4, 9)].map(|(by, total)| doc! {"by": by, "total": total}))
        .await
        .unwrap();
    for statement in [
        &format!("CREATE LOCATION shop WITH (SOURCE = 'MONGODB', URL = '{}')", mongo.url()),
        "CREATE STREAM orders_changes LOCATION = 'shop' COLLECTION = 'app.orders'",
        "CREATE CDC TABLE orders (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)",
        "ALTER CDC TABLE orders ATTACH STREAM orders_changes",
        "ALTER CDC TABLE orders RESUME",
        "SYNC CDC TABLE orders",
    ] {
        rig.sql.run(statement).await;
    }
    let join = r#"SELECT c.id, sum(o.doc.total::BIGINT) FROM customers c JOIN orders o ON o.doc."by"::INT = c.id
        GROUP BY c.id ORDER BY c.id"#;
    assert_eq!(rig.sql.lines(join).await, ["1|12", "3|1"]);
}
