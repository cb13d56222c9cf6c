//! The HTTP listener. The two probes are open, and every other path needs a token.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::listener::established;
use super::{Service, Socket};

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let sockets = Sockets(established(listener, service.tls.as_ref().map(|tls| tls.http.clone())));
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(other_path)
        .with_state(service);
    if let Err(cause) = axum::serve(sockets, routes).await {
        tracing::error!("cannot serve HTTP: {cause}");
    }
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    if service.node.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn other_path(State(service): State<Arc<Service>>, headers: HeaderMap) -> Response {
    match service.tokens.bearer_access(headers.get(AUTHORIZATION).map(HeaderValue::as_bytes)) {
        Ok(_) => (StatusCode::NOT_FOUND, "not found\n").into_response(),
        Err(error) => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], error.message + "\n").into_response(),
    }
}

struct Sockets(mpsc::Receiver<Socket>);

impl axum::serve::Listener for Sockets {
    type Io = Socket;
    type Addr = ();

    async fn accept(&mut self) -> (Socket, ()) {
        match self.0.recv().await {
            Some(socket) => (socket, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}
