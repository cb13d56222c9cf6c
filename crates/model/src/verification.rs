use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// What `VERIFY` found. Rows that changed while it ran count in the totals, and never as differences.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub source_rows: u64,
    pub table_rows: u64,
    /// In the source only.
    pub missing: Difference,
    /// In the table only.
    pub extra: Difference,
    pub different: Difference,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub rows: u64,
    /// The stored keys of a few of them.
    pub sample_keys: Vec<Bytes>,
}
