use std::process::Command;

use anyhow::ensure;
use tailwater_cluster_tests::{
    Certificates, Node, Process, eventually, scratch_dir, tailwater_binary, tailwater_command,
};
use tempfile::TempDir;

use super::program::{program, run};

/// `serve` in a network of its own, where even a listener that should have been refused reaches nobody.
fn isolated_serve(dir: &TempDir, args: &[&str]) -> Command {
    let mut command = program("unshare", &["--user", "--map-root-user", "--net"]);
    command.arg(tailwater_binary()).arg("serve").args(args).current_dir(dir);
    tailwater_command().get_envs().for_each(|(name, _)| _ = command.env_remove(name));
    command
}

#[tokio::test]
async fn unsafe_or_senseless_flags_are_refused_before_anything_is_created() {
    let (dir, certificates, others) = (scratch_dir(), Certificates::generate(), Certificates::generate());
    let [certificate, key, other_key] =
        [&certificates.certificate, &certificates.key, &others.key].map(|path| path.to_str().unwrap());
    let cases: [(&[&str], &[&str]); 15] = [
        (&["--listen=0.0.0.0:7410"], &["--listen", "beyond loopback", "--token", "--tls-cert", "--secret-key"]),
        (&["--pg-listen=[::]:7432", "--token=t", "--secret-key=k"], &["--pg-listen", "no --tls-cert", "--insecure"]),
        (&["--http-listen=0.0.0.0:1", "--token=t", "--tls-cert", certificate, "--tls-key", key], &["no --secret-key"]),
        (&["--listen=0.0.0.0:7410", "--insecure"], &["--advertise", "wildcard"]),
        (&["--advertise=[::]:7410"], &["--advertise", "wildcard"]),
        (&["--advertise=node-a"], &["--advertise", "host:port"]),
        (&["--peers=127.0.0.1:1,127.0.0.1"], &["--peers", "host:port"]),
        (&["--read-token=r"], &["--read-token needs --token"]),
        (&["--token=t", "--read-token=t\n"], &["the same as --token"]),
        (&["--token="], &["--token is empty"]),
        (&["--memory=512"], &["--memory", "unit"]),
        (&["--shards=0"], &["--shards"]),
        (&["--tls-cert", certificate], &["--tls-key"]),
        (&["--tls-cert", certificate, "--tls-key", other_key], &["do not work together"]),
        (&["--tls-cert", key, "--tls-key", key], &["--tls-cert", "no certificate"]),
    ];
    for (args, words) in cases {
        run(isolated_serve(&dir, args)).await.fails(words);
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn insecure_allows_an_open_listener_with_a_warning() {
    let (dir, process) = (scratch_dir(), Process::new("insecure"));
    let mut command = isolated_serve(&dir, &["--pg-listen=0.0.0.0:7432"]);
    command.env("TAILWATER_INSECURE", "1");
    process.spawn(command);
    eventually("the node to listen", async || {
        process.assert_running();
        ensure!(process.log().contains("is listening"), "{}", process.log());
        Ok(())
    })
    .await;
    assert!(process.log().contains("beyond loopback"), "{}", process.log());
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_flag() {
    let node = Node::default();
    let _taken = std::net::TcpListener::bind(node.postgres.address()).unwrap();
    node.spawn();
    assert_eq!(node.exited().await.code(), Some(1));
    assert!([&node.postgres.to_string(), "in use", "--pg-listen"].iter().all(|word| node.log().contains(word)));
}

#[tokio::test]
async fn a_node_that_waits_for_its_peers_is_healthy_but_not_ready_and_stops_when_asked() {
    let (mut node, absent) = (Node::default(), Node::default());
    let peers = format!("{},{}", node.name(), absent.name());
    node.env("TAILWATER_PEERS", peers).spawn();
    eventually("/healthz", async || node.probe("/healthz").await).await;
    assert!(node.probe("/readyz").await.unwrap_err().to_string().starts_with("HTTP/1.1 503"));
    assert!(node.terminate().await.success());
}

#[tokio::test]
async fn every_flag_has_a_variable_and_help_shows_no_secret() {
    for command in [&["serve"][..], &["sql"], &["mirror"], &["cluster", "drain"], &["drill"]] {
        let mut help = tailwater_command();
        help.args(command).arg("--help");
        help.envs(
            ["TOKEN", "READ_TOKEN", "SECRET_KEY", "EXECUTE", "SOURCE_PASSWORD"]
                .map(|name| (format!("TAILWATER_{name}"), "hush")),
        );
        let help = run(help).await.ok();
        assert!(help.contains("TAILWATER_TOKEN") && !help.contains("hush"), "{help}");
        assert!(command.len() > 1 || help.contains("Examples:"), "{help}");
        let options = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        for flag in options.filter_map(|line| line.split_once("--")?.1.split(' ').next()).filter(|flag| *flag != "help")
        {
            assert!(help.contains(&format!("[env: TAILWATER_{}", flag.to_uppercase().replace('-', "_"))), "--{flag}");
        }
    }
}
