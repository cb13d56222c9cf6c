use anyhow::{Context, ensure};
use tailwater_client::NodeState;
use tailwater_cluster_tests::{Bank, Cluster, Mongo, Node, Process, assert_equals_source, eventually};

use super::program::{connect, program, run, tailwater};

/// Waits until nothing moves, and returns each node's state with the number of replicas that it holds.
async fn settled(node: &Node, replicas: usize) -> Vec<(NodeState, usize)> {
    let client = connect(node).await;
    eventually("settled shards", async || {
        let status = client.cluster_status().await?;
        ensure!(status.shards.iter().all(|shard| shard.settled && shard.replicas.len() == replicas), "{status:?}");
        let held = |peer| status.shards.iter().filter(|shard| shard.replicas.contains(peer)).count();
        Ok(status.nodes.iter().map(|node| (node.state, held(&node.peer))).collect())
    })
    .await
}

async fn cluster_with_bank() -> (Cluster, Mongo, Bank) {
    let (cluster, mongo) = tokio::join!(Cluster::started(3), Mongo::start());
    let bank = Bank::open(&mongo, "app.accounts", 100, 0).await;
    cluster.sql().await.follow(&mongo, "app.accounts", "accounts").await;
    settled(&cluster[0], 3).await;
    (cluster, mongo, bank)
}

#[tokio::test]
async fn a_drill_takes_the_leader_out_and_back_under_writes() {
    let (cluster, _mongo, bank) = cluster_with_bank().await;
    let transfers = bank.start_transfers(1);
    let leader = cluster.leader_of("accounts").await;
    let idle = cluster[(leader + 1) % 3].name();
    run(tailwater(&cluster[0], &["drill", "--node", &idle])).await.fails(&["leads no streaming table"]);

    let report = run(tailwater(&cluster[0], &["drill"])).await.ok();
    for words in
        [&format!("Draining {}", cluster[leader].name()), "equal to their sources", "Longest pause: ", "passed"]
    {
        assert!(report.contains(words), "{report}");
    }
    assert_eq!(settled(&cluster[0], 3).await, [(NodeState::Up, 1); 3]);
    transfers.stop().await;
    assert_equals_source(&cluster.sql().await, "accounts", &bank.collection).await;
}

#[tokio::test]
async fn a_drill_that_fails_or_is_interrupted_brings_the_worker_back() {
    let (cluster, _mongo, _bank) = cluster_with_bank().await;
    let ran = run(tailwater(&cluster[0], &["drill", "--timeout=1ms"])).await;
    ran.fails(&["within 1ms", "takes work again"]);
    assert_eq!(settled(&cluster[0], 3).await, [(NodeState::Up, 1); 3]);

    // A drill can be over before the signal comes, and is then run again.
    eventually("an interrupted drill", async || {
        let drill = Process::new("drill");
        drill.spawn(tailwater(&cluster[0], &["drill"]));
        eventually("the drain", async || drill.log().find("Draining").with_context(|| drill.log())).await;
        let pid = drill.pid().context("it has ended")?;
        run(program("sh", &["-c", &format!("kill -INT {pid}")])).await.ok();
        let status = drill.exited().await;
        ensure!(drill.log().contains("it was interrupted"), "{}", drill.log());
        assert_eq!(status.code(), Some(1));
        Ok(())
    })
    .await;
    assert_eq!(settled(&cluster[0], 3).await, [(NodeState::Up, 1); 3]);
}

#[tokio::test]
async fn an_operator_drains_and_removes_and_no_drill_runs_on_a_weakened_cluster() {
    let (cluster, _mongo, _bank) = cluster_with_bank().await;
    let (node, name) = (&cluster[0], cluster[2].name());
    let command = async |args: &[&str]| run(tailwater(node, args)).await;
    let status_line = async || {
        let status = command(&["cluster", "status"]).await.ok();
        status.lines().find(|line| line.starts_with(&format!("| {name}"))).map(str::to_owned)
    };
    command(&["cluster", "drain", "127.0.0.1:1"]).await.fails(&["127.0.0.1:1"]);

    command(&["cluster", "drain", &name, "--keep-replicas"]).await.ok();
    assert!(settled(node, 3).await.contains(&(NodeState::Drained, 1)));
    assert_ne!(cluster.leader_of("accounts").await, 2);

    command(&["cluster", "drain", &name]).await.ok();
    assert!(status_line().await.unwrap().contains("drained"));
    assert!(settled(node, 2).await.contains(&(NodeState::Drained, 0)));
    command(&["drill"]).await.fails(&["cannot lose a worker"]);
    command(&["cluster", "undrain", &name]).await.ok();
    assert_eq!(settled(node, 3).await, [(NodeState::Up, 1); 3]);

    cluster[2].kill();
    cluster.wait_for_node_state(2, "down").await;
    command(&["drill"]).await.fails(&[&name, "down"]);
    command(&["cluster", "remove", &name]).await.ok();
    assert_eq!(status_line().await, None);
}
