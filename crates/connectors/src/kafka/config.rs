//! A location's options, as librdkafka's settings.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rdkafka::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tailwater_model::{Result, is_loopback};
use url::Url;

use super::invalid;
use crate::Connection;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// OpenSSL would look for these where it was built, which need not be where this machine keeps them.
static SYSTEM_AUTHORITIES: LazyLock<String> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs.iter().map(pem).collect());

/// How to reach the brokers and log in, for a consumer or a producer. It checks the options and does not connect.
pub fn client_config(connection: &Connection) -> Result<ClientConfig> {
    let options = &connection.options;
    options.allow_only(
        &["sasl_mechanism", "tls", "tls_ca"],
        "SOURCE, BROKERS, USER, PASSWORD, SASL_MECHANISM, TLS and TLS_CA",
    )?;
    let (brokers, all_local) = brokers(&connection.url)?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("client.id", "tailwater").set("enable.metrics.push", "false");
    config.set("socket.keepalive.enable", "true").set("reconnect.backoff.max.ms", "1000");

    let authority = options.get("tls_ca");
    let tls = options.flag("tls")?.unwrap_or(!all_local || authority.is_some());
    if tls {
        config.set("ssl.endpoint.identification.algorithm", "https");
        let authorities = authority.map_or_else(|| Ok(SYSTEM_AUTHORITIES.clone()), private_authorities)?;
        if !authorities.is_empty() {
            config.set("ssl.ca.pem", authorities);
        }
    }
    let protocol = match (log_in(connection, &mut config)?, tls) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    config.set("security.protocol", protocol);
    Ok(config)
}

/// The list as librdkafka takes it, and whether every broker in it is on this machine.
fn brokers(list: &str) -> Result<(String, bool)> {
    let malformed = || {
        invalid("BROKERS is not a list of hosts and ports")
            .with_hint("Write BROKERS = 'a:9092,b:9092', with no scheme, and give a login as USER and PASSWORD")
    };
    let (mut brokers, mut all_local) = (Vec::new(), true);
    for broker in list.split([',', ' ', '\n', '\r', '\t']).filter(|broker| !broker.is_empty()) {
        let url = Url::parse(&format!("kafka://{broker}")).ok().filter(|_| !broker.contains(['@', '/', '?', '#']));
        let url = url.ok_or_else(malformed)?;
        let host = url.host().ok_or_else(malformed)?;
        all_local &= is_loopback(&host.to_string());
        brokers.push(format!("{host}:{}", url.port().unwrap_or(9092)));
    }
    if brokers.is_empty() { Err(malformed()) } else { Ok((brokers.join(","), all_local)) }
}

/// Whether there is a login.
fn log_in(connection: &Connection, config: &mut ClientConfig) -> Result<bool> {
    let mechanism = connection.options.get("sasl_mechanism");
    let (user, password) = match (&connection.user, &connection.password, mechanism) {
        (None, None, None) => return Ok(false),
        (Some(user), Some(password), _) => (user, password.expose()),
        _ => return Err(invalid("a login to Kafka needs both USER and PASSWORD")),
    };
    if [user, password].iter().any(|text| text.is_empty() || text.contains('\0')) {
        return Err(invalid("USER and PASSWORD can neither be empty nor hold a NUL character"));
    }
    let mechanism = mechanism.unwrap_or(MECHANISMS[0]).trim().replace('_', "-").to_ascii_uppercase();
    if !MECHANISMS.contains(&mechanism.as_str()) {
        return Err(invalid("SASL_MECHANISM must be 'PLAIN', 'SCRAM-SHA-256' or 'SCRAM-SHA-512'"));
    }
    config.set("sasl.mechanism", mechanism).set("sasl.username", user).set("sasl.password", password);
    Ok(true)
}

/// `TLS_CA` is PEM text, or the path of a PEM file.
fn private_authorities(given: &str) -> Result<String> {
    let certificates: Option<Vec<_>> = if given.contains("-----BEGIN") {
        CertificateDer::pem_slice_iter(given.as_bytes()).map(Result::ok).collect()
    } else if std::path::Path::new(given).is_file() {
        CertificateDer::pem_file_iter(given).ok().and_then(|file| file.map(Result::ok).collect())
    } else {
        None
    };
    match certificates {
        Some(certificates) if !certificates.is_empty() => Ok(certificates.iter().map(pem).collect()),
        _ => Err(invalid("TLS_CA holds no certificate")
            .with_hint("Give the authority's certificate as PEM text, or the path of a PEM file that every node has")),
    }
}

fn pem(certificate: &CertificateDer) -> String {
    let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}
