//! The calling side of Raft's messages.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::TryFutureExt;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, NodeId, Result, codec};
use tailwater_proto::node::raft_service_client::RaftServiceClient;
use tailwater_proto::node::snapshot_piece::Piece;
use tailwater_proto::node::{RaftMessage, RaftReply, SnapshotPiece};
use tailwater_proto::{PeerChannel, from_status};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use crate::types::{RaftTypes, Vote, size_of_entry};
use crate::{GroupId, Lane, Peers, SnapshotFiles, blocking};

const CONTROL_TIMEOUT: Duration = Duration::from_secs(2);
/// Megabytes and a sync on a busy disk take far longer than a heartbeat may.
const APPEND_TIMEOUT: Duration = Duration::from_secs(15);
const PIECE_BYTES: usize = 1 << 20;

type Client = RaftServiceClient<PeerChannel>;
type RpcResult<T> = Result<T, RPCError<RaftTypes>>;

pub(crate) struct Network {
    pub group: GroupId,
    pub peers: Arc<Peers>,
}

impl RaftNetworkFactory<RaftTypes> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Link {
        Link { group: self.group, peers: self.peers.clone(), target: NodeId(target) }
    }
}

/// One group's way to one node.
pub(crate) struct Link {
    group: GroupId,
    peers: Arc<Peers>,
    target: NodeId,
}

impl Link {
    fn client(&self, lane: Lane) -> Result<Client> {
        Ok(RaftServiceClient::new(self.peers.channel(&self.peers.peer(self.target)?, lane)?))
    }

    fn message(&self, payload: &impl Serialize, size_hint: usize) -> RaftMessage {
        let mut bytes = Vec::with_capacity(256 + size_hint);
        codec::encode_into(payload, &mut bytes);
        RaftMessage { group: self.group.number(), payload: bytes.into() }
    }

    async fn call<T: DeserializeOwned, F: Future<Output = Result<Response<RaftReply>, Status>>>(
        &self,
        lane: Lane,
        send: impl FnOnce(Client) -> F,
    ) -> RpcResult<T> {
        let timeout = if lane == Lane::Control { CONTROL_TIMEOUT } else { APPEND_TIMEOUT };
        let exchange = async {
            let reply = tokio::time::timeout(timeout, send(self.client(lane)?)).await;
            let reply = reply.map_err(|_| Error::new(ErrorKind::Unavailable, "no answer in time"))?;
            codec::decode(&reply.map_err(from_status)?.into_inner().payload)
        };
        exchange.await.map_err(|cause| Unreachable::new(&cause).into())
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        snapshot: SnapshotOf<RaftTypes, Box<dyn SnapshotFiles>>,
    ) -> Result<SnapshotResponse<RaftTypes>> {
        // This is retried for as long as the node is down, and each file takes a core for a while.
        let probe = self.message(&(), 0);
        let probed: RpcResult<()> =
            self.call(Lane::Control, |mut client| async move { client.probe(probe).await }).await;
        probed.map_err(|cause| Error::new(ErrorKind::Unavailable, cause.to_string()))?;
        let mut client = self.client(Lane::Snapshot)?;
        let (pieces, outgoing) = mpsc::channel(2);
        let header = self.message(&(vote, &snapshot.meta), 0);
        let call = client.install_snapshot(ReceiverStream::new(outgoing)).map_err(from_status);
        let (reply, ()) = tokio::try_join!(call, send_files(header, snapshot.snapshot, pieces))?;
        codec::decode(&reply.into_inner().payload)
    }
}

/// One file is on disk at a time, and two pieces in memory.
async fn send_files(
    header: RaftMessage,
    mut files: Box<dyn SnapshotFiles>,
    pieces: mpsc::Sender<SnapshotPiece>,
) -> Result<()> {
    let send = |piece| {
        let sent = pieces.send(SnapshotPiece { piece: Some(piece) });
        sent.map_err(|_| Error::new(ErrorKind::Unavailable, "the receiver ended the transfer"))
    };
    send(Piece::Header(header)).await?;
    for count in 0.. {
        let path;
        (files, path) = blocking(move || files.next_file().map(|path| (files, path))).await?;
        let Some(path) = path else { return send(Piece::SnapshotEnd(count)).await };
        let mut file = tokio::fs::File::open(&path).await?;
        tokio::fs::remove_file(&path).await?;
        loop {
            let mut data = BytesMut::with_capacity(PIECE_BYTES);
            if file.read_buf(&mut data).await? == 0 {
                break;
            }
            send(Piece::Data(data.freeze())).await?;
        }
        send(Piece::FileEnd(file.metadata().await?.len())).await?;
    }
    Ok(())
}

impl RaftNetworkV2<RaftTypes> for Link {
    type SnapshotData = Box<dyn SnapshotFiles>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<AppendResult<RaftTypes>> {
        let lane = if request.entries.is_empty() { Lane::Control } else { Lane::Replication };
        let message = self.message(&request, request.entries.iter().map(size_of_entry).sum());
        let reply: StreamAppendResult<RaftTypes> =
            self.call(lane, |mut client| async move { client.append(message).await }).await?;
        Ok(reply.map_err(Into::into))
    }

    async fn vote(&mut self, request: VoteRequest<RaftTypes>, _: RPCOption) -> RpcResult<VoteResponse<RaftTypes>> {
        let message = self.message(&request, 0);
        self.call(Lane::Control, |mut client| async move { client.vote(message).await }).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<RaftTypes>, _: RPCOption) -> RpcResult<VoteResponse<RaftTypes>> {
        let message = self.message(&request, 0);
        self.call(Lane::Control, |mut client| async move { client.pre_vote(message).await }).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<RaftTypes>> {
        let message = self.message(&request, 0);
        self.call(Lane::Control, |mut client| async move { client.transfer_leader(message).await }).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<RaftTypes, Self::SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<RaftTypes>, StreamingError<RaftTypes>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot) => sent.map_err(|cause| Unreachable::new(&cause).into()),
        }
    }
}
