//! Generated gRPC code for the public and the node-to-node API.

mod peer;

pub use peer::{MAX_PEER_MESSAGE_BYTES, PeerChannel, PeerHeaders, from_status, to_status};

/// The public API.
pub mod v1 {
    tonic::include_proto!("tailwater.v1");

    /// The package's descriptors with their comments, for reflection.
    pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.binpb"));
}

/// The node-to-node API.
pub mod node {
    tonic::include_proto!("tailwater.node.v1");
}
