use std::path::PathBuf;

use clap::Args;
use tailwater_client::{Client, ClientOptions};
use tailwater_model::{Error, Result};

/// How a command reaches the cluster.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The gRPC addresses of some nodes. If one fails, the next is tried
    #[arg(long, env = "TAILWATER_SERVER", global = true, value_name = "ADDR,…", value_delimiter = ',')]
    #[arg(default_value = super::serve::DEFAULT_LISTEN)]
    server: Vec<String>,

    /// The server's full or read-only token
    #[arg(long, env = "TAILWATER_TOKEN", global = true, hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,

    /// Uses TLS, and trusts the authorities in this PEM file
    #[arg(long, env = "TAILWATER_TLS_CA", global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl Connection {
    pub async fn open(self) -> Result<Client> {
        let token = self.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let connected = Client::connect(ClientOptions { servers: self.server, token, tls_ca: self.tls_ca }).await;
        connected.map_err(|error: Error| match error.is_transient() {
            true => error.with_hint(
                "Start `tailwater serve`, or name its --listen address with --server. If it uses TLS, give --tls-ca",
            ),
            false => error,
        })
    }
}
