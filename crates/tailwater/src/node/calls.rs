//! What nodes ask of each other besides Raft and queries. A call to the node itself takes the same path.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tailwater_catalog::{Command, NodeRecord, Reply};
use tailwater_consensus::{Group, GroupId, Lane};
use tailwater_model::{Error, ErrorKind, Intent, NodeId, Peer, Result, ShardId, TableId, codec};
use tailwater_proto::node::ClusterMessage;
use tailwater_proto::node::cluster_service_client::ClusterServiceClient;
use tailwater_proto::node::cluster_service_server::{ClusterService, ClusterServiceServer};
use tailwater_proto::{MAX_PEER_MESSAGE_BYTES, from_status, to_status};
use tailwater_store::Activity;
use tonic::{Request, Response, Status};

use super::data_dir::Founding;
use super::member::Member;

const HELLO_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// → [`super::survey::Report`]
    Report,
    /// → `Option<Peer>`, if the addressee knows of a leader that is alive
    Leader(GroupId),
    /// To the catalog's leader → the index to apply before reading
    ReadIndex,
    /// To the catalog's leader → the entry's index, and `Result<Reply>`
    Propose(Box<tailwater_catalog::Request>),
    /// To the shard's leader → `Vec<Option<SourcePosition>>`
    Control {
        shard: ShardId,
        intents: Vec<(TableId, Intent)>,
    },
    /// To the shard's leader → `()`
    Sync {
        shard: ShardId,
        tables: Vec<TableId>,
    },
    /// To the shard's leader → `Verification`
    Verify {
        shard: ShardId,
        table: TableId,
    },
    /// To the shard's leader → `Vec<TableStatus>`
    TableStatuses(ShardId),
    Plain(super::plain::Call),
    Application(super::applications::Call),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub node: NodeRecord,
    /// `None` from an empty node.
    pub founding: Option<Founding>,
}

impl Member {
    pub fn cluster_service(self: &Arc<Self>) -> ClusterServiceServer<impl ClusterService> {
        ClusterServiceServer::new(Service(self.clone())).max_decoding_message_size(MAX_PEER_MESSAGE_BYTES)
    }

    pub async fn call<T: DeserializeOwned>(&self, node: NodeId, call: Call) -> Result<T> {
        if node == self.id() {
            return codec::decode(&Box::pin(self.answer(call)).await?);
        }
        let is_bulky = match &call {
            Call::Plain(call) => call.is_bulky(),
            Call::Application(call) => call.is_bulky(),
            other => matches!(other, Call::TableStatuses(_)),
        };
        let lane = if is_bulky { Lane::Query } else { Lane::Control };
        let channel = self.peers.channel(&self.peers.peer(node)?, lane)?;
        let mut client = ClusterServiceClient::new(channel).max_decoding_message_size(MAX_PEER_MESSAGE_BYTES);
        codec::decode(&client.call(message(&call)).await.map_err(from_status)?.into_inner().payload)
    }

    pub async fn hello(&self, address: &str) -> Result<Hello> {
        let mut client = ClusterServiceClient::new(self.peers.channel_to_stranger(address)?);
        let reply = tokio::time::timeout(HELLO_TIMEOUT, client.hello(message(&()))).await;
        let reply = reply.map_err(|_| Error::new(ErrorKind::Unavailable, "no answer in time"))?;
        codec::decode(&reply.map_err(from_status)?.into_inner().payload)
    }

    async fn answer(&self, call: Call) -> Result<Vec<u8>> {
        Ok(match call {
            Call::Report => codec::encode(&self.report()),
            Call::Leader(group) => {
                codec::encode(&self.local_leader(group).and_then(|leader| self.peers.peer(leader).ok()))
            }
            Call::ReadIndex => codec::encode(&self.catalog_group()?.read_index().await?),
            Call::Propose(request) => {
                if let Command::Register(node) = &request.command {
                    self.check_address(&node.peer).await?;
                }
                let (index, reply) = self.catalog_group()?.submit(codec::encode(&request).into()).await?.await?;
                codec::encode(&(index, codec::decode::<Result<Reply>>(&reply)?))
            }
            Call::Control { shard, intents } => codec::encode(&self.replica(shard)?.control(intents).await?),
            Call::Sync { shard, tables } => codec::encode(&self.replica(shard)?.sync(&tables).await?),
            Call::Plain(call) => self.answer_plain(call).await?,
            Call::Application(call) => self.answer_application(call).await?,
            Call::Verify { shard, table } => codec::encode(&self.replica(shard)?.verify(table).await?),
            Call::TableStatuses(shard) => {
                let replica = self.replica(shard)?;
                replica.group.read_barrier().await?;
                let tables = replica.shard.tables();
                codec::encode(
                    &tables
                        .iter()
                        .filter(|(_, state)| state.plain.is_none() && state.activity != Activity::Dropped)
                        .map(|(table, state)| replica.status(*table, state))
                        .collect::<Vec<_>>(),
                )
            }
        })
    }

    fn catalog_group(&self) -> Result<Arc<Group>> {
        self.consensus
            .group(GroupId::Catalog)
            .ok_or_else(|| Error::new(ErrorKind::NotLeader, "the catalog is not running here"))
    }

    /// A new node takes the place of an old one at its address, so it must really be there.
    async fn check_address(&self, peer: &Peer) -> Result<()> {
        if peer.id == self.id() {
            return Ok(());
        }
        let cause = match self.hello(&peer.address).await {
            Ok(hello) if hello.node.peer.id == peer.id => return Ok(()),
            Ok(_) => "another node answers there".to_owned(),
            Err(error) => error.message,
        };
        Err(Error::new(ErrorKind::Invalid, format!("{} cannot reach this node at {peer}: {cause}", self.record.peer))
            .with_hint("Set --advertise to an address that the other nodes can reach"))
    }
}

fn message(payload: &impl Serialize) -> ClusterMessage {
    ClusterMessage { payload: codec::encode(payload).into() }
}

struct Service(Arc<Member>);

#[tonic::async_trait]
impl ClusterService for Service {
    async fn hello(&self, request: Request<ClusterMessage>) -> Result<Response<ClusterMessage>, Status> {
        self.0.peers.check_token(request.metadata()).map_err(to_status)?;
        Ok(message(&Hello { node: self.0.record.clone(), founding: self.0.data_dir.founding() }).into())
    }

    async fn call(&self, request: Request<ClusterMessage>) -> Result<Response<ClusterMessage>, Status> {
        self.0.peers.check_caller(request.metadata()).map_err(to_status)?;
        let call = codec::decode(&request.into_inner().payload).map_err(to_status)?;
        Ok(ClusterMessage { payload: Bytes::from(self.0.answer(call).await.map_err(to_status)?) }.into())
    }
}
