//! Queries over tables that different workers lead.

use bson::doc;
use tailwater_cluster_tests::{Cluster, Mongo, eventually};

use super::{Drill, TABLE, THREE, Workload};

#[tokio::test]
async fn any_node_joins_tables_on_different_workers() {
    let cluster = Cluster::new(&["worker", "worker", "coordinator"], &[]);
    let (mongo, ()) = tokio::join!(Mongo::start(), cluster.start());
    let (customers, orders) =
        (mongo.create_collection("app.customers").await, mongo.create_collection("app.orders").await);
    customers
        .insert_many((0..10).map(|id| doc! {"_id": id, "city": if id < 4 { "Oslo" } else { "Lima" }}))
        .await
        .unwrap();
    orders.insert_many((0..1_000).map(|id| doc! {"_id": id, "customerId": id % 10, "total": 2})).await.unwrap();
    let sql = cluster.sql().await;
    sql.follow(&mongo, "app.customers", "customers").await;
    sql.follow(&mongo, "app.orders", "orders").await;
    cluster.settle().await;
    eventually("different leaders", async || {
        anyhow::ensure!(cluster.leader_of("customers").await != cluster.leader_of("orders").await, "one leads both");
        Ok(())
    })
    .await;

    let by_city = "SELECT JSON_VALUE(c.doc.city), count(*), sum(o.doc.total::INT)
        FROM orders o JOIN customers c ON o.doc.customerId = c._id GROUP BY 1 ORDER BY 1";
    let one_order = "SELECT c.doc FROM orders o JOIN customers c ON o.doc.customerId = c._id WHERE o._id = '13'";
    for node in &cluster.nodes {
        let sql = node.sql().await;
        assert_eq!(sql.lines(by_city).await, ["Lima|600|1200", "Oslo|400|800"]);
        assert_eq!(sql.lines(one_order).await, [r#"{"_id":3,"city":"Oslo"}"#]);
    }
}

#[tokio::test]
async fn a_self_join_across_workers_does_not_tear() {
    let drill = Drill::with(Cluster::new(&THREE, &[]), Workload { tables: 2, ..Workload::default() }).await;
    let query = format!(
        "SELECT count(*), (SELECT count(*) FROM accounts1) AS others FROM {TABLE} a
         JOIN {TABLE} b ON a._id = b._id AND a.doc.moves::BIGINT = b.doc.moves::BIGINT"
    );
    for node in &drill.cluster.nodes {
        let sql = node.sql().await;
        for _ in 0..10 {
            assert_eq!(sql.lines(&query).await, ["100|100"]);
        }
    }
    drill.finish().await;
}

#[tokio::test]
async fn a_query_fails_rather_than_leave_out_a_lost_shard() {
    let cluster = Cluster::new(&["coordinator", "worker", "worker"], &["--replicas", "1"]);
    let drill = Drill::with(cluster, Workload { tables: 2, ..Workload::default() }).await;
    let (lost, kept) = (drill.cluster.leader_of(TABLE).await, drill.cluster.leader_of("accounts1").await);
    assert_ne!(lost, kept);
    drill.cluster[lost].kill();

    let sql = drill.cluster.sql().await;
    assert_eq!(sql.count("accounts1").await, 100);
    sql.run("SET statement_timeout = '3s'").await;
    sql.refuses(&format!("SELECT _id FROM accounts1 UNION ALL SELECT _id FROM {TABLE}"), &[]).await;
    drill.recover().await;
    drill.finish().await;
}
