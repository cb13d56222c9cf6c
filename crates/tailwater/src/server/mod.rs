//! A node's three listeners, and what they share: tokens, TLS and the limit on clients.

mod admin_service;
mod grpc;
mod hosts;
mod http;
mod listener;
mod socket;
mod sql_service;
mod tls;
mod tokens;

use std::sync::Arc;

use tailwater_model::limits::MAX_CLIENT_CONNECTIONS;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_sql::Statement;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;

pub use hosts::Hosts;
pub use listener::{HANDSHAKE_TIMEOUT, accept_forever};
pub use socket::Socket;
pub use tls::Tls;
pub use tokens::Tokens;

use crate::node::Node;

/// A long statement takes long to parse, and must not hold up the heartbeats that share its thread.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    if sql.len() < 16 << 10 { tailwater_sql::parse(sql) } else { block_in_place(|| tailwater_sql::parse(sql)) }
}

pub struct Listeners {
    pub grpc: TcpListener,
    pub postgres: TcpListener,
    pub http: TcpListener,
}

pub struct Service {
    pub node: Arc<Node>,
    pub tokens: Tokens,
    pub tls: Option<Tls>,
    hosts: Hosts,
    client_slots: Arc<Semaphore>,
}

impl Service {
    pub fn new(node: Arc<Node>, tokens: Tokens, tls: Option<Tls>, hosts: Hosts) -> Self {
        Self { node, tokens, tls, hosts, client_slots: Arc::new(Semaphore::new(MAX_CLIENT_CONNECTIONS)) }
    }

    /// Held by each gRPC or Postgres client from its login on. Other nodes and the probes take none.
    pub fn client_slot(&self) -> Result<OwnedSemaphorePermit> {
        self.client_slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!("a node is limited to {MAX_CLIENT_CONNECTIONS} client connections");
            Error::new(ErrorKind::LimitExceeded, message).with_hint("Close some, or connect to another node")
        })
    }

    /// Returns only if a listener fails.
    pub async fn serve(self, listeners: Listeners) -> Error {
        let service = Arc::new(self);
        let (name, ended) = tokio::select! {
            ended = tokio::spawn(grpc::serve(listeners.grpc, service.clone())) => ("gRPC", ended),
            ended = tokio::spawn(crate::postgres::serve(listeners.postgres, service.clone())) => ("Postgres", ended),
            ended = tokio::spawn(http::serve(listeners.http, service)) => ("HTTP", ended),
        };
        let cause = ended.err().map(|cause| format!(": {cause}")).unwrap_or_default();
        Error::new(ErrorKind::Internal, format!("the {name} listener stopped{cause}"))
    }
}
