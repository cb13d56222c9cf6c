use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

/// Trusts the authorities in a PEM file, or else the system's. `None` if there are none that can be read.
pub(crate) fn verifying(authorities: Option<&Path>) -> Option<TlsConnector> {
    let certificates = match authorities {
        Some(path) => CertificateDer::pem_file_iter(path).and_then(Iterator::collect).ok()?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
    (!roots.is_empty()).then(|| Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}
