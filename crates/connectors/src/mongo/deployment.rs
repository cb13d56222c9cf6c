//! Connecting to a replica set or a sharded cluster.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bson::{Document, doc};
use mongodb::options::{
    AuthMechanism, ClientOptions, ConnectionString, HostInfo, ReadPreference, SelectionCriteria, ServerAddress, Tls,
};
use mongodb::{Client, ServerType};
use tailwater_model::{Error, ErrorKind, Result, is_loopback};

use super::errors::classify;
use super::shared::Hubs;
use crate::Connection;

/// Soon enough for `retrying` to show, and no harm in an election: an unreachable source is retried without end.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// Where the role cannot watch a database, each feed waits on a connection of its own.
const MAX_CONNECTIONS: u32 = 2048;
const SECRET_OPTIONS: [&str; 3] = ["tlscertificatekeyfilepassword", "proxypassword", "authmechanismproperties"];

pub(crate) const PRIMARY: SelectionCriteria = SelectionCriteria::ReadPreference(ReadPreference::Primary);

pub(crate) struct Deployment {
    pub client: Client,
    /// The URL's read preference, for loads and feeds.
    pub reads: SelectionCriteria,
    /// Whether the URL names one member and forbids going to others.
    pub is_direct: bool,
    pub(super) hubs: Hubs,
}

/// The server that a cursor lives on.
pub(crate) struct Member {
    pub criteria: SelectionCriteria,
    pub is_router: bool,
    pub is_secondary: bool,
}

impl Deployment {
    pub async fn connect(connection: &Connection) -> Result<Arc<Self>> {
        let mut options = ClientOptions::parse(parse_url(connection)?).await.map_err(classify)?;
        options.app_name.get_or_insert_with(|| "tailwater".to_owned());
        options.server_selection_timeout.get_or_insert(SELECTION_TIMEOUT);
        options.max_pool_size.get_or_insert(MAX_CONNECTIONS);
        let reads = options.selection_criteria.clone().unwrap_or(PRIMARY);
        let is_direct = options.direct_connection == Some(true);
        Ok(Arc::new(Self {
            client: Client::with_options(options).map_err(classify)?,
            reads,
            is_direct,
            hubs: Hubs::default(),
        }))
    }

    pub async fn hello(&self) -> Result<Document> {
        let admin = self.client.database("admin");
        admin.run_command(doc! { "hello": 1 }).selection_criteria(self.reads.clone()).await.map_err(classify)
    }

    /// Chooses a server to read from, and a way to reach that same one again.
    pub async fn choose_member(&self) -> Result<Member> {
        let hello = self.hello().await?;
        let is_router = is_router(&hello);
        let criteria = if is_router {
            let chosen = OnceLock::new();
            SelectionCriteria::Predicate(Arc::new(move |server| {
                server.server_type() == ServerType::Mongos
                    && chosen.get_or_init(|| server.address().clone()) == server.address()
            }))
        } else if self.is_direct || self.reads == PRIMARY {
            // After an election the cursor is not found, and is opened again on the new primary.
            PRIMARY
        } else {
            let address = ServerAddress::parse(hello.get_str("me").unwrap_or_default()).map_err(classify)?;
            SelectionCriteria::Predicate(Arc::new(move |server| *server.address() == address))
        };
        Ok(Member { criteria, is_router, is_secondary: hello.get_bool("secondary").unwrap_or(false) })
    }
}

pub(super) fn is_router(hello: &Document) -> bool {
    hello.get_str("msg").is_ok_and(|message| message == "isdbgrid")
}

/// The location's URL with its login and the default for TLS filled in. No error repeats the URL.
pub(crate) fn parse_url(connection: &Connection) -> Result<ConnectionString> {
    let invalid = |message: String, hint: &str| Error::new(ErrorKind::Invalid, message).with_hint(hint);
    let example = "A URL looks like 'mongodb://host:27017/?replicaSet=rs0' or 'mongodb+srv://cluster.example.com/'";
    let (scheme, rest) = connection.url.trim().split_once("://").unwrap_or_default();
    let options = rest.split_once('?').map_or("", |(_, options)| options).to_ascii_lowercase();
    if rest.contains('@') || SECRET_OPTIONS.iter().any(|secret| options.contains(secret)) {
        return Err(invalid(
            "the URL holds credentials, and URLs are shown in information_schema.locations".to_owned(),
            "Take them out of the URL and give USER = '…', PASSWORD = '…'. Any other @ is written %40",
        ));
    }
    if connection.user.is_some() != connection.password.is_some() {
        return Err(invalid("a location needs both USER and PASSWORD, or neither".to_owned(), "Give the missing one"));
    }
    // The driver ignores authSource in a URL that has no user.
    let login = if connection.user.is_some() { "user:password@" } else { "" };
    let mut url = ConnectionString::parse(format!("{scheme}://{login}{rest}"))
        .map_err(|cause| invalid(format!("the URL is not valid: {}", cause.kind), example))?;
    if let Some(credential) = &mut url.credential {
        if !matches!(credential.mechanism, None | Some(AuthMechanism::ScramSha1 | AuthMechanism::ScramSha256)) {
            return Err(invalid("only SCRAM logins are supported".to_owned(), "Take authMechanism out of the URL"));
        }
        credential.username = connection.user.clone();
        credential.password = connection.password.as_ref().map(|password| password.expose().to_owned());
    }
    if url.load_balanced == Some(true) {
        return Err(invalid("loadBalanced=true is not supported".to_owned(), "Name the mongos routers in the URL"));
    }
    let is_local = matches!(&url.host_info, HostInfo::HostIdentifiers(hosts) if hosts.iter().all(is_here));
    if url.tls.is_none() && !is_local {
        url.tls = Some(Tls::Enabled(Default::default()));
    }
    Ok(url)
}

fn is_here(address: &ServerAddress) -> bool {
    match address {
        ServerAddress::Tcp { host, .. } => is_loopback(host),
        _ => true,
    }
}
