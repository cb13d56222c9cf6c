//! The loss of a client's node at the worst moment: its write is applied, and the answer has not arrived.

use tailwater_cluster_tests::{Cluster, Node};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use super::package::succeed;

/// The tag of an `INSERT`'s completion, as it stands in plain gRPC.
const ANSWER: &[u8] = b"INSERT 0 1";

/// What every README's example prints. A payment that was applied twice would show as 25.00.
const PRINTED: &str = "Ada paid 12.50\nstreamed 1000000 rows\nno refunds: 42P01\n3 nodes\n";

/// Runs the example against three nodes, and kills the one that it talks to as that answers its `INSERT`.
pub async fn survives(example: &mut Command) -> Cluster {
    let cluster = Cluster::started(3).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let servers = format!("{},{},{}", relay.local_addr().unwrap(), cluster[1].grpc, cluster[2].grpc);
    example.env("TAILWATER_SERVER", servers).env_remove("TAILWATER_TOKEN");
    // The example must not move on early, as it would if its node had to wait for a first election.
    let sql = cluster.sql().await;
    sql.try_rows("CREATE TABLE first AS SELECT 1 AS n").await.unwrap();
    cluster.wait_for_replicas(3).await;
    cluster.settle().await;

    let running = succeed(example);
    tokio::pin!(running);
    tokio::select! {
        printed = &mut running => panic!("it ended without losing its node, and printed: {printed}"),
        () = kill_at_answer(relay, &cluster[0]) => {}
    }
    assert_eq!(running.await, PRINTED);
    assert_eq!(cluster.sql().await.count("payments").await, 1);
    cluster
}

async fn kill_at_answer(relay: TcpListener, node: &Node) {
    loop {
        let (mut client, _) = relay.accept().await.unwrap();
        let mut server = TcpStream::connect(node.grpc.address()).await.unwrap();
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
        let answered = async {
            let mut replies = Vec::new();
            loop {
                let passed = replies.len();
                from_server.read_buf(&mut replies).await.ok().filter(|&length| length > 0)?;
                if replies.windows(ANSWER.len()).any(|bytes| bytes == ANSWER) {
                    return Some(());
                }
                to_client.write_all(&replies[passed..]).await.ok()?;
            }
        };
        tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
            Some(()) = answered => return node.kill(),
        }
    }
}
