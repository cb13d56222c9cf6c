//! Where an account is, and how to be sure of that.

use std::path::PathBuf;

use mongodb::options::{AuthMechanism, HostInfo, ServerAddress, Tls};
use rustls::pki_types::ServerName;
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
        crate::tls::verifying(self.authority_file.as_deref()).ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "there is no certificate authority to verify Cosmos DB with")
                .with_hint("tlsCAFile must be a PEM file that every node can read")
        })
    }
}
