//! The HTTP listener: the probes, the metrics and the console. All that tells of the cluster needs a token.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::listener::established;
use super::{Service, Socket};
use crate::console;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const FOREIGN_HOST: &str = "this node has no token, and does not go by the name in the Host header. \
                            Use its address, or add the name with --http-host\n";

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let sockets = Sockets(established(listener, service.tls.as_ref().map(|tls| tls.http.clone())));
    // Each layer covers the routes before it.
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .merge(console::routes(service.node.clone()))
        .fallback(async || (StatusCode::NOT_FOUND, "not found\n"))
        .layer(middleware::from_fn_with_state(service.clone(), check_token))
        .merge(console::assets())
        .layer(middleware::from_fn_with_state(service.clone(), check_host))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .layer(middleware::map_response(restrict))
        .with_state(service);
    if let Err(cause) = axum::serve(sockets, routes).await {
        tracing::error!("cannot serve HTTP: {cause}");
    }
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    if service.node.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn metrics(State(service): State<Arc<Service>>) -> Response {
    match service.node.metrics().await {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.message + "\n").into_response(),
    }
}

async fn check_token(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let access = service.tokens.bearer_access(request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes));
    let Err(error) = access else { return next.run(request).await };
    // The console's page holds no data, and asks for the token.
    let body = if request.uri().path() == "/" { console::page() } else { (error.message + "\n").into_response() };
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], body).into_response()
}

async fn check_host(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    match service.tokens.are_required() || host.is_some_and(|host| service.hosts.include(host)) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, FOREIGN_HOST).into_response(),
    }
}

async fn restrict(response: Response) -> impl IntoResponse {
    let headers =
        [(CONTENT_SECURITY_POLICY, console::POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    (headers, response)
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
