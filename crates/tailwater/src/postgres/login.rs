//! From an accepted socket to a session: TLS, the password, and the client's settings.

use std::io;
use std::sync::Arc;

use bytes::BufMut;
use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, SecretKey};
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_sql::Session;
use tokio::sync::OwnedSemaphorePermit;

use super::cancel::{Cancellation, Registry};
use super::connection::Connection;
use super::frontend::{Frontend, Opening, violation};
use super::transport::Transport;
use crate::server::{HANDSHAKE_TIMEOUT, Service, Socket};

const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
const PROTOCOL_3_0: i32 = 3 << 16;

/// How values are written. Drivers read these to decode them.
const FIXED_PARAMETERS: [(&str, &str); 8] = [
    ("server_version", concat!("16.0 (Tailwater ", env!("CARGO_PKG_VERSION"), ")")),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];

struct Startup {
    minor_version: i32,
    parameters: Vec<(String, String)>,
}

/// `None` if the client was refused, went away, or only came to cancel a statement.
pub async fn accept(socket: Socket, service: &Service, cancels: &Arc<Registry>) -> Option<Connection> {
    let login = async {
        let (mut transport, startup) = open(Transport::new(socket), service, cancels).await.ok()??;
        match admit(&mut transport, startup, service, cancels).await {
            Ok((session, cancellation, slot)) => Some(Connection::new(transport, session, cancellation, slot)),
            Err(error) => {
                transport.close_with(&error).await;
                None
            }
        }
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, login).await.ok()?
}

async fn open(
    mut transport: Transport,
    service: &Service,
    cancels: &Registry,
) -> io::Result<Option<(Transport, Startup)>> {
    loop {
        let body = transport.body(MAX_LOGIN_MESSAGE_BYTES).await?;
        match body.ok_or_else(|| violation("this port is for Postgres clients")).and_then(Opening::decode) {
            Ok(Opening::Startup { minor_version, parameters }) => {
                return Ok(Some((transport, Startup { minor_version, parameters })));
            }
            Ok(Opening::Cancel(key)) => {
                cancels.cancel(key);
                return Ok(None);
            }
            Ok(Opening::TlsRequest)
                if let Some(tls) = &service.tls
                    && !transport.is_encrypted() =>
            {
                transport.output.put_u8(b'S');
                transport = transport.encrypt(&tls.postgres).await?;
            }
            Ok(Opening::TlsRequest | Opening::GssRequest) => transport.output.put_u8(b'N'),
            Err(error) => {
                transport.close_with(&error).await;
                return Ok(None);
            }
        }
    }
}

async fn admit(
    transport: &mut Transport,
    startup: Startup,
    service: &Service,
    cancels: &Arc<Registry>,
) -> Result<(Session, Cancellation, OwnedSemaphorePermit)> {
    if service.tls.is_some() && !transport.is_encrypted() {
        return Err(Error::new(ErrorKind::Unauthenticated, "this server takes only TLS connections")
            .with_hint("Connect with sslmode=verify-full"));
    }
    let (extensions, parameters): (Vec<_>, Vec<_>) =
        startup.parameters.into_iter().partition(|(name, _)| name.starts_with("_pq_."));
    if startup.minor_version > 0 || !extensions.is_empty() {
        let unknown = extensions.into_iter().map(|(name, _)| name).collect();
        transport.send(NegotiateProtocolVersion::new(PROTOCOL_3_0, unknown))?;
    }
    let password = if service.tokens.are_required() { Some(ask_password(transport).await?) } else { None };
    let access = service.tokens.access(password.as_deref())?;
    let slot = service.client_slot()?;
    let session = service.node.engine().session(access);

    transport.send(Authentication::Ok)?;
    for (name, value) in parameters {
        let is_fixed = FIXED_PARAMETERS.iter().any(|(fixed, _)| fixed.eq_ignore_ascii_case(&name));
        if name == "options" {
            apply_options(&session, &value)?;
        } else if !is_fixed && name != "user" && name != "database" {
            // Drivers send settings unasked, so one that the session does not take is no reason to refuse them.
            session
                .set(&name, &value)
                .or_else(|cause| transport.send_notice(&format!("{name} is ignored: {cause}")))?;
        }
    }
    for (name, value) in FIXED_PARAMETERS {
        transport.send(ParameterStatus::new(name.to_owned(), value.to_owned()))?;
    }
    let cancellation = cancels.register();
    transport.send(BackendKeyData::new(cancellation.key.0, SecretKey::I32(cancellation.key.1)))?;
    Ok((session, cancellation, slot))
}

async fn ask_password(transport: &mut Transport) -> Result<String> {
    transport.send(Authentication::CleartextPassword)?;
    let (tag, body) = transport.message(MAX_LOGIN_MESSAGE_BYTES).await?;
    match body.map(|body| Frontend::decode(tag, body)) {
        Some(Ok(Frontend::Password(password))) => Ok(password),
        _ => Err(violation("a password was expected")),
    }
}

/// `-c name=value` and `--name=value`, as in `PGOPTIONS`. A backslash keeps a space in a value.
fn apply_options(session: &Session, options: &str) -> Result<()> {
    for option in options.replace("\\ ", "\0").split_whitespace().filter(|word| *word != "-c") {
        let setting = option.strip_prefix("--").or(option.strip_prefix("-c")).unwrap_or(option).replace('\0', " ");
        let (name, value) = setting.split_once('=').ok_or_else(|| {
            Error::new(ErrorKind::Invalid, format!("cannot read the connection option {setting:?}"))
                .with_hint("Write it as -c name=value")
        })?;
        session.set(&name.replace('-', "_"), value)?;
    }
    Ok(())
}
