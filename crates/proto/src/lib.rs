//! Generated gRPC code for the public and the node-to-node API.
