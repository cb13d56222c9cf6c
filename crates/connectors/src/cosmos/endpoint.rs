//! Where an account is, and how to be sure of that.

use std::path::PathBuf;
use std::sync::Arc;

use mongodb::options::{AuthMechanism, HostInfo, ServerAddress, Tls};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tailwater_model::{Error, ErrorKind, Result, Secret};
use tokio_rustls::TlsConnector;

use crate::Connection;
use crate::mongo::deployment::parse_url;

const DEFAULT_PORT: u16 = 10255;

pub(super) struct Endpoint {
    pub host: String,
    pub port: u16,
    pub tls: Option<Trust>,
    pub login: Option<Login>,
}

pub(super) struct Trust {
    pub name: ServerName<'static>,
    /// Without it, the system's authorities.
    authority_file: Option<PathBuf>,
}

pub(super) struct Login {
    pub user: String,
    pub password: Secret,
    pub database: String,
    pub mechanism: Option<AuthMechanism>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
        .with_hint("A URL looks like 'account.mongo.cosmos.azure.com:10255' or 'mongodb://host:10255/?tls=true'")
}

impl Endpoint {
    pub fn parse(connection: &Connection) -> Result<Self> {
        let url = parse_url(&Connection { url: usual_form(&connection.url), ..connection.clone() })?;
        let HostInfo::HostIdentifiers(hosts) = url.host_info else {
            return Err(invalid("a mongodb+srv URL is not that of an account with request units"));
        };
        let [ServerAddress::Tcp { host, port }] = &hosts[..] else {
            return Err(invalid("the URL must name exactly one host"));
        };
        let tls = match url.tls {
            Some(Tls::Enabled(options)) => {
                if options.allow_invalid_certificates == Some(true) || options.cert_key_file_path.is_some() {
                    return Err(invalid("of the options for TLS, Cosmos DB takes only tls and tlsCAFile"));
                }
                let name = ServerName::try_from(host.clone()).map_err(|_| invalid("the host's name is not valid"))?;
                Some(Trust { name, authority_file: options.ca_file_path })
            }
            _ => None,
        };
        let login = url.credential.map(|credential| Login {
            user: credential.username.unwrap_or_default(),
            password: credential.password.unwrap_or_default().into(),
            database: credential.source.unwrap_or_else(|| "admin".to_owned()),
            mechanism: credential.mechanism,
        });
        Ok(Self { host: host.clone(), port: port.unwrap_or(DEFAULT_PORT), tls, login })
    }
}

/// Adds the scheme, and takes out the `appName=@account@` of Azure's connection strings, which is no credential.
fn usual_form(url: &str) -> String {
    let (address, options) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let is_app_name = |option: &&str| option.to_ascii_lowercase().starts_with("appname=@") && option.ends_with('@');
    let options = options.split('&').filter(|option| !is_app_name(option)).collect::<Vec<_>>().join("&");
    let scheme = if address.contains("://") { "" } else { "mongodb://" };
    format!("{scheme}{address}{}{options}", if options.is_empty() { "" } else { "?" })
}

impl Trust {
    /// Reads files.
    pub fn connector(&self) -> Result<TlsConnector> {
        let authorities = match &self.authority_file {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .map_err(|_| Error::new(ErrorKind::Invalid, "tlsCAFile is not a PEM file that this node can read"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))?;
        Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
    }
}
