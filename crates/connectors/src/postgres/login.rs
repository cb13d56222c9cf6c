//! Opening a connection: TLS, the session's settings and the password.

use std::path::Path;
use std::time::Duration;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::address::Address;
use super::errors::{malformed, unreachable};
use super::wire::{Socket, Wire};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// They take precedence over the server's, the database's and the role's.
const SETTINGS: [(&str, &str); 18] = [
    ("application_name", "tailwater"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("search_path", "pg_catalog"),
    // A policy then fails a scan, and does not quietly hide rows from it.
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
    ("synchronous_commit", "local"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("client_min_messages", "error"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Queries,
    /// Such a connection takes queries too.
    Replication,
}

pub(super) struct Login {
    address: Address,
    tls: Option<TlsConnector>,
}

impl Login {
    pub fn new(address: Address) -> Result<Self> {
        let tls = address.tls.then(|| verifying_tls(address.authorities.as_deref())).transpose()?;
        Ok(Self { address, tls })
    }

    pub async fn open(&self, purpose: Purpose) -> Result<Wire> {
        let open = async {
            let mut wire = Wire::new(self.socket().await?);
            let mut parameters = vec![("user", self.address.user.as_str()), ("database", &self.address.database)];
            parameters.extend(SETTINGS);
            parameters.extend((purpose == Purpose::Replication).then_some(("replication", "database")));
            wire.outbox.send(|message| frontend::startup_message(parameters, message)).await?;
            self.authenticate(&mut wire).await?;
            wire.inbox.next_row().await.map(|_ready| wire)
        };
        tokio::time::timeout(LOGIN_TIMEOUT, open).await.map_err(|_| unreachable("it does not answer"))?
    }

    async fn socket(&self) -> Result<Box<dyn Socket>> {
        let Address { host, port, .. } = &self.address;
        let mut socket = TcpStream::connect((host.as_str(), *port)).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let mut request = bytes::BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await.map_err(unreachable)?;
        if socket.read_u8().await.map_err(unreachable)? != b'S' {
            return Err(unreachable("it does not offer TLS"));
        }
        let name = ServerName::try_from(host.clone()).map_err(unreachable)?;
        Ok(Box::new(tls.connect(name, socket).await.map_err(unreachable)?))
    }

    async fn authenticate(&self, wire: &mut Wire) -> Result<()> {
        let denied = |why: &str, fix: &str| Error::new(ErrorKind::SourceDenied, why).with_hint(fix);
        let password = || {
            let password = self.address.password.as_ref().map(|password| password.expose().as_bytes());
            password.ok_or_else(|| denied("Postgres asks for a password", "Give the location a PASSWORD"))
        };
        let unproven = |_| denied("the server did not prove that it knows the password", "Check the location's URL");
        let mut scram = None::<ScramSha256>;
        loop {
            let message = wire.inbox.next().await?;
            let request = message.body.split_first_chunk().filter(|_| message.tag == b'R');
            let (request, data) = request.ok_or_else(|| malformed("login request"))?;
            match (u32::from_be_bytes(*request), &mut scram) {
                (0, None) => return Ok(()),
                (3, None) if self.tls.is_some() => {
                    let password = password()?;
                    wire.outbox.send(|out| frontend::password_message(password, out)).await?;
                }
                (5, None) => {
                    let salt = data.try_into().map_err(|_| malformed("salt"))?;
                    let hash = md5_hash(self.address.user.as_bytes(), password()?, salt);
                    wire.outbox.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (10, None) if data.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256.as_bytes()) => {
                    let first = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported())).message();
                    wire.outbox.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, first, out)).await?;
                }
                (11, Some(exchange)) => {
                    exchange.update(data).map_err(unproven)?;
                    wire.outbox.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(data).map_err(unproven)?;
                    scram = None;
                }
                _ => {
                    return Err(denied(
                        "Postgres asks for a kind of login that is not supported, or for a plain password without TLS",
                        "Use scram-sha-256 for this user in pg_hba.conf",
                    ));
                }
            }
        }
    }
}

fn verifying_tls(authorities: Option<&str>) -> Result<TlsConnector> {
    crate::tls::verifying(authorities.map(Path::new)).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "there is no certificate authority to verify Postgres with")
            .with_hint("Give sslrootcert in the URL, with the path of a PEM file that every node can read")
    })
}
