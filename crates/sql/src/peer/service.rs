//! What other nodes call. Every call is answered at once, and its work is done inside the stream of frames.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tailwater_model::{Error, ErrorKind, Result, codec};
use tailwater_proto::node::query_frame::Content;
use tailwater_proto::node::query_service_server::{QueryService, QueryServiceServer};
use tailwater_proto::node::{QueryFrame, QueryRequest};
use tailwater_proto::{MAX_PEER_MESSAGE_BYTES, from_status, to_status};
use tokio::time::timeout;
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status, Streaming};

use super::distributed;
use super::wire::{self, HEARTBEAT, SILENCE};
use crate::plain::write;
use crate::query::{self, Rows};
use crate::statement::Command;
use crate::{Engine, Statement};

type Frames = BoxStream<'static, Result<QueryFrame, Status>>;

pub(crate) fn add_services(engine: &Arc<Engine>, routes: &mut RoutesBuilder) {
    let queries =
        QueryServiceServer::new(Service(Arc::clone(engine))).max_decoding_message_size(MAX_PEER_MESSAGE_BYTES);
    routes.add_service(queries).add_service(distributed::task_service(engine));
}

struct Service(Arc<Engine>);

#[tonic::async_trait]
impl QueryService for Service {
    type ForwardStream = Frames;
    type PinStream = Frames;
    type ScanStream = Frames;

    async fn forward(&self, request: Request<QueryRequest>) -> Result<Response<Frames>, Status> {
        let engine = Arc::clone(&self.0);
        respond(async move {
            let wire::Forward { text, parameters, max_staleness, request } = codec::decode(&request.get_ref().payload)?;
            let parsed = engine.brief_executor.run(async move { crate::parse(&text) }).await?.pop();
            let bind = |query| query::Request::new(query, wire::decode_parameters(&parameters)?, max_staleness);
            match (parsed, request) {
                (Some(Statement(Command::Query(query))), None) => {
                    let query::Answer { notices, schema, batches } =
                        query::run_forwarded(&engine, &bind(query)?).await?;
                    let schema = wire::encode_batch(&RecordBatch::new_empty(schema))?;
                    Ok(header(&wire::Forwarded { notices, schema }).chain(rows(batches)).boxed())
                }
                (Some(Statement(Command::Write(statement))), Some(id)) => {
                    let request = bind(Arc::clone(&statement.query))?;
                    Ok(header(&write::run_here(&engine, &statement, &request, id).await?).boxed())
                }
                _ => Err(Error::new(ErrorKind::Invalid, "a statement of this kind cannot be forwarded")),
            }
        })
    }

    async fn pin(&self, request: Request<Streaming<QueryRequest>>) -> Result<Response<Frames>, Status> {
        let (node, mut requests) = (Arc::clone(&self.0.node), request.into_inner());
        respond(async move {
            let first = requests.message().await.map_err(from_status)?.unwrap_or_default();
            let (granted, grant) = node.grant(&codec::decode(&first.payload)?).await?;
            // A task of its own, since a stream is not polled once its reader has stopped taking frames.
            let holding = tokio::spawn(async move {
                while let Ok(Ok(Some(_))) = timeout(SILENCE, requests.message()).await {}
                drop(grant);
            });
            Ok(header(&granted).chain(stream::once(holding).map(|_| Ok(Content::End(true)))))
        })
    }

    async fn scan(&self, request: Request<QueryRequest>) -> Result<Response<Frames>, Status> {
        let engine = Arc::clone(&self.0);
        respond(async move {
            let wire::Scan { lease, reading } = codec::decode(&request.get_ref().payload)?;
            Ok(rows(query::pump(engine.executor.handle(), engine.node.read_leased(lease, reading))))
        })
    }
}

fn header<T: Serialize>(payload: &T) -> impl Stream<Item = Result<Content>> + use<T> {
    stream::iter([Ok(Content::Header(codec::encode(payload).into()))])
}

fn rows(batches: Rows) -> impl Stream<Item = Result<Content>> {
    batches.map(|batch| wire::encode_batch(&batch?).map(Content::Rows)).chain(stream::iter([Ok(Content::End(true))]))
}

/// Sends the contents, and an empty frame whenever there has been nothing to send for a while.
fn respond<Contents: Stream<Item = Result<Content>> + Send + 'static>(
    contents: impl Future<Output = Result<Contents>> + Send + 'static,
) -> Result<Response<Frames>, Status> {
    let frames = stream::try_unfold(stream::once(contents).try_flatten().boxed(), |mut contents| async move {
        match timeout(HEARTBEAT, contents.try_next()).await {
            Ok(next) => Ok(next.map_err(to_status)?.map(|content| (QueryFrame { content: Some(content) }, contents))),
            Err(_) => Ok(Some((QueryFrame::default(), contents))),
        }
    });
    Ok(Response::new(frames.boxed()))
}
