//! Calls to another node's query service. None of them waits on a node that has gone silent.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, Peer, RequestId, Result, codec};
use tailwater_proto::node::query_frame::Content;
use tailwater_proto::node::query_service_client::QueryServiceClient;
use tailwater_proto::node::{QueryFrame, QueryRequest};
use tailwater_proto::{MAX_PEER_MESSAGE_BYTES, PeerChannel, from_status};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Response, Status, Streaming};

use super::wire::{self, FIRST_SILENCE, HEARTBEAT, SILENCE};
use super::{Keeper, Lease, Node};
use crate::executor::lost_task;
use crate::plain::write::Written;
use crate::query::{Answer, Request, Rows};
use crate::scan::Reading;

pub(crate) async fn forward_write(node: &Node, leader: &Peer, request: &Request, id: RequestId) -> Result<Written> {
    send(node, leader, request, Some(id)).await?.header().await
}

async fn send(node: &Node, leader: &Peer, request: &Request, id: Option<RequestId>) -> Result<Frames> {
    let (text, parameters) = (request.query.text.clone(), wire::encode_parameters(&request.parameters)?);
    let forward = wire::Forward { text, parameters, max_staleness: request.max_staleness, request: id };
    Frames::open(leader, client(node, leader)?.forward(message(&forward))).await
}

pub(crate) async fn forward(node: &Node, leader: &Peer, request: &Request) -> Result<Answer> {
    let mut frames = send(node, leader, request, None).await?;
    let wire::Forwarded { notices, schema } = frames.header().await?;
    Ok(Answer { notices, schema: wire::decode_batch(&schema)?.schema(), batches: frames.into_rows() })
}

pub(super) async fn pin(node: &Node, holder: &Peer, request: &wire::Pin) -> Result<(wire::Granted, Keeper)> {
    // The renewals stop when this is dropped, which ends the call and with it the lease.
    let (renewing, dropped) = tokio::sync::oneshot::channel::<()>();
    let renewals = stream::unfold((), |()| async {
        tokio::time::sleep(HEARTBEAT).await;
        Some((QueryRequest::default(), ()))
    });
    let requests = stream::iter([message(request)]).chain(renewals.take_until(dropped));
    let mut frames = Frames::open(holder, client(node, holder)?.pin(requests)).await?;
    let granted = frames.header().await?;
    // A task of its own, so that the holder is heard even while nobody asks for rows.
    let listening = AbortOnDropHandle::new(tokio::spawn(async move {
        let _renewing = renewing;
        frames.next().await.err().unwrap_or_else(|| frames.broke_off())
    }));
    Ok((granted, listening.map(|ended| ended.unwrap_or_else(lost_task)).boxed()))
}

pub(super) async fn scan(node: Arc<Node>, lease: Lease, reading: Reading) -> Result<Rows> {
    let request = message(&wire::Scan { lease: lease.id, reading });
    let mut client = client(&node, &lease.holder)?;
    let response = within(SILENCE, &lease.holder, client.scan(request)).await?;
    Ok(Frames { peer: lease.holder, frames: response.into_inner() }.into_rows())
}

fn client(node: &Node, peer: &Peer) -> Result<QueryServiceClient<PeerChannel>> {
    Ok(QueryServiceClient::new(node.channel(peer)?).max_decoding_message_size(MAX_PEER_MESSAGE_BYTES))
}

fn message(payload: &impl Serialize) -> QueryRequest {
    QueryRequest { payload: codec::encode(payload).into() }
}

async fn within<T>(limit: Duration, peer: &Peer, call: impl Future<Output = Result<T, Status>>) -> Result<T> {
    let silent = |_| Error::new(ErrorKind::Unavailable, format!("node {peer} does not answer"));
    tokio::time::timeout(limit, call).await.map_err(silent)?.map_err(from_status)
}

struct Frames {
    peer: Peer,
    frames: Streaming<QueryFrame>,
}

impl Frames {
    async fn open(
        peer: &Peer,
        call: impl Future<Output = Result<Response<Streaming<QueryFrame>>, Status>>,
    ) -> Result<Self> {
        Ok(Self { peer: peer.clone(), frames: within(FIRST_SILENCE, peer, call).await?.into_inner() })
    }

    /// The next frame that has something in it.
    async fn next(&mut self) -> Result<Content> {
        loop {
            match within(SILENCE, &self.peer, self.frames.message()).await? {
                Some(QueryFrame { content: Some(content) }) => return Ok(content),
                Some(_) => {}
                None => return Err(self.broke_off()),
            }
        }
    }

    async fn header<T: DeserializeOwned>(&mut self) -> Result<T> {
        match self.next().await? {
            Content::Header(header) => codec::decode(&header),
            _ => Err(self.broke_off()),
        }
    }

    fn into_rows(self) -> Rows {
        let next = |mut frames: Self| async move {
            match frames.next().await? {
                Content::Rows(rows) => Ok(Some((wire::decode_batch(&rows)?, frames))),
                Content::End(_) => Ok(None),
                Content::Header(_) => Err(frames.broke_off()),
            }
        };
        stream::try_unfold(self, next).fuse().boxed()
    }

    fn broke_off(&self) -> Error {
        Error::new(ErrorKind::Unavailable, format!("node {} broke off the query", self.peer))
    }
}
