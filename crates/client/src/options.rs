use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tailwater_model::{Error, ErrorKind, Result, is_loopback};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Uri};

use crate::wire;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A frozen node keeps its connections open, so only unanswered pings tell it from a slow statement.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct ClientOptions {
    /// The gRPC addresses of some nodes, as `host:port`. `https://` before one turns TLS on, and `http://` off.
    /// With neither, TLS is on if `tls_ca` is set or if a token would leave this machine.
    pub servers: Vec<String>,
    pub token: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub tls_ca: Option<PathBuf>,
}

impl ClientOptions {
    pub fn new(servers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { servers: servers.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn authorization(&self) -> Result<Option<AsciiMetadataValue>> {
        let Some(token) = &self.token else { return Ok(None) };
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::new(ErrorKind::Invalid, "the token has a control character in it"))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }

    pub(crate) fn endpoint(&self, server: &str) -> Result<Endpoint> {
        let invalid = || {
            Error::new(ErrorKind::Invalid, format!("{server:?} is not a server address"))
                .with_hint("Write it as host:port, such as 127.0.0.1:7410")
        };
        let uri: Uri = server.parse().map_err(|_| invalid())?;
        let (host, port) = uri.host().zip(uri.port_u16()).ok_or_else(invalid)?;
        let encrypted = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            Some(_) => return Err(invalid()),
            None => self.tls_ca.is_some() || (self.token.is_some() && !is_loopback(host)),
        };
        let scheme = if encrypted { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
            .map_err(|_| invalid())?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(64 << 20);
        if !encrypted {
            return Ok(endpoint);
        }
        let tls = tls_trusting(self.tls_ca.as_deref())?.domain_name(host.trim_matches(['[', ']']));
        endpoint
            .tls_config(tls)
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot set TLS up: {}", wire::root_cause(&cause))))
    }
}

/// TLS that trusts the authorities in a PEM file, or else the system's.
pub fn tls_trusting(authorities: Option<&Path>) -> Result<ClientTlsConfig> {
    let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
    let Some(path) = authorities else { return Ok(tls.with_native_roots()) };
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Invalid, format!("cannot read the certificate authority {}: {cause}", path.display()))
    };
    let pem = std::fs::read(path).map_err(|cause| unusable(&cause))?;
    CertificateDer::from_pem_slice(&pem).map_err(|_| unusable(&"it holds no certificate in PEM form"))?;
    Ok(tls.ca_certificate(Certificate::from_pem(pem)))
}
