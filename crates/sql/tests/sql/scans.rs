//! What a query reads, from which snapshot, and within how much memory.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::TryStreamExt;
use tailwater_model::{Error, ErrorKind, IngestState};
use tailwater_sql::Output;

use crate::fixture::Fixture;

#[tokio::test]
async fn a_scan_reads_only_the_paths_that_are_used() {
    let shop = Fixture::shop(1).await;
    for (sql, reads) in [
        ("SELECT count(*) FROM orders", &["reads=[]"][..]),
        ("SELECT doc.status, sum(doc.amount::DOUBLE PRECISION) FROM orders GROUP BY 1", &["doc.status", "doc.amount"]),
        ("SELECT _id, doc.items[0].sku FROM orders WHERE doc.amount > 5 ORDER BY doc.at LIMIT 3", &["doc.items"]),
        (
            "SELECT c.doc.name FROM orders o JOIN customers c ON o.doc.customerId = c._id WHERE o.doc.rush = TRUE",
            &["doc.name"],
        ),
    ] {
        let plan = shop.client(0).plan(sql).await;
        let scans: Vec<_> = plan.lines().filter(|line| line.contains("ScanExec")).collect();
        assert!(reads.iter().all(|read| scans.iter().any(|scan| scan.contains(read))), "{plan}");
        assert!(scans.iter().all(|scan| !scan.contains("doc,") && !scan.contains("doc]")), "{plan}");
    }
}

#[tokio::test]
async fn a_large_table_is_read_once_and_lookups_read_only_their_rows() {
    let fixture = Fixture::new(1, 64 << 20).await;
    fixture.create_numbers(30_000, 0).await;
    let many = (0..500).map(|id| format!("'{id}'")).collect::<Vec<_>>().join(", ");
    for (sql, parameters, answer, rows_read) in [
        ("SELECT count(DISTINCT _id), sum(doc._id::BIGINT) FROM numbers", vec![], "30000|449985000", 30_000),
        ("SELECT doc.tens FROM numbers WHERE _id = '123'", vec![], "12", 1),
        ("SELECT doc.tens FROM numbers n WHERE n._id = $1 AND doc.tens > 0", vec!["123".into()], "12", 1),
        ("SELECT count(*) FROM numbers WHERE _id IN ($1, 6, 6)", vec![5.into()], "2", 2),
        (&format!("SELECT count(*) FROM numbers WHERE _id IN ({many})"), vec![], "500", 500),
    ] {
        assert_eq!(fixture.client(0).try_lines(sql, parameters).await.unwrap(), [answer]);
        assert_eq!(fixture.world().rows_visited.swap(0, Ordering::Relaxed), rows_read, "{sql}");
    }
    assert_eq!(fixture.client(0).lines("SELECT * FROM numbers LIMIT 2").await.len(), 2);
    assert!(fixture.world().rows_visited.load(Ordering::Relaxed) < 1_000);
}

#[tokio::test]
async fn every_scan_in_a_query_reads_one_snapshot() {
    let shop = Fixture::shop(1).await;
    shop.world().after_pin = Some(|world| world.put("orders", [format!(r#"{{"_id":"new {}"}}"#, world.pins.len())]));
    let sql = "SELECT count(*), (SELECT count(*) FROM orders) FROM orders a FULL JOIN orders b USING (_id)";
    assert_eq!(shop.client(0).lines(sql).await, ["6|6"]);
    assert_eq!(shop.client(0).lines(sql).await, ["7|7"]);
    shop.wait_for_no_snapshots().await;
}

#[tokio::test]
async fn a_storage_error_is_never_the_end_of_the_rows() {
    let fixture = Fixture::new(1, 64 << 20).await;
    fixture.create_numbers(30_000, 0).await;
    fixture.world().failing_after_rows = Some(29_000);
    let error = fixture.client(0).error("SELECT _id FROM numbers").await;
    assert_eq!(error, Error::new(ErrorKind::Storage, "the disk failed").with_hint("Replace it"));
}

#[tokio::test]
async fn a_table_that_is_behind_gives_a_notice_or_is_refused() {
    let shop = Fixture::shop(1).await;
    let (client, sql) = (shop.client(0), "SELECT count(*) FROM orders, customers");
    assert!(client.start(sql, Vec::new()).await.unwrap().notices.is_empty());
    for (state, lag_seconds, refused) in [
        (IngestState::Streaming, Some(6), true),
        (IngestState::Paused, Some(4), false),
        (IngestState::Retrying, Some(6), true),
        (IngestState::Loading, Some(0), true),
        (IngestState::Detached, None, true),
    ] {
        shop.world().status("orders").state = state;
        shop.world().status("orders").lag = lag_seconds.map(Duration::from_secs);
        let notices = client.start(&format!("RESET max_staleness; {sql}"), Vec::new()).await.unwrap().notices;
        assert_eq!(notices.len(), usize::from(state != IngestState::Streaming));
        assert!(notices.iter().all(|notice| notice.contains("orders") && notice.contains(state.as_str())));
        let bounded = client.try_lines(&format!("SET max_staleness = '5s'; {sql}"), Vec::new()).await;
        assert_eq!(bounded.err().map(|error| error.kind), refused.then_some(ErrorKind::Stale));
        assert_eq!(client.lines("SELECT count(*) FROM customers").await, ["4"]);
    }
}

#[tokio::test]
async fn sorts_and_aggregates_spill_and_a_join_that_cannot_fails_cleanly() {
    let fixture = Fixture::new(1, 64 << 20).await;
    fixture.create_numbers(80_000, 1_000).await;
    let client = fixture.client(0);
    let sorted = "SELECT doc FROM numbers ORDER BY doc._id DESC";
    let Output::Rows { mut batches, .. } = client.start(sorted, Vec::new()).await.unwrap().output else { panic!() };
    let mut directories = fixture.spill.path().join("0").read_dir().unwrap();
    assert!(directories.any(|directory| directory.unwrap().path().read_dir().unwrap().count() > 0));
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await.unwrap() {
        assert!(batch.get_array_memory_size() < 4 << 20);
        rows += batch.num_rows();
    }
    assert_eq!(rows, 80_000);
    let join = "SELECT a.doc, b.doc FROM numbers a JOIN numbers b USING (_id)";
    let huge = ["SELECT repeat('x', 2000000000)", "SELECT lpad(_id, 1000000) FROM numbers"].map(|sql| (sql, "memory"));
    client.refuses(ErrorKind::OutOfMemory, &[(join, "--memory"), huge[0], huge[1]]).await;
    let grouped =
        "SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM numbers GROUP BY doc._id, doc->>'pad' || _id)";
    assert_eq!(client.lines(grouped).await, ["80000|1"]);
    assert_eq!(client.lines("SELECT count(*), repeat('ab', 2) FROM numbers").await, ["80000|abab"]);
}

#[tokio::test]
async fn an_endless_query_stops_when_it_times_out_or_is_dropped() {
    let shop = Fixture::shop(1).await;
    let endless = "FROM orders, generate_series(1, 9000000000000000000)";
    drop(shop.client(0).start(&format!("SELECT _id {endless}"), Vec::new()).await.unwrap());
    for select in ["count(*)", "_id"] {
        let error = shop.client(0).error(&format!("SET statement_timeout = 200; SELECT {select} {endless}")).await;
        assert_eq!(error.kind, ErrorKind::Timeout);
    }
    shop.wait_for_no_snapshots().await;
}
