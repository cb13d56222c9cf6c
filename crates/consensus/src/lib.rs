//! Many Raft groups over one RocksDB log and gRPC.
