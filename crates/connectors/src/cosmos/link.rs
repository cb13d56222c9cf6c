//! One connection, which carries one command at a time.

use std::time::{Duration, Instant};

use bson::{RawDocument, RawDocumentBuf, cstr, rawdoc};
use futures::FutureExt;
use tailwater_document::Value;
use tailwater_model::Result;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::endpoint::Endpoint;
use super::errors::{check, unreachable};
use super::{scram, wire};

/// The first with `OP_MSG` and change streams.
pub(super) const WIRE_VERSION_OF_3_6: i32 = 6;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The service retries a throttled request by itself for up to a minute.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(75);
/// Azure's load balancers forget a connection after a few idle minutes, and tell neither end.
const MAX_IDLE: Duration = Duration::from_secs(60);

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub(super) struct Link {
    stream: BufReader<Box<dyn Transport>>,
    pub wire_version: i32,
    request_id: i32,
    used_at: Instant,
}

impl Link {
    pub async fn open(endpoint: &Endpoint, tls: Option<&TlsConnector>) -> Result<Self> {
        let opened = timeout(CONNECT_TIMEOUT, Self::handshake(endpoint, tls)).await;
        opened.map_err(|_| unreachable("connecting timed out"))?
    }

    async fn handshake(endpoint: &Endpoint, tls: Option<&TlsConnector>) -> Result<Self> {
        let socket = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let stream: Box<dyn Transport> = match tls.zip(endpoint.tls.as_ref()) {
            Some((tls, trust)) => Box::new(tls.connect(trust.name.clone(), socket).await.map_err(unreachable)?),
            None => Box::new(socket),
        };
        let mut link = Self { stream: BufReader::new(stream), wire_version: 0, request_id: 0, used_at: Instant::now() };
        let mut hello = rawdoc! { "isMaster": 1 };
        if let Some(login) = &endpoint.login {
            hello.append(cstr!("saslSupportedMechs"), format!("{}.{}", login.database, login.user).as_str());
        }
        let hello = link.run("admin", &hello).await?;
        let hello = Value::document(hello.as_bytes());
        link.wire_version = hello.get("maxWireVersion").and_then(Value::as_f64).unwrap_or(0.0) as i32;
        if let Some(login) = &endpoint.login {
            scram::log_in(&mut link, login, hello.get("saslSupportedMechs")).await?;
        }
        Ok(link)
    }

    pub async fn run(&mut self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        let reply = self.exchange(database, command).await?;
        check(Value::document(reply.as_bytes())).map(|()| reply)
    }

    /// A refusal is a reply like any other. After an error, or if this is cancelled, the link must be dropped.
    pub async fn exchange(&mut self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        self.request_id = self.request_id.wrapping_add(1);
        let encode = if self.wire_version >= WIRE_VERSION_OF_3_6 { wire::op_msg } else { wire::op_query };
        let request = encode(self.request_id, database, command);
        let exchange = async {
            self.stream.write_all(&request).await?;
            self.stream.flush().await?;
            wire::read_reply(&mut self.stream, self.request_id).await
        };
        let reply = timeout(COMMAND_TIMEOUT, exchange).await.map_err(|_| unreachable("a command timed out"))?;
        self.used_at = Instant::now();
        reply.map_err(unreachable)
    }

    pub fn is_stale(&self) -> bool {
        self.used_at.elapsed() > MAX_IDLE
    }

    /// Between commands there is nothing to read but the connection's end.
    pub fn is_closed(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_some()
    }
}
