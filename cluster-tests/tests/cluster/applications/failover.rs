use anyhow::ensure;
use tailwater_cluster_tests::Cluster;

use super::valve::{Setting, Valve};
use super::*;

/// The node that runs the application `a`, and a session on another.
async fn leader_and_bystander(cluster: &Cluster) -> (&Node, Sql) {
    cluster.wait_for_replicas(3).await;
    cluster.settle().await;
    let worker: String = cluster.sql().await.value(&view_of("a", "worker")).await;
    let leader = cluster.index_of(&worker).unwrap();
    (&cluster[leader], cluster[(leader + 1) % 3].sql().await)
}

#[tokio::test(flavor = "multi_thread")]
async fn another_node_goes_on_when_the_leader_is_killed() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let source = mongo.collection("src.c");
    source.insert_many((0..500).map(|id| doc! {"_id": id, "n": 0})).await.unwrap();
    let valve = Valve::before(&mongo, Setting::Catching("middle")).await;
    source.update_one(doc! {"_id": 250}, doc! {"$set": {"mark": "middle"}}).await.unwrap();
    let from = reader(&mongo, "Collections: 'src.c', Mode: 'InitialLoadAndIncremental', FetchSize: 50");
    let to = writer(&valve.url, "Collections: 'src.c,dst.c', UpsertMode: true");
    cluster.sql().await.run(&script("a", &from, &[&to])).await;
    let (leader, sql) = leader_and_bystander(&cluster).await;
    sql.run("START APPLICATION a").await;

    valve.caught().await;
    source.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    leader.kill();
    source.delete_many(doc! {"_id": {"$mod": [7, 0]}}).await.unwrap();
    wait_for(&sql, "a", &format!("worker <> '{}' AND events > 500", leader.name())).await;
    quiesce(&sql, "a").await;
    assert_same(&source, &mongo.collection("dst.c")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_leader_mends_what_its_late_write_undid() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let (source, target) = (mongo.create_collection("src.c").await, mongo.collection("dst.c"));
    let valve = Valve::before(&mongo, Setting::Catching("outdated")).await;
    let from = reader(&mongo, "Collections: 'src.c', Mode: 'Incremental'");
    let to = writer(&valve.url, "Collections: 'src.c,dst.c', UpsertMode: true");
    cluster.sql().await.run(&script("a", &from, &[&to])).await;
    let (leader, sql) = leader_and_bystander(&cluster).await;
    source.insert_many((0..3).map(|id| doc! {"_id": id, "version": "outdated"})).await.unwrap();
    sql.run("START APPLICATION a").await;

    valve.caught().await;
    leader.freeze();
    source.update_many(doc! {"_id": {"$gt": 0}}, doc! {"$set": {"version": "current"}}).await.unwrap();
    source.delete_one(doc! {"_id": 0}).await.unwrap();
    wait_for(&sql, "a", "events = 6").await;
    assert_same(&source, &target).await;

    let wait_for_outdated = async |wanted: bool| {
        eventually("the target's outdated documents", async || {
            ensure!((target.count_documents(doc! {"version": "outdated"}).await? > 0) == wanted);
            Ok(())
        })
        .await;
    };
    valve.set(Setting::Open);
    wait_for_outdated(true).await;
    leader.thaw();
    wait_for_outdated(false).await;
    eventually("the repair to end", async || {
        ensure!(leader.log().contains("the keys of a rejected checkpoint are up to date"));
        Ok(())
    })
    .await;
    assert_same(&source, &target).await;
    wait_for(&sql, "a", "state = 'running' AND events = 6").await;
}
