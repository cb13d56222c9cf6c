//! The stated limits. Past one, the answer is a quick refusal that names it.

pub const MAX_STATEMENT_BYTES: usize = 16 << 20;
pub const MAX_EXPRESSION_DEPTH: usize = 256;
pub const MAX_TABLES: usize = 100_000;
pub const MAX_CLIENT_CONNECTIONS: usize = 1_000;

/// The size that Raft entries are cut to. A single larger document travels alone.
pub const ENTRY_TARGET_BYTES: usize = 1 << 20;
