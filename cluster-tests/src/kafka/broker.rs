//! A broker that only serves, for what the mock cluster cannot show: aborted and open transactions, holes, added
//! partitions, TLS and logins. Tests write its logs directly.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::protocol::{Conversation, State};
use super::{Log, Topic};
use crate::Certificates;

/// What a client must get past.
#[derive(Default)]
pub struct Guards<'a> {
    pub tls: Option<&'a Certificates>,
    /// User and password, for `PLAIN` and `SCRAM-SHA-512`.
    pub login: Option<(&'a str, &'a str)>,
}

pub struct Broker {
    state: Arc<Mutex<State>>,
    connections: Arc<AtomicUsize>,
    listening: JoinHandle<()>,
}

impl Broker {
    pub async fn start() -> Self {
        Self::guarded(Guards::default()).await
    }

    pub async fn guarded(guards: Guards<'_>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let state = Arc::new(Mutex::new(State {
            port: listener.local_addr().expect("an address").port(),
            cluster_id: format!("{:016x}", rand::random::<u64>()),
            login: guards.login.map(|(user, password)| (user.to_owned(), password.to_owned())),
            topics: HashMap::new(),
            before_next_fetch: None,
        }));
        let connections = Arc::new(AtomicUsize::new(0));
        let listening = tokio::spawn(listen(listener, guards.tls.map(acceptor), state.clone(), connections.clone()));
        Self { state, connections, listening }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.state.lock().unwrap().port)
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    pub fn topics<T>(&self, change: impl FnOnce(&mut HashMap<String, Topic>) -> T) -> T {
        change(&mut self.state.lock().unwrap().topics)
    }

    /// It takes the place of any topic of its name.
    pub fn put_topic(&self, name: &str, topic: Topic) {
        self.topics(|topics| topics.insert(name.to_owned(), topic));
    }

    pub fn log(&self, topic: &str, partition: usize, change: impl FnOnce(&mut Log)) {
        self.topics(|topics| change(&mut topics.get_mut(topic).expect("the topic").partitions[partition]));
    }

    /// Makes a change in the middle of a read: after it has asked for the offsets.
    pub fn before_next_fetch(&self, change: impl FnOnce(&mut HashMap<String, Topic>) + Send + 'static) {
        self.state.lock().unwrap().before_next_fetch = Some(Box::new(change));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

fn acceptor(certificates: &Certificates) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_file(&certificates.certificate).expect("a certificate")];
    let key = PrivateKeyDer::from_pem_file(&certificates.key).expect("a key");
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
    TlsAcceptor::from(Arc::new(config.expect("TLS")))
}

async fn listen(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<Mutex<State>>, count: Arc<AtomicUsize>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        count.fetch_add(1, Ordering::Relaxed);
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            match tls {
                Some(tls) => serve(tls.accept(socket).await?, &state).await,
                None => serve(socket, &state).await,
            }
        });
    }
}

async fn serve(mut socket: impl AsyncRead + AsyncWrite + Unpin, state: &Mutex<State>) -> std::io::Result<()> {
    let mut conversation = Conversation::default();
    loop {
        // The start of a TLS handshake reads as a length of hundreds of megabytes.
        let len @ ..0x10_0000 = socket.read_u32().await? else { return Ok(()) };
        let mut request = vec![0; len as usize];
        socket.read_exact(&mut request).await?;
        let Some(reply) = conversation.answer(&mut state.lock().unwrap(), &request) else { return Ok(()) };
        socket.write_all(&[&(reply.len() as u32).to_be_bytes()[..], &reply].concat()).await?;
        socket.flush().await?;
    }
}
