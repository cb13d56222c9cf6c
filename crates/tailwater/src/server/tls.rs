use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tailwater_model::{Error, ErrorKind, Result};
use tokio_rustls::TlsAcceptor;

/// One certificate, offered under each listener's protocol name.
pub struct Tls {
    pub grpc: TlsAcceptor,
    pub postgres: TlsAcceptor,
    pub http: TlsAcceptor,
}

impl Tls {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(|chain| chain.collect::<Result<Vec<_>, _>>())
            .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
            .map_err(|cause| unreadable("--tls-cert", certificate, "certificate", cause))?;
        let private_key = PrivateKeyDer::from_pem_file(key)
            .map_err(|cause| unreadable("--tls-key", key, "unencrypted private key", cause))?;
        let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key));
        let config = config.map_err(|cause| {
            Error::new(ErrorKind::Invalid, format!("--tls-cert and --tls-key do not work together: {cause}"))
                .with_hint("Give the node's own certificate first in the file, and the key that it was issued for")
        })?;
        let acceptor = |protocol: &str| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            TlsAcceptor::from(Arc::new(config))
        };
        Ok(Self { grpc: acceptor("h2"), postgres: acceptor("postgresql"), http: acceptor("http/1.1") })
    }
}

fn unreadable(flag: &str, path: &Path, wanted: &str, cause: pem::Error) -> Error {
    // The parser's other errors quote the file, which may be a key.
    let cause: &dyn Display = match &cause {
        pem::Error::Io(cause) => cause,
        _ => &format!("it holds no {wanted} in PEM form"),
    };
    Error::new(ErrorKind::Invalid, format!("cannot read {flag} {}: {cause}", path.display()))
}
