//! The gRPC listener: the public API and the node-to-node API on one port.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tailwater_client::wire::{MAX_REQUEST_BYTES, to_status};
use tailwater_model::Result;
use tailwater_proto::v1::admin_service_server::{self, AdminServiceServer};
use tailwater_proto::v1::sql_service_server::{self, SqlServiceServer};
use tailwater_sql::Access;
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::{Request, Status};
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};

use super::Service;
use super::admin_service::Admin;
use super::listener::established;
use super::socket::ClientSlot;
use super::sql_service::Sql;

const HEALTH_INTERVAL: Duration = Duration::from_millis(100);
/// Its request is a service's name.
const MAX_HEALTH_REQUEST_BYTES: usize = 1 << 10;

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let sockets = established(listener, service.tls.as_ref().map(|tls| tls.grpc.clone()));
    let sql = SqlServiceServer::new(Sql(service.node.clone())).max_decoding_message_size(MAX_REQUEST_BYTES);
    let admin = AdminServiceServer::new(Admin(service.node.clone()));
    let (reporter, health) = health_reporter();
    let reflection_v1 = reflection().build_v1().expect("descriptors that the build made");
    let reflection_v1alpha = reflection().build_v1alpha().expect("descriptors that the build made");
    let gate = Gate(service.clone());
    let routes = service
        .node
        .peer_routes()
        .add_service(InterceptedService::new(sql, gate.clone()))
        .add_service(InterceptedService::new(admin, gate.clone()))
        .add_service(InterceptedService::new(reflection_v1, gate.clone()))
        .add_service(InterceptedService::new(reflection_v1alpha, gate))
        // Like the HTTP probes, it needs no token.
        .add_service(health.max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES));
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
    tokio::select! {
        biased;
        never = report_health(reporter, &service) => match never {},
        served = served => if let Err(cause) = served {
            tracing::error!("cannot serve gRPC: {cause}");
        },
    }
}

/// Describes the public API, and not the one between nodes.
fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(tailwater_proto::v1::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

/// Keeps the health service saying what `/readyz` says.
async fn report_health(reporter: HealthReporter, service: &Service) -> Infallible {
    let mut reported = None;
    loop {
        let status = if service.node.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for name in ["", sql_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME] {
                reporter.set_service_status(name, status).await;
            }
        }
        tokio::time::sleep(HEALTH_INTERVAL).await;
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
