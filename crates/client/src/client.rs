use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use prost::Message;
use tailwater_model::{ClusterStatus, Error, ErrorKind, Result};
use tailwater_proto::v1;
use tailwater_proto::v1::admin_service_client::AdminServiceClient;
use tailwater_proto::v1::sql_service_client::SqlServiceClient;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::deadline::Deadline;
use crate::{ClientOptions, Output, Request, Results, wire};

const DEFAULT_RETRY_WINDOW: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A connection to a cluster. Clones share it, and any number of calls can run at once.
///
/// A call that loses its node, or finds no leader, moves on to the next address under the same request id.
/// Dropping a call's future cancels its statement.
#[derive(Clone)]
pub struct Client {
    servers: Arc<[Server]>,
    /// The server that calls go to first.
    current: Arc<AtomicUsize>,
    retry_window: Duration,
    timeout: Option<Duration>,
}

#[derive(Clone)]
struct Server {
    address: Arc<str>,
    channel: Channel,
    authorization: Option<AsciiMetadataValue>,
}

impl Client {
    /// Fails at once if none of the servers can be reached.
    pub async fn connect(options: ClientOptions) -> Result<Self> {
        // With two providers linked, rustls picks neither by itself. One that the program chose stays.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let authorization = options.authorization()?;
        let (mut servers, mut failures, mut current) = (Vec::new(), Vec::new(), None);
        for address in options.servers.iter().map(|address| address.trim()) {
            let endpoint = options.endpoint(address)?;
            let mut channel = None;
            if current.is_none() {
                match endpoint.connect().await {
                    Ok(connected) => (channel, current) = (Some(connected), Some(servers.len())),
                    Err(cause) => failures.push(wire::unreachable(address, &wire::root_cause(&cause)).message),
                }
            }
            let channel = channel.unwrap_or_else(|| endpoint.connect_lazy());
            servers.push(Server { address: address.into(), channel, authorization: authorization.clone() });
        }
        match current {
            Some(current) => Ok(Self {
                servers: servers.into(),
                current: Arc::new(current.into()),
                retry_window: DEFAULT_RETRY_WINDOW,
                timeout: None,
            }),
            None if failures.is_empty() => Err(Error::new(ErrorKind::Invalid, "no server address was given")),
            None => Err(Error::new(ErrorKind::Unavailable, failures.join("; "))),
        }
    }

    /// How long a call goes on trying after its first failure. With zero, each address is tried once.
    pub fn with_retry_window(self, retry_window: Duration) -> Self {
        Self { retry_window, ..self }
    }

    /// Bounds each call, with its retries and the reading of its rows. By default there is no bound.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Runs the statements and collects the last one's result. A failure part-way through the rows is retried.
    pub async fn execute(&self, request: impl Into<Request>) -> Result<Output> {
        let (message, deadline) = &self.prepare(request.into())?;
        let attempt = |server: Server| async move { Output::collect(server.start(message, *deadline).await?).await };
        deadline.bound(self.retrying(attempt)).await
    }

    /// Runs the statements and returns the last one's rows as JSON objects.
    pub async fn rows(&self, request: impl Into<Request>) -> Result<Vec<serde_json::Value>> {
        self.execute(request).await?.rows()
    }

    /// Runs the statements and streams their results. Once rows have come, a failure is the caller's to retry.
    pub async fn query(&self, request: impl Into<Request>) -> Result<Results> {
        let (message, deadline) = &self.prepare(request.into())?;
        deadline.bound(self.retrying(|server| async move { server.start(message, *deadline).await })).await
    }

    fn prepare(&self, request: Request) -> Result<(v1::ExecuteRequest, Deadline)> {
        let deadline = Deadline::after(request.timeout.or(self.timeout));
        let message = request.into_message();
        if message.encoded_len() > wire::MAX_REQUEST_BYTES {
            return Err(wire::statement_too_large());
        }
        Ok((message, deadline))
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        let call = |mut admin: Admin, request| async move { admin.get_cluster_status(request).await };
        wire::decode_cluster_status(self.administer(v1::GetClusterStatusRequest {}, call).await?)
    }

    /// Returns when every replica and leader has moved off the node.
    pub async fn drain(&self, node: &str) -> Result<()> {
        self.drain_node(node, false).await
    }

    /// Returns when the node leads nothing. It keeps its replicas and its votes, as suits a short absence.
    pub async fn drain_keeping_replicas(&self, node: &str) -> Result<()> {
        self.drain_node(node, true).await
    }

    async fn drain_node(&self, node: &str, keep_replicas: bool) -> Result<()> {
        let call = |mut admin: Admin, request| async move { admin.drain_node(request).await };
        self.administer(v1::DrainNodeRequest { node: node.to_owned(), keep_replicas }, call).await.map(drop)
    }

    /// Lets a drained node take work again.
    pub async fn undrain(&self, node: &str) -> Result<()> {
        let call = |mut admin: Admin, request| async move { admin.undrain_node(request).await };
        self.administer(v1::UndrainNodeRequest { node: node.to_owned() }, call).await.map(drop)
    }

    /// Forgets a dead node.
    pub async fn remove(&self, node: &str) -> Result<()> {
        let call = |mut admin: Admin, request| async move { admin.remove_node(request).await };
        self.administer(v1::RemoveNodeRequest { node: node.to_owned() }, call).await.map(drop)
    }

    async fn administer<M: Clone, T, F>(&self, message: M, call: impl Fn(Admin, tonic::Request<M>) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let answer = self.retrying(|server| {
            let answer = call(Admin::new(server.channel.clone()), server.request(message.clone()));
            async move { server.accept(answer.await) }
        });
        Deadline::after(self.timeout).bound(answer).await
    }

    async fn retrying<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn(Server) -> F) -> Result<T> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        let mut index = self.current.load(Ordering::Relaxed);
        let mut untried = self.servers.len();
        loop {
            let error = match attempt(self.servers[index].clone()).await {
                Err(error) if error.is_transient() => error,
                answer => return answer,
            };
            index = (index + 1) % self.servers.len();
            self.current.store(index, Ordering::Relaxed);
            let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            untried -= 1;
            if untried == 0 {
                if failing_for >= self.retry_window {
                    return Err(error);
                }
                tokio::time::sleep(pause).await;
                (pause, untried) = ((pause * 2).min(LONGEST_PAUSE), self.servers.len());
            }
        }
    }
}

type Admin = AdminServiceClient<Channel>;

impl Server {
    fn request<M>(&self, message: M) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        request
    }

    fn accept<T>(&self, answer: Result<Response<T>, Status>) -> Result<T> {
        answer.map(Response::into_inner).map_err(|status| wire::from_status(&self.address, &status))
    }

    async fn start(&self, message: &v1::ExecuteRequest, deadline: Deadline) -> Result<Results> {
        let answer = SqlServiceClient::new(self.channel.clone()).execute(self.request(message.clone())).await;
        Results::start(&self.address, self.accept(answer)?, deadline).await
    }
}
