use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use tailwater_model::{Error, ErrorKind, Result, Role, Secret};

use super::addresses::{bind, node_address, not_an_address, with_host};
use super::logging::Logging;
use super::signals::StopSignals;
use crate::node::{Node, NodeOptions};
use crate::server::{Hosts, Listeners, Service, Tls, Tokens};

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7410";
const MIN_MEMORY: ByteSize = ByteSize::mib(16);
const ROLES: [Role; 3] = [Role::All, Role::Coordinator, Role::Worker];

#[derive(Args)]
pub struct Serve {
    /// Where the node keeps its data
    #[arg(long, env = "TAILWATER_DATA_DIR", value_name = "DIR", default_value = "./tailwater-data")]
    data_dir: PathBuf,

    /// The only place that a statement can write files to [default: files, in the data directory]
    #[arg(long, env = "TAILWATER_FILES_DIR", value_name = "DIR")]
    files_dir: Option<PathBuf>,

    /// The address for gRPC, from clients and from other nodes
    #[arg(long, env = "TAILWATER_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN)]
    listen: String,

    /// The address for the Postgres wire protocol
    #[arg(long, env = "TAILWATER_PG_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7432")]
    pg_listen: String,

    /// The address for the console, /metrics, /healthz and /readyz
    #[arg(long, env = "TAILWATER_HTTP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7480")]
    http_listen: String,

    /// More names that a node without a token answers HTTP under, such as a proxy's
    #[arg(long, env = "TAILWATER_HTTP_HOST", value_name = "NAME,…", value_delimiter = ',')]
    http_host: Vec<String>,

    /// The most tables that get series of their own in /metrics. Those in trouble come first
    #[arg(long, env = "TAILWATER_METRICS_TABLES", value_name = "N", default_value_t = 1000)]
    metrics_tables: usize,

    /// Where other nodes reach this one, and its name in status and SQL [default: --listen]
    #[arg(long, env = "TAILWATER_ADVERTISE", value_name = "ADDR")]
    advertise: Option<String>,

    /// Coordinators keep the catalog, and workers keep the tables
    #[arg(long, env = "TAILWATER_ROLE", default_value = "all", ignore_case = true, value_parser = role())]
    role: Role,

    /// The first coordinators, the same list on every node. A node that is not on it joins through them
    #[arg(long, env = "TAILWATER_PEERS", value_name = "ADDR,…", value_delimiter = ',')]
    peers: Vec<String>,

    /// Copies of each shard, taken when the cluster is created
    #[arg(long, env = "TAILWATER_REPLICAS", value_name = "N", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u8).range(1..=7))]
    replicas: u8,

    /// Shards, taken when the cluster is created. At most this many workers lead
    #[arg(long, env = "TAILWATER_SHARDS", value_name = "N", default_value_t = 16)]
    #[arg(value_parser = value_parser!(u32).range(1..=1024))]
    shards: u32,

    /// How long a node is down before its replicas are rebuilt elsewhere
    #[arg(long, env = "TAILWATER_REPLACE_AFTER", value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = humantime::parse_duration)]
    replace_after: Duration,

    /// One budget for buffers, caches and queries
    #[arg(long, env = "TAILWATER_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = memory_bytes)]
    memory: usize,

    /// Gives full access. The same on every node
    #[arg(long, env = "TAILWATER_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,

    /// Gives access to queries and status only
    #[arg(
        long,
        env = "TAILWATER_READ_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    read_token: Option<String>,

    /// Encrypts stored source passwords. The same on every node
    #[arg(long, env = "TAILWATER_SECRET_KEY", value_name = "KEY", hide_env_values = true, allow_hyphen_values = true)]
    secret_key: Option<String>,

    /// This node's certificate chain, in PEM. It turns TLS on for every listener and between nodes
    #[arg(long, env = "TAILWATER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, env = "TAILWATER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The authorities that other nodes' certificates come from, in PEM [default: the system's]
    #[arg(long, env = "TAILWATER_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,

    /// Allows a listener beyond loopback without a token, TLS and a secret key
    #[arg(long, env = "TAILWATER_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,

    #[command(flatten)]
    pub logging: Logging,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        self.logging.start()?;
        let token = secret("--token", self.token.as_deref())?;
        let tokens = Tokens::new(token.as_ref(), secret("--read-token", self.read_token.as_deref())?.as_ref())?;
        let secret_key = secret("--secret-key", self.secret_key.as_deref())?;
        let tls = self.tls_cert.as_deref().zip(self.tls_key.as_deref()).map(|(cert, key)| Tls::load(cert, key));
        let tls = tls.transpose()?;
        let peer_tls = tls.as_ref().map(|_| tailwater_client::tls_trusting(self.tls_ca.as_deref())).transpose()?;
        let peers = self.peers.iter().map(|peer| peer.trim()).filter(|peer| !peer.is_empty());
        let peers = peers.map(|peer| node_address("--peers", peer)).collect::<Result<_>>()?;

        let grpc = self.checked_address("--listen", &self.listen).await?;
        let postgres = self.checked_address("--pg-listen", &self.pg_listen).await?;
        let http = self.checked_address("--http-listen", &self.http_listen).await?;
        let advertise = match &self.advertise {
            Some(address) => Some(node_address("--advertise", address)?),
            None if grpc.port() == 0 && !grpc.ip().is_unspecified() => None,
            None => Some(node_address("--advertise, which defaults to --listen,", &with_host(&self.listen))?),
        };

        // The usual soft limit is below the limit on clients.
        rlimit::increase_nofile_limit(u64::MAX)?;
        let mut signals = StopSignals::catch()?;
        let listeners = Listeners {
            grpc: bind("--listen", grpc)?,
            postgres: bind("--pg-listen", postgres)?,
            http: bind("--http-listen", http)?,
        };
        let (grpc, postgres, http) =
            (listeners.grpc.local_addr()?, listeners.postgres.local_addr()?, listeners.http.local_addr()?);
        let advertise = advertise.unwrap_or_else(|| grpc.to_string());
        let hosts = Hosts::new(http, self.http_host.iter().chain([&advertise, &self.http_listen]));
        let node = Node::open(NodeOptions {
            files_dir: self.files_dir.unwrap_or_else(|| self.data_dir.join("files")),
            data_dir: self.data_dir,
            advertise,
            role: self.role,
            peers,
            replicas: self.replicas.into(),
            shards: self.shards,
            replace_after: self.replace_after,
            memory_bytes: self.memory,
            metrics_tables: self.metrics_tables,
            token,
            secret_key,
            peer_tls,
        })
        .await?;
        tracing::info!(%grpc, %postgres, %http, tls = tls.is_some(), "tailwater {} is listening", env!("CARGO_PKG_VERSION"));
        tracing::info!("the console is at {}://{http}/", if tls.is_some() { "https" } else { "http" });

        let stopped = async {
            signals.received().await;
            tracing::info!("handing over and stopping");
            tokio::select! {
                _ = node.shutdown() => Ok(()),
                () = signals.received() => Err(Error::new(ErrorKind::Cancelled, "stopped before handing over")),
            }
        };
        tokio::select! {
            biased;
            stopped = stopped => stopped,
            error = node.failed() => Err(error),
            error = Service::new(node.clone(), tokens, tls, hosts).serve(listeners) => Err(error),
        }
    }

    /// Resolves a listener's address, and refuses one that would open an unprotected node to the network.
    async fn checked_address(&self, flag: &str, text: &str) -> Result<SocketAddr> {
        let resolved = tokio::net::lookup_host(with_host(text)).await.ok();
        let address = resolved.and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        let address = address.ok_or_else(|| not_an_address(flag, text))?;
        let protections = [
            ("--token", self.token.is_some()),
            ("--tls-cert with --tls-key", self.tls_cert.is_some()),
            ("--secret-key", self.secret_key.is_some()),
        ];
        let missing: Vec<_> = protections.iter().filter(|(_, given)| !given).map(|(flag, _)| *flag).collect();
        if address.ip().to_canonical().is_loopback() || missing.is_empty() {
            return Ok(address);
        }
        let exposure = format!("{flag} {text} is beyond loopback, and the node has no {}", missing.join(", no "));
        if !self.insecure {
            return Err(Error::new(ErrorKind::Invalid, exposure)
                .with_hint("Add what is missing, or --insecure if everyone on the network is trusted"));
        }
        tracing::warn!("{exposure}");
        Ok(address)
    }
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(ROLES.map(Role::as_str))
        .try_map(|name| ROLES.into_iter().find(|role| role.as_str().eq_ignore_ascii_case(&name)).ok_or("no such role"))
}

fn memory_bytes(text: &str) -> Result<usize, String> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= MIN_MEMORY);
    size.and_then(|size| size.as_u64().try_into().ok())
        .ok_or_else(|| format!("give a size of at least {MIN_MEMORY}, with its unit, such as 4GiB"))
}

/// Checked here and not by clap, whose errors quote the value. A line end from a secrets file is dropped.
fn secret(flag: &str, value: Option<&str>) -> Result<Option<Secret>> {
    let Some(value) = value.map(str::trim) else { return Ok(None) };
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        return Err(Error::new(ErrorKind::Invalid, format!("{flag} is empty, or is not printable ASCII"))
            .with_hint("Make one with `openssl rand -hex 32`"));
    }
    Ok(Some(value.to_owned().into()))
}
