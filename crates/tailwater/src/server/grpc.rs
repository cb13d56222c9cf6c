//! The gRPC listener: the public API and the node-to-node API on one port.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tailwater_client::wire::{MAX_REQUEST_BYTES, to_status};
use tailwater_model::Result;
use tailwater_proto::v1::admin_service_server::AdminServiceServer;
use tailwater_proto::v1::sql_service_server::SqlServiceServer;
use tailwater_sql::Access;
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::{Request, Status};

use super::Service;
use super::admin_service::Admin;
use super::listener::established;
use super::socket::ClientSlot;
use super::sql_service::Sql;

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let sockets = established(listener, service.tls.as_ref().map(|tls| tls.grpc.clone()));
    let sql = SqlServiceServer::new(Sql(service.node.clone())).max_decoding_message_size(MAX_REQUEST_BYTES);
    let admin = AdminServiceServer::new(Admin(service.node.clone()));
    let routes = service
        .node
        .peer_routes()
        .add_service(InterceptedService::new(sql, Gate(service.clone())))
        .add_service(InterceptedService::new(admin, Gate(service)));
    let served = Server::builder()
        .initial_stream_window_size(8 << 20)
        .initial_connection_window_size(64 << 20)
        .max_frame_size(1 << 20)
        .max_concurrent_streams(None)
        // Frees the snapshots and the slot of a client that vanished without closing.
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .http2_keepalive_timeout(Some(Duration::from_secs(60)))
        .add_routes(routes)
        .serve_with_incoming(ReceiverStream::new(sockets).map(Ok::<_, Infallible>));
    if let Err(cause) = served.await {
        tracing::error!("cannot serve gRPC: {cause}");
    }
}

/// Checks a public call's token and the limit on clients, before its message is read.
#[derive(Clone)]
struct Gate(Arc<Service>);

impl Gate {
    fn admit(&self, request: &Request<()>) -> Result<Access> {
        let access =
            self.0.tokens.bearer_access(request.metadata().get("authorization").map(|value| value.as_bytes()))?;
        if let Some(ClientSlot(slot)) = request.extensions().get()
            && slot.get().is_none()
        {
            // If another call on this connection came first, this permit goes straight back.
            let _ = slot.set(self.0.client_slot()?);
        }
        Ok(access)
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let access = self.admit(&request).map_err(to_status)?;
        request.extensions_mut().insert(access);
        Ok(request)
    }
}

/// What the gate granted.
pub fn access<T>(request: &Request<T>) -> Access {
    request.extensions().get().copied().unwrap_or(Access::ReadOnly)
}
