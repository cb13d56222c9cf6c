//! The nodes that an SDK's own tests run against.

use tailwater_client::{Client, ClientOptions};
use tailwater_cluster_tests::{Certificates, Node, eventually};
use tokio::process::Command;

use super::package::succeed;

const TOKEN: &str = "full-3f9a1c";
const READ_TOKEN: &str = "read-77be02";

/// Each is a cluster of one: a plain one, one with tokens and TLS, and one for the tests to freeze.
pub async fn passes(suite: &mut Command) {
    let (mut secure, certificates) = (Node::default(), Certificates::generate());
    secure.token(TOKEN).env("TAILWATER_READ_TOKEN", READ_TOKEN).env("TAILWATER_TLS_CA", &certificates.authority);
    secure.env("TAILWATER_TLS_CERT", &certificates.certificate).env("TAILWATER_TLS_KEY", &certificates.key).spawn();
    let (plain, doomed) = tokio::join!(Node::started(), Node::started());
    let (token, tls_ca) = (Some(TOKEN.to_owned()), Some(certificates.authority.clone()));
    let options = ClientOptions { servers: vec![secure.name()], token, tls_ca };
    eventually("the node with TLS", async || Ok(Client::connect(options.clone()).await?.cluster_status().await?)).await;

    suite.env("PLAIN_NODE", plain.name()).env("SECURE_NODE", secure.name());
    suite.env("DOOMED_NODE", doomed.name()).env("DOOMED_PID", doomed.pid().unwrap().to_string());
    suite.env("TOKEN", TOKEN).env("READ_TOKEN", READ_TOKEN).env("AUTHORITY", &certificates.authority);
    let stranger = Certificates::generate();
    println!("{}", succeed(suite.env("OTHER_AUTHORITY", &stranger.authority)).await);
}
