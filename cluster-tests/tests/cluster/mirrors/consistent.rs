//! Mirrors on three workers, through failovers.

use std::cell::Cell;

use bson::{Document, doc};
use mongodb::error::{TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT};
use tailwater_cluster_tests::{Cluster, Mongo, Sql, eventually};

use super::{assert_mirrors, create_mirror, mirrored};
use crate::fixtures::{Pair, namespace};

/// Gives the document `id` of every collection, in one transaction, the number `n`.
async fn write_all(mongo: &Mongo, collections: &[&str], id: u64, n: u64, padding_bytes: usize) {
    let document = doc! {"n": n as i64, "padding": "p".repeat(padding_bytes)};
    let mut session = mongo.client().start_session().await.unwrap();
    loop {
        session.start_transaction().await.unwrap();
        let written = async {
            for name in collections {
                let collection = mongo.client().database("app").collection::<Document>(name);
                collection.replace_one(doc! {"_id": id as i64}, &document).upsert(true).session(&mut session).await?;
            }
            session.commit_transaction().await
        };
        match written.await {
            Ok(()) => return,
            Err(error)
                if [TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT]
                    .iter()
                    .any(|label| error.contains_label(label)) =>
            {
                session.abort_transaction().await.ok();
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// The latest number that a join of streaming tables shows, if it is answered. It must show no half of a transaction.
async fn read_join(sql: &Sql) -> Option<u64> {
    let join = "SELECT count(*) FILTER (WHERE a.n IS DISTINCT FROM b.n), coalesce(max(a.n), 0) \
        FROM (SELECT _id, doc.n::BIGINT AS n FROM m.a) a FULL JOIN (SELECT _id, doc.n::BIGINT AS n FROM m.b) b ON a._id = b._id";
    sql.take_notices();
    let row = sql.try_rows(join).await.ok()?.remove(0);
    // A table that is not streaming gives a notice.
    sql.take_notices().is_empty().then(|| {
        assert_eq!(row[0].as_deref(), Some("0"), "the join shows half of a transaction");
        row[1].as_ref().unwrap().parse().unwrap()
    })
}

/// Transactions over `a` and `b`, and joins that check them, until it is finished.
#[derive(Default)]
struct Traffic {
    written: Cell<u64>,
    seen: Cell<u64>,
    is_finished: Cell<bool>,
}

impl Traffic {
    async fn run(&self, mongo: &Mongo, reader: &Sql) {
        let write = async {
            while !self.is_finished.get() {
                let n = self.written.get() + 1;
                // Some are too large for one entry.
                write_all(mongo, &["a", "b"], n % 20, n, if n.is_multiple_of(64) { 1_200_000 } else { 0 }).await;
                self.written.set(n);
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        let read = async {
            while !self.is_finished.get() {
                let Some(n) = read_join(reader).await else { continue };
                assert!(n >= self.seen.replace(n), "time went back");
            }
        };
        tokio::join!(write, read);
    }

    async fn wait_for_progress(&self) {
        let target = self.written.get() + 20;
        eventually("a join to show later writes", async || {
            anyhow::ensure!(self.seen.get() >= target, "it shows {} of {target}", self.seen.get());
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_join_never_shows_half_a_transaction_through_failovers() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    for name in ["a", "b"] {
        mongo.create_collection(&namespace(name)).await;
    }
    create_mirror(&cluster.sql().await, &mongo, "CONSISTENT = TRUE").await;
    cluster.wait_for_replicas(3).await;
    let traffic = Traffic::default();
    for _ in 0..2 {
        let leader = cluster.leader_of("a").await;
        let reader = cluster[(leader + 1) % 3].sql().await;
        traffic.is_finished.set(false);
        let fail_over = async {
            traffic.wait_for_progress().await;
            cluster[leader].kill();
            traffic.wait_for_progress().await;
            cluster[leader].start().await;
            traffic.is_finished.set(true);
        };
        tokio::join!(traffic.run(&mongo, &reader), fail_over);
    }
    assert_mirrors(&cluster.sql().await, &mongo, &["a", "b"]).await;
}

#[tokio::test]
async fn a_join_stays_whole_while_tables_come_reload_pause_and_go() {
    let pair = Pair::start().await;
    for name in ["a", "b", "leaving"] {
        pair.create(name, 0).await;
    }
    mirrored(&pair, "CONSISTENT = TRUE").await;
    pair.sql.refuses("ALTER CDC TABLE m.a PAUSE", &["ALTER MIRROR m PAUSE"]).await;
    let (traffic, reader) = (Traffic::default(), pair.node.sql().await);
    let events = async {
        traffic.wait_for_progress().await;
        pair.create("coming", 100).await;
        pair.source("leaving").drop().await.unwrap();
        for statement in [
            "SYNC MIRROR m",
            "ALTER CDC TABLE m.b RELOAD",
            "ALTER MIRROR m PAUSE; ALTER MIRROR m RESUME",
            "ALTER CDC TABLE m.a RELOAD; ALTER CDC TABLE m.b RELOAD",
        ] {
            pair.sql.run(statement).await;
            traffic.wait_for_progress().await;
        }
        traffic.is_finished.set(true);
    };
    tokio::join!(traffic.run(&pair.mongo, &reader), events);
    assert_mirrors(&pair.sql, &pair.mongo, &["a", "b", "coming"]).await;
    pair.assert_fails_with("leaving", "dropped").await;
}

#[tokio::test]
async fn a_mirror_spread_over_three_workers_stays_equal_through_a_failover() {
    let (mongo, cluster) = tokio::join!(Mongo::start(), Cluster::started(3));
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        mongo.create_collection(&namespace(name)).await;
    }
    let (dying, sql) = (cluster.catalog_leader().await, cluster.sql().await);
    create_mirror(&sql, &mongo, "").await;
    cluster.wait_for_replicas(3).await;
    sql.run("SYNC MIRROR m").await;
    super::wait_for_cursors(&mongo, bson::DateTime::MIN, &[super::DATABASE_CURSOR; 3]).await;

    let scans = mongo.scans_of("app.a").await;
    for n in 0..60 {
        write_all(&mongo, &names, n, n, 0).await;
        if n == 30 {
            cluster[dying].kill();
        }
    }
    let sql = cluster[(dying + 1) % 3].sql().await;
    mongo.create_collection("app.later").await.insert_one(doc! {}).await.unwrap();
    sql.wait_for_state("later", "streaming").await;
    sql.run("SYNC MIRROR m").await;
    assert_eq!(mongo.scans_of("app.a").await, scans);
    assert_mirrors(&sql, &mongo, &[&names[..], &["later"]].concat()).await;
    let applied = "SELECT DISTINCT changes_applied FROM information_schema.cdc_ingests WHERE table_name <> 'later'";
    assert_eq!(sql.lines(applied).await, ["60"]);
}
