//! Errors and cluster status to and from the public API's messages, for both ends of a call.

use prost::Message;
use serde::Deserialize;
use serde::de::value::{Error as NameError, StrDeserializer};
use tailwater_model::limits::MAX_STATEMENT_BYTES;
use tailwater_model::{
    ClusterStatus, Error, ErrorKind, NodeId, NodeState, NodeStatus, Peer, Result, Role, ShardId, ShardStatus,
};
use tailwater_proto::v1;
use tonic::metadata::BinaryMetadataValue;
use tonic::{Code, Status};

const ERROR_TRAILER: &str = "tailwater-error-bin";

/// The largest message that can hold a statement: the statement, and room for names, ids and settings.
pub const MAX_REQUEST_BYTES: usize = MAX_STATEMENT_BYTES + (64 << 10);

pub fn statement_too_large() -> Error {
    let message = format!("a statement and its parameters are limited to {} MiB", MAX_STATEMENT_BYTES >> 20);
    Error::new(ErrorKind::LimitExceeded, message).with_hint("Split it into smaller statements")
}

pub fn to_status(error: Error) -> Status {
    let code = match error.kind {
        ErrorKind::Syntax | ErrorKind::Invalid | ErrorKind::BadValue => Code::InvalidArgument,
        ErrorKind::Unsupported => Code::Unimplemented,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::AlreadyExists,
        ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => Code::ResourceExhausted,
        ErrorKind::Cancelled => Code::Cancelled,
        ErrorKind::Timeout => Code::DeadlineExceeded,
        ErrorKind::Unauthenticated => Code::Unauthenticated,
        ErrorKind::PermissionDenied => Code::PermissionDenied,
        ErrorKind::NotLeader | ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::Fenced => Code::Aborted,
        ErrorKind::Storage | ErrorKind::Internal => Code::Internal,
        _ => Code::FailedPrecondition,
    };
    // An error can quote a huge value, and gRPC libraries drop trailers past 8 KiB.
    let mut status = Status::new(code, shortened(&error.to_string(), 600));
    let details = v1::Error {
        kind: format!("{:?}", error.kind),
        sqlstate: error.sqlstate().to_owned(),
        message: shortened(&error.message, 3000),
        hint: shortened(error.hint.as_deref().unwrap_or_default(), 1000),
    };
    status.metadata_mut().insert_bin(ERROR_TRAILER, BinaryMetadataValue::from_bytes(&details.encode_to_vec()));
    status
}

/// Cuts the middle out, since the cause is often at the end.
fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    format!("{}…{}", &text[..head], &text[tail..])
}

pub(crate) fn from_status(server: &str, status: &Status) -> Error {
    let trailer = status.metadata().get_bin(ERROR_TRAILER).and_then(|trailer| trailer.to_bytes().ok());
    match trailer.and_then(|bytes| v1::Error::decode(bytes).ok()) {
        Some(details) => Error {
            kind: ErrorKind::deserialize(StrDeserializer::<NameError>::new(&details.kind))
                .unwrap_or(ErrorKind::Internal),
            message: details.message,
            hint: Some(details.hint).filter(|hint| !hint.is_empty()),
        },
        None => match std::error::Error::source(status) {
            Some(cause) => unreachable(server, &root_cause(cause)),
            None => unreachable(server, status.message()),
        },
    }
}

pub(crate) fn unreachable(server: &str, cause: &str) -> Error {
    // Each of HTTP/2 and TLS, as the other's decoder sees it.
    if cause.contains("frame with invalid size") {
        return Error::new(ErrorKind::Invalid, format!("{server} does not speak plain gRPC")).with_hint(
            "Use the node's --listen address. If it uses TLS, give --tls-ca, or put https:// before the address",
        );
    }
    let cause = if cause.contains("InvalidContentType") { "it does not use TLS" } else { cause };
    Error::new(ErrorKind::Unavailable, format!("no answer from {server}: {cause}"))
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

const ROLES: [(Role, v1::Role); 3] =
    [(Role::All, v1::Role::All), (Role::Coordinator, v1::Role::Coordinator), (Role::Worker, v1::Role::Worker)];

const STATES: [(NodeState, v1::NodeState); 4] = [
    (NodeState::Up, v1::NodeState::Up),
    (NodeState::Down, v1::NodeState::Down),
    (NodeState::Draining, v1::NodeState::Draining),
    (NodeState::Drained, v1::NodeState::Drained),
];

fn encode_enum<T: PartialEq, M: Copy + Into<i32>>(pairs: &[(T, M)], value: T) -> i32 {
    pairs.iter().find(|pair| pair.0 == value).map_or(0, |pair| pair.1.into())
}

fn decode_enum<T: Copy, M: PartialEq>(pairs: &[(T, M)], value: M) -> Result<T> {
    pairs.iter().find(|pair| pair.1 == value).map(|pair| pair.0).ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, "a node has a role or state that this client does not know")
            .with_hint("Upgrade the client")
    })
}

pub fn encode_cluster_status(status: ClusterStatus) -> v1::GetClusterStatusResponse {
    let name = |peer: Peer| v1::NodeName { id: peer.id.0, address: peer.address };
    let nodes = status.nodes.into_iter().map(|node| v1::Node {
        name: Some(name(node.peer)),
        role: encode_enum(&ROLES, node.role),
        state: encode_enum(&STATES, node.state),
        version: node.version,
        leads_catalog: node.leads_catalog,
    });
    let shards = status.shards.into_iter().map(|shard| v1::Shard {
        id: shard.shard.0,
        leader: shard.leader.map(name),
        replicas: shard.replicas.into_iter().map(name).collect(),
        tables: shard.tables,
        bytes: shard.bytes,
        settled: shard.settled,
    });
    v1::GetClusterStatusResponse { nodes: nodes.collect(), shards: shards.collect() }
}

pub(crate) fn decode_cluster_status(response: v1::GetClusterStatusResponse) -> Result<ClusterStatus> {
    let peer = |name: v1::NodeName| Peer { id: NodeId(name.id), address: name.address };
    let nodes = response.nodes.into_iter().map(|node| {
        Ok(NodeStatus {
            role: decode_enum(&ROLES, node.role())?,
            state: decode_enum(&STATES, node.state())?,
            peer: peer(node.name.unwrap_or_default()),
            version: node.version,
            leads_catalog: node.leads_catalog,
        })
    });
    let shards = response.shards.into_iter().map(|shard| ShardStatus {
        shard: ShardId(shard.id),
        leader: shard.leader.map(peer),
        replicas: shard.replicas.into_iter().map(peer).collect(),
        tables: shard.tables,
        bytes: shard.bytes,
        settled: shard.settled,
    });
    Ok(ClusterStatus { nodes: nodes.collect::<Result<_>>()?, shards: shards.collect() })
}
