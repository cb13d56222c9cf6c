use std::time::Duration;

use tailwater_client::{ErrorKind, Request};
use tailwater_cluster_tests::{Node, eventually};
use tokio::io::AsyncWriteExt;

use super::program::{connect, run_with_input, tailwater};
use super::wire::Wire;

#[tokio::test]
async fn a_huge_postgres_message_is_refused_at_its_header_and_never_held() {
    let node = Node::started().await;
    let mut wire = Wire::logged_in(&node).await;
    let (mebibyte, mebibytes) = (vec![b' '; 1 << 20], 400);
    wire.announce(b'Q', mebibytes << 20).await;
    let answer = wire.answer().await;
    assert!(answer.types == "EZ" && answer.text.contains("54000") && answer.text.contains("16 MiB"), "{answer:?}");

    let before = node.peak_memory_bytes();
    for _ in 0..mebibytes {
        wire.0.write_all(&mebibyte).await.unwrap();
    }
    assert_eq!(wire.exchange(&[(b'Q', b"SELECT 1\0")]).await.types, "TDCZ");
    assert!(node.peak_memory_bytes() - before < 200 << 20);
}

#[tokio::test]
async fn the_statement_limit_is_the_same_everywhere() {
    let node = Node::started().await;
    let (client, sql) = (connect(&node).await, node.sql().await);
    let statement = |bytes: usize| format!("SELECT 1 /*{}*/", " ".repeat(bytes - "SELECT 1 /**/".len()));
    client.execute(statement(16 << 20)).await.unwrap();
    for too_large in [statement((16 << 20) + 1), statement(17 << 20)] {
        let error = client.execute(&too_large).await.unwrap_err();
        assert!(error.kind == ErrorKind::LimitExceeded && error.message.contains("16 MiB"), "{error}");
        assert!(sql.try_rows(&too_large).await.unwrap_err().text.contains("16 MiB"));
    }
    let error = client.execute(Request::new("SELECT $1").bind(vec![0; 17 << 20])).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::LimitExceeded);
    run_with_input(tailwater(&node, &["sql"]), statement(17 << 20).as_bytes()).await.fails(&["16 MiB"]);
}

#[tokio::test]
async fn clients_of_both_protocols_share_the_connection_limit() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let node = Node::started().await;
    let admitted = connect(&node).await;
    admitted.execute("SELECT 1").await.unwrap();
    let mut others = Vec::new();
    for _ in 1..1000 {
        others.push(Wire::logged_in(&node).await);
    }

    let refusal = Wire::open(&node).await.answer().await;
    assert!(refusal.types == "E" && refusal.text.contains("53300") && refusal.text.contains("1000"), "{refusal:?}");
    let late = connect(&node).await.with_retry_window(Duration::ZERO);
    assert_eq!(late.execute("SELECT 1").await.unwrap_err().kind, ErrorKind::LimitExceeded);
    admitted.execute("SELECT 1").await.unwrap();
    node.probe("/readyz").await.unwrap();

    // A client that goes away in the middle of a statement gives its place up too.
    let (mut leaving, endless) = (others.pop().unwrap(), format!("{}\0", super::ENDLESS));
    leaving.announce(b'Q', endless.len()).await;
    leaving.0.write_all(endless.as_bytes()).await.unwrap();
    drop(leaving);
    eventually("a free place", async || Ok(late.execute("SELECT 1").await?)).await;
}

#[tokio::test]
async fn a_connection_cannot_pile_up_portals() {
    let node = Node::started().await;
    let mut wire = Wire::logged_in(&node).await;
    let binds: Vec<_> = (0..200).map(|portal| format!("{portal}\0\0\0\0\0\0\0\0")).collect();
    let mut messages = vec![(b'P', &b"\0SELECT 1\0\0\0"[..])];
    messages.extend(binds.iter().map(|bind| (b'B', bind.as_bytes())).chain([(b'S', &b""[..])]));
    let answer = wire.exchange(&messages).await;
    assert!(answer.types.ends_with("2EZ") && answer.text.contains("portals are limited"), "{answer:?}");
}
