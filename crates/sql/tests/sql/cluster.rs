//! Queries whose tables are led by other nodes.

use std::sync::atomic::Ordering;

use futures::TryStreamExt;
use tailwater_model::{Error, ErrorKind, IngestState};
use tailwater_sql::Output;

use crate::fixture::{Fixture, Link, wait_until};
use crate::json::RELATIONAL;

const JOIN: &str = "SELECT count(*) FROM orders o JOIN customers c ON o.doc.customerId = c._id";
const ENDLESS: [&str; 2] = [
    "SELECT _id FROM orders, generate_series(1, 9000000000000000000)",
    "SELECT o._id FROM orders o, customers, generate_series(1, 9000000000000000000)",
];

/// Three nodes, with `orders` and `customers` led by the given ones.
async fn spread(orders: usize, customers: usize) -> Fixture {
    let shop = Fixture::shop(3).await;
    shop.world().lead("orders", orders);
    shop.world().lead("customers", customers);
    shop
}

#[tokio::test]
async fn answers_are_the_same_wherever_the_leaders_are() {
    for (orders, customers) in [(1, 1), (1, 2), (0, 2)] {
        let shop = spread(orders, customers).await;
        shop.client(0).answers(RELATIONAL).await;
        shop.wait_for_no_snapshots().await;
    }
}

#[tokio::test]
async fn parameters_notices_settings_and_errors_cross_nodes() {
    for customers in [1, 2] {
        let shop = spread(1, customers).await;
        let client = shop.client(0);
        assert_eq!(client.try_lines(&format!("{JOIN} AND o.doc.amount > $1"), vec![10.into()]).await.unwrap(), ["2"]);
        let bad_cast = format!("{JOIN} AND o.doc.status::INT > 0");
        client.refuses(ErrorKind::BadValue, &[(&bad_cast, "TRY_CAST")]).await;
        shop.world().status("orders").state = IngestState::Loading;
        assert!(client.start(JOIN, Vec::new()).await.unwrap().notices[0].contains("loading"));
        shop.world().failing_after_rows = Some(0);
        assert_eq!(client.error(JOIN).await, Error::new(ErrorKind::Storage, "the disk failed").with_hint("Replace it"));
        client.refuses(ErrorKind::Stale, &[(&format!("SET max_staleness = '1s'; {JOIN}"), "orders")]).await;
    }
}

#[tokio::test]
async fn each_shard_is_pinned_once_and_summed_where_its_rows_are() {
    let shop = spread(1, 0).await;
    shop.create_numbers(20_000, 0).await;
    shop.world().lead("numbers", 2);
    let sql = "SELECT (SELECT sum(doc._id::BIGINT) FROM numbers WHERE doc.tens < 1000), count(*) \
               FROM numbers a JOIN numbers b USING (_id) LEFT JOIN orders o ON o._id = a._id";
    assert_eq!(shop.client(0).lines(sql).await, ["49995000|20000"]);
    let mut pinned_by: Vec<_> = shop.world().pins.iter().map(|(node, _)| *node).collect();
    pinned_by.sort_unstable();
    assert_eq!(pinned_by, [1, 2]);
    assert_eq!(shop.world().rows_visited.load(Ordering::Relaxed), 3 * 20_000 + 6);

    let plan = shop.client(0).plan(sql).await;
    let stage =
        plan.split("Stage ").skip(1).find(|stage| stage.contains("doc.tens")).unwrap_or_else(|| panic!("{plan}"));
    assert!(stage.contains("mode=Partial") && stage.contains("FilterExec"), "{plan}");
}

#[tokio::test]
async fn a_query_follows_a_leader_that_moved_died_or_froze() {
    for link in [Link::Up, Link::Cut, Link::Frozen] {
        let shop = spread(2, 0).await;
        shop.set_link(1, link);
        let shard = shop.world().table("orders").shard();
        for (sql, answer) in [("SELECT count(*) FROM orders", "6"), (JOIN, "4")] {
            shop.world().stale_leaders.insert(shard, 1);
            assert_eq!(shop.client(0).lines(sql).await, [answer]);
        }
    }
}

#[tokio::test]
async fn a_query_that_loses_a_node_after_its_first_rows_fails_and_its_snapshots_go() {
    let lose = async |sql: &str, link: Link| {
        let shop = spread(1, 2).await;
        let Output::Rows { batches, .. } = shop.client(0).start(sql, Vec::new()).await.unwrap().output else {
            panic!()
        };
        shop.set_link(1, link);
        let error = batches.try_for_each(|_| async { Ok(()) }).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable, "{sql}: {error}");
        // A frozen connection ends by its keep-alive, which these servers do not have.
        shop.set_link(1, Link::Cut);
        shop.wait_for_no_snapshots().await;
    };
    for sql in ENDLESS {
        tokio::join!(lose(sql, Link::Cut), lose(sql, Link::Frozen));
    }
}

#[tokio::test]
async fn dropping_the_rows_releases_other_nodes_snapshots() {
    let shop = spread(1, 2).await;
    for sql in ENDLESS {
        drop(shop.client(0).start(sql, Vec::new()).await.unwrap());
        shop.wait_for_no_snapshots().await;
    }
}

#[tokio::test]
async fn a_lease_that_is_not_renewed_expires() {
    let shop = spread(1, 2).await;
    let _unread = shop.client(0).start(ENDLESS[1], Vec::new()).await.unwrap();
    let leased = || shop.world().pins.iter().any(|(node, snapshot)| *node == 1 && snapshot.strong_count() > 0);
    assert!(leased());
    shop.set_link(1, Link::Frozen);
    wait_until(|| !leased()).await;
}

#[tokio::test]
async fn a_panic_on_any_node_is_an_error_and_not_the_end_of_the_rows() {
    let union = "SELECT count(*) FROM (SELECT _id FROM orders UNION ALL SELECT _id FROM customers)";
    for (orders, customers) in [(0, 0), (1, 1), (1, 2)] {
        let shop = spread(orders, customers).await;
        for table in ["orders", "customers"] {
            let table = shop.world().table(table).id;
            shop.world().panicking = Some(table);
            shop.client(0).refuses(ErrorKind::Internal, &[(JOIN, ""), (union, "")]).await;
        }
        shop.world().panicking = None;
        assert!(shop.client(0).plan(&format!("ANALYZE {JOIN}")).await.contains("output_rows=4"));
    }
}
