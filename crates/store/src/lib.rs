//! The shard state machine and its scans.
