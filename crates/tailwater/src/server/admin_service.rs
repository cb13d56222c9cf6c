use std::sync::Arc;

use tailwater_client::wire::{encode_cluster_status, to_status};
use tailwater_model::{Error, ErrorKind};
use tailwater_proto::v1::admin_service_server::AdminService;
use tailwater_proto::v1::{
    DrainNodeRequest, DrainNodeResponse, GetClusterStatusRequest, GetClusterStatusResponse, RemoveNodeRequest,
    RemoveNodeResponse, UndrainNodeRequest, UndrainNodeResponse,
};
use tailwater_sql::Access;
use tonic::{Request, Response, Status};

use super::grpc::access;
use crate::node::Node;

type Answer<T> = Result<Response<T>, Status>;

pub struct Admin(pub Arc<Node>);

#[tonic::async_trait]
impl AdminService for Admin {
    async fn get_cluster_status(&self, _: Request<GetClusterStatusRequest>) -> Answer<GetClusterStatusResponse> {
        Ok(encode_cluster_status(self.0.cluster_status().await.map_err(to_status)?).into())
    }

    async fn drain_node(&self, request: Request<DrainNodeRequest>) -> Answer<DrainNodeResponse> {
        let request = with_full_access(request)?;
        self.0.drain(&request.node, request.keep_replicas).await.map_err(to_status)?;
        Ok(DrainNodeResponse {}.into())
    }

    async fn undrain_node(&self, request: Request<UndrainNodeRequest>) -> Answer<UndrainNodeResponse> {
        self.0.undrain(&with_full_access(request)?.node).await.map_err(to_status)?;
        Ok(UndrainNodeResponse {}.into())
    }

    async fn remove_node(&self, request: Request<RemoveNodeRequest>) -> Answer<RemoveNodeResponse> {
        self.0.remove(&with_full_access(request)?.node).await.map_err(to_status)?;
        Ok(RemoveNodeResponse {}.into())
    }
}

fn with_full_access<T>(request: Request<T>) -> Result<T, Status> {
    match access(&request) {
        Access::Full => Ok(request.into_inner()),
        Access::ReadOnly => Err(to_status(
            Error::new(ErrorKind::PermissionDenied, "a read-only token cannot change the cluster")
                .with_hint("Use the full token"),
        )),
    }
}
