use serde_json::{Value, json};
use tailwater_cluster_tests::{Cluster, Node, eventually};
use tokio::process::Command;

use super::package::client_tool;

const TOKEN: &str = "authorization: Bearer read-77be02";

/// Its standard output, or its standard error if it fails.
async fn grpcurl(node: &Node, flags: &[&str], words: &[&str]) -> anyhow::Result<String> {
    let mut command = Command::new(client_tool("bin/grpcurl"));
    command.args(["-plaintext", "-max-time", "100"]).args(flags).arg(node.name()).args(words);
    let output = command.kill_on_drop(true).output().await?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn wait_for_health(node: &Node, flags: &[&str], status: &str) {
    eventually(status, async || {
        let answer = grpcurl(node, flags, &["grpc.health.v1.Health/Check"]).await?;
        anyhow::ensure!(serde_json::from_str::<Value>(&answer)? == json!({ "status": status }), "{answer}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn reflection_describes_the_public_api_to_those_with_a_token() {
    let mut node = Node::default();
    node.token("full-3f9a1c").env("TAILWATER_READ_TOKEN", "read-77be02");
    node.start().await;
    let refusal = grpcurl(&node, &[], &["list"]).await.unwrap_err().to_string();
    assert!(refusal.contains("needs a token"), "{refusal}");

    let listed = grpcurl(&node, &["-H", TOKEN], &["list"]).await.unwrap();
    let services: Vec<_> = listed.lines().filter(|name| !name.starts_with("grpc.reflection")).collect();
    assert_eq!(services, ["grpc.health.v1.Health", "tailwater.v1.AdminService", "tailwater.v1.SqlService"]);
    let described = grpcurl(&node, &["-H", TOKEN], &["describe", "tailwater.v1.ExecuteRequest"]).await.unwrap();
    assert!(described.contains("applies once"), "the comments are missing from {described}");

    let request =
        json!({ "sql": "SELECT * FROM generate_series(1, 9) s(n) WHERE n > $1", "parameters": [{ "int_value": 6 }] });
    let flags = ["-H", TOKEN, "-d", &request.to_string()];
    let answer = grpcurl(&node, &flags, &["tailwater.v1.SqlService/Execute"]).await.unwrap();
    assert!(answer.contains(r#""tag": "SELECT 3""#), "{answer}");

    // Health needs no token, once grpcurl has the descriptors from elsewhere.
    let scratch = tailwater_cluster_tests::scratch_dir();
    let descriptors = scratch.path().join("health.binpb");
    let descriptors = descriptors.to_str().unwrap();
    grpcurl(&node, &["-H", TOKEN, "-protoset-out", descriptors], &["describe", "grpc.health.v1.Health"]).await.unwrap();
    wait_for_health(&node, &["-protoset", descriptors], "SERVING").await;
}

#[tokio::test]
async fn health_follows_readiness() {
    let cluster = Cluster::new(&["all", "all"], &[]);
    let sql_service = ["-d", r#"{"service": "tailwater.v1.SqlService"}"#];
    cluster[0].spawn();
    wait_for_health(&cluster[0], &[], "NOT_SERVING").await;
    wait_for_health(&cluster[0], &sql_service, "NOT_SERVING").await;
    cluster.start().await;
    wait_for_health(&cluster[0], &[], "SERVING").await;
    wait_for_health(&cluster[0], &sql_service, "SERVING").await;
}
