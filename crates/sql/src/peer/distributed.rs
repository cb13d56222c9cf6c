//! Teaches `datafusion-distributed` our scans, our nodes and our connections.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_trait::async_trait;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt, NetworkBoundaryExt,
    RouteTasksEvent, RouteTasksEventResponse, SessionStateBuilderExt, Stage, Worker, WorkerChannel, WorkerQueryContext,
    WorkerResolver,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tailwater_model::{NodeId, Peer, codec};
use tailwater_proto::to_status;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::{Service, ServiceExt};
use url::Url;

use super::guard::guard_stage;
use super::{Lease, Node, Source};
use crate::Engine;
use crate::error::carry;
use crate::executor::lost_task;
use crate::plan::configure;
use crate::scan::{Scan, ScanExec};

/// The library removes a network boundary with one task on each side, which would bring the whole scan here.
pub(crate) const TASKS_PER_SCAN: usize = 2;
const MAX_TASKS_PER_STAGE: usize = 64;
const CONNECTION_BUFFER_BYTES: usize = 4 << 20;

/// Makes the builder's plans run in stages, each on the node that has its rows.
pub(crate) fn distribute(builder: SessionStateBuilder, node: &Arc<Node>) -> Result<SessionStateBuilder> {
    builder
        .with_distributed_planner()
        .with_distributed_user_codec(Cluster(Arc::clone(node)))
        .with_distributed_channel_resolver(Cluster(Arc::clone(node)))
        .with_distributed_worker_resolver(Cluster(Arc::clone(node)))
        .with_distributed_desired_task_count_handler(task_count)
        .with_distributed_route_tasks_handler(route)
        .with_distributed_max_tasks_per_stage(MAX_TASKS_PER_STAGE)?
        .with_distributed_worker_connection_buffer_budget_bytes(CONNECTION_BUFFER_BYTES)
}

/// The service that runs other nodes' stages here.
pub(super) fn task_service(
    engine: &Engine,
) -> impl Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send>
+ NamedService
+ Clone
+ Send
+ Sync
+ use<> {
    let (node, state) = (Arc::clone(&engine.node), &engine.planner.distributed.state);
    let execution = state.config_options().execution.clone();
    let session = move |context: WorkerQueryContext| {
        let mut builder = configure(context.builder)
            .with_distributed_worker_plan_rewrite_handler(guard_stage)
            .with_distributed_user_codec(Cluster(Arc::clone(&node)))
            .with_distributed_channel_resolver(Cluster(Arc::clone(&node)));
        builder.config().get_or_insert_default().options_mut().execution = execution.clone();
        std::future::ready(Ok(builder.build()))
    };
    let worker = Worker::from_session_builder(session).with_runtime_env(Arc::clone(state.runtime_env()));
    OnQueryThreads { service: worker.into_worker_server(), runtime: engine.executor.handle().clone() }
}

fn task_count(event: DesiredTaskCountEvent<'_>) -> Option<Result<DesiredTaskCountEventResponse>> {
    let tasks = if event.plan.downcast_ref::<ScanExec>()?.lookups().is_some() { 1 } else { TASKS_PER_SCAN };
    Some(Ok(DesiredTaskCountEventResponse::desired(tasks)))
}

/// Puts a stage's tasks on the nodes that hold its rows.
fn route(event: RouteTasksEvent<'_>) -> Option<Result<RouteTasksEventResponse>> {
    let homes = homes(event.plan);
    let url = |task: usize| match homes.get(task * homes.len() / event.task_count) {
        Some(home) => Ok(home.clone()),
        None => Err(internal_datafusion_err!("a stage has no node to run on")),
    };
    Some((0..event.task_count).map(url).collect::<Result<_>>().map(RouteTasksEventResponse::new))
}

/// Where a stage should run: on one node, or for a union on one for each branch, since its tasks go to them in order.
/// A stage that scans nothing follows its inputs.
fn homes(plan: &Arc<dyn ExecutionPlan>) -> Vec<Url> {
    if let Some(lease) = plan.downcast_ref::<ScanExec>().and_then(|scan| scan.source.lease()) {
        return address(&lease.holder).into_iter().collect();
    }
    if let Some(Stage::Remote(input)) = plan.as_network_boundary().map(|boundary| boundary.input_stage()) {
        return input.workers.clone();
    }
    let mut children = plan.children().into_iter().map(homes).filter(|homes| !homes.is_empty());
    if plan.name().ends_with("UnionExec") {
        children.map(|mut homes| homes.swap_remove(0)).collect()
    } else {
        // A join's last input is the one that it streams. The other is sent to it.
        children.next_back().unwrap_or_default()
    }
}

/// The library names a node by URL. Ours carries the node's id too, as every call must.
fn address(peer: &Peer) -> Option<Url> {
    Url::parse_with_params("tailwater://node", [("id", peer.id.0.to_string()), ("address", peer.address.clone())]).ok()
}

fn peer_at(url: &Url) -> Option<Peer> {
    let mut values = url.query_pairs().map(|(_, value)| value);
    Some(Peer { id: NodeId(values.next()?.parse().ok()?), address: values.next()?.into_owned() })
}

struct Cluster(Arc<Node>);

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cluster")
    }
}

/// Tasks go where their leases are, so there is no list to choose from.
impl WorkerResolver for Cluster {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl ChannelResolver for Cluster {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let peer = peer_at(url).ok_or_else(|| internal_datafusion_err!("{url} is not a node"))?;
        let channel = self.0.channel(&peer).map_err(carry)?.map_response(|response| response.map(Body::new));
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel)))
    }
}

impl PhysicalExtensionCodec for Cluster {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (scan, lease): (Scan, Lease) = codec::decode(bytes).map_err(carry)?;
        Ok(Arc::new(ScanExec::new(scan, Source::Leased(lease), Arc::clone(&self.0))))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let leased = plan.downcast_ref::<ScanExec>().and_then(|exec| Some((&exec.scan, exec.source.lease()?)));
        let leased =
            leased.ok_or_else(|| internal_datafusion_err!("{} cannot be sent to another node", plan.name()))?;
        codec::encode_into(&leased, bytes);
        Ok(())
    }
}

/// Handles each call on the query threads, so that the tasks which it starts run there too.
#[derive(Clone)]
struct OnQueryThreads<S> {
    service: S,
    runtime: Handle,
}

impl<S: NamedService> NamedService for OnQueryThreads<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<http::Request<Body>> for OnQueryThreads<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<S::Response, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let handling = AbortOnDropHandle::new(self.runtime.spawn(self.service.call(request)));
        handling.unwrap_or_else(|cause| Ok(to_status(lost_task(cause)).into_http())).boxed()
    }
}
