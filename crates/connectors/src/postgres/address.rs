//! A location's URL.

use percent_encoding::percent_decode_str;
use tailwater_model::{Error, ErrorKind, Result, Secret, is_loopback};
use url::Url;

use crate::Connection;

const DEFAULT_PORT: u16 = 5432;
const EXAMPLE: &str = "A URL looks like 'postgres://host:5432/database', and may have sslmode and sslrootcert";

pub(super) struct Address {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: Option<Secret>,
    pub tls: bool,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub authorities: Option<String>,
}

impl Address {
    /// No error repeats the URL.
    pub fn parse(connection: &Connection) -> Result<Self> {
        let invalid = |message: &str, hint: &str| Error::new(ErrorKind::Invalid, message).with_hint(hint);
        let holds_password = || {
            invalid(
                "the URL holds a password, and URLs are shown in information_schema.locations",
                "Take it out of the URL and give USER = '…', PASSWORD = '…'. Any other @ is written %40",
            )
        };
        connection.options.allow_only(&["tls"], "SOURCE, URL, USER, PASSWORD and TLS")?;
        let url =
            Url::parse(connection.url.trim()).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let url = url.ok_or_else(|| invalid("the URL is not valid", EXAMPLE))?;
        // An unescaped / ? or # in a password moves the rest of it, and the @, behind the host.
        if url.password().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(holds_password());
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let host = decode(url.host_str().unwrap_or_default().trim_matches(['[', ']']));
        if host.is_empty() || host.contains([',', '/']) {
            return Err(invalid("the URL must name one host", EXAMPLE));
        }
        let (mut tls, mut authorities, mut user) = (None, None, decode(url.username()));
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("sslmode", "disable") => tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => tls = Some(true),
                ("sslmode", _) => {
                    return Err(invalid(
                        "TLS is either verified or off",
                        "Give sslmode=verify-full or sslmode=disable",
                    ));
                }
                ("sslrootcert", "system") => tls = tls.or(Some(true)),
                ("sslrootcert", _) => (tls, authorities) = (tls.or(Some(true)), Some(value.into_owned())),
                ("user", _) => user = value.into_owned(),
                ("password" | "sslpassword", _) => return Err(holds_password()),
                _ => return Err(invalid("the URL has an unknown parameter", EXAMPLE)),
            }
        }
        let user = connection.user.clone().unwrap_or(user);
        if user.is_empty() {
            return Err(invalid("a Postgres location needs a USER", "Give USER = '…', PASSWORD = '…'"));
        }
        let database = Some(decode(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty());
        let is_local = is_loopback(&host);
        Ok(Self {
            host,
            port: url.port().unwrap_or(DEFAULT_PORT),
            database: database.unwrap_or_else(|| user.clone()),
            user,
            password: connection.password.clone(),
            tls: connection.options.flag("tls")?.or(tls).unwrap_or(!is_local),
            authorities,
        })
    }
}
