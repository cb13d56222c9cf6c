//! Generated gRPC code for the public and the node-to-node API.

mod peer;

pub use peer::{MAX_PEER_MESSAGE_BYTES, PeerChannel, PeerHeaders, from_status, to_status};

/// The public API.
pub mod v1 {
    tonic::include_proto!("tailwater.v1");
}

/// The node-to-node API.
pub mod node {
    tonic::include_proto!("tailwater.node.v1");
}
