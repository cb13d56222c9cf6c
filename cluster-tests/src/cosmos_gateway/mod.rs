//! A stand-in for Cosmos DB for MongoDB, before a real `mongod` without TLS or access control.
//!
//! It behaves as Microsoft documents the service: old wire versions, a change stream for each physical partition
//! that takes one pipeline and has no deletes, and throttling. Logins, queries and writes go on to `mongod`, so that
//! SCRAM is checked by an implementation other than ours. Tests write to `mongod` directly.

mod change_log;
mod change_streams;
mod session;
mod throttle;
mod wire;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use bson::doc;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use self::change_streams::ChangeStreams;
pub use self::throttle::Throttle;
use crate::{Certificates, Mongo, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    V3_2,
    V3_6,
    V4_0,
    V4_2,
}

impl Api {
    fn wire_version(self) -> i32 {
        match self {
            Self::V3_2 => 2,
            Self::V3_6 => 6,
            Self::V4_0 => 7,
            Self::V4_2 => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Requests that were throttled, in any form.
    pub throttled: u64,
    /// Pages that have had to wait because of [`Gateway::hold_after`].
    pub held: u64,
    /// Documents and events in the pages of scans and change streams.
    pub documents: u64,
}

pub struct Gateway {
    shared: Arc<Shared>,
    port: Port,
    certificates: Option<Certificates>,
    /// Aborts the listener, and with it the connections, on drop.
    _listener: JoinSet<()>,
}

struct Shared {
    api: Api,
    upstream: String,
    settings: Mutex<Settings>,
    is_reachable: watch::Sender<bool>,
    /// How many more pages with documents may be sent.
    pages_left: watch::Sender<Option<u64>>,
    streams: tokio::sync::Mutex<ChangeStreams>,
}

struct Settings {
    throttle: Throttle,
    random: StdRng,
    max_page_documents: usize,
    /// The shard key and the number of physical partitions, by namespace.
    sharding: HashMap<String, (String, usize)>,
    counts: Counts,
}

impl Shared {
    fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap()
    }
}

impl Gateway {
    pub const USER: &str = "account";
    pub const PASSWORD: &str = "cHJpbWFyeSBrZXk+/w==";
    /// `mongod` cannot store an `_id` twice. In a sharded collection, a document with this field is shown with the
    /// field's value as its `_id`. Give it a real `_id` that sorts just after that.
    pub const SHOWN_ID: &str = "shownId";

    pub async fn start(mongo: &Mongo, api: Api) -> Self {
        Self::start_with(mongo, api, Some(Certificates::generate())).await
    }

    pub async fn start_without_tls(mongo: &Mongo, api: Api) -> Self {
        Self::start_with(mongo, api, None).await
    }

    async fn start_with(mongo: &Mongo, api: Api, certificates: Option<Certificates>) -> Self {
        if mongo.admin(doc! {"usersInfo": Self::USER}).await.get_array("users").expect("a list of users").is_empty() {
            mongo.admin(doc! {"createUser": Self::USER, "pwd": Self::PASSWORD, "roles": ["root"]}).await;
        }
        let settings = Settings {
            throttle: Throttle::default(),
            random: StdRng::seed_from_u64(16500),
            max_page_documents: usize::MAX,
            sharding: HashMap::new(),
            counts: Counts::default(),
        };
        let shared = Arc::new(Shared {
            api,
            upstream: mongo.address(0),
            settings: Mutex::new(settings),
            is_reachable: watch::Sender::new(true),
            pages_left: watch::Sender::new(None),
            streams: Default::default(),
        });
        let port = Port::reserve();
        let socket = TcpListener::bind(port.address()).await.expect("the gateway's port");
        let mut listener = JoinSet::new();
        listener.spawn(listen(socket, certificates.as_ref().map(acceptor), shared.clone()));
        Self { shared, port, certificates, _listener: listener }
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        self.port.to_string()
    }

    /// Without credentials.
    pub fn url(&self) -> String {
        let tls = self.certificates.as_ref().map(|files| format!("?tls=true&tlsCAFile={}", files.authority.display()));
        format!("mongodb://{}/{}", self.port, tls.unwrap_or_default())
    }

    pub fn authority(&self) -> &Path {
        &self.certificates.as_ref().expect("a gateway with TLS").authority
    }

    /// Gives a collection a shard key and several physical partitions. It must not have been watched yet.
    pub fn shard(&self, namespace: &str, key: &str, partitions: usize) {
        self.shared.settings().sharding.insert(namespace.to_owned(), (key.to_owned(), partitions));
    }

    pub fn throttle(&self, throttle: Throttle) {
        self.shared.settings().throttle = throttle;
    }

    /// While it is not, every connection is closed.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.shared.is_reachable.send_replace(is_reachable);
    }

    /// The most documents in a page, whatever is asked for.
    pub fn limit_pages(&self, documents: usize) {
        self.shared.settings().max_page_documents = documents;
    }

    /// Lets so many more pages of a scan or a change stream through, empty ones aside. Later ones wait for `None`.
    pub fn hold_after(&self, pages: Option<u64>) {
        self.shared.pages_left.send_replace(pages);
    }

    pub fn counts(&self) -> Counts {
        self.shared.settings().counts
    }
}

fn acceptor(files: &Certificates) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_file(&files.certificate).expect("a certificate");
    let key = PrivateKeyDer::from_pem_file(&files.key).expect("a key");
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("TLS versions");
    let config = config.with_no_client_auth().with_single_cert(vec![certificate], key);
    Arc::new(config.expect("a certificate with its key")).into()
}

async fn listen(socket: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let mut sessions = JoinSet::new();
    while let Ok((client, _)) = socket.accept().await {
        while sessions.try_join_next().is_some() {}
        let (tls, shared, mut is_reachable) = (tls.clone(), shared.clone(), shared.is_reachable.subscribe());
        let session = async move {
            client.set_nodelay(true)?;
            match tls {
                Some(tls) => session::serve(tls.accept(client).await?, shared).await,
                None => session::serve(client, shared).await,
            }
        };
        sessions.spawn(async move {
            tokio::select! {
                biased;
                _ = is_reachable.wait_for(|is_reachable| !is_reachable) => {}
                _ = session => {}
            }
        });
    }
}
