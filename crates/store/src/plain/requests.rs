//! The request ids of the latest statements, so that a retry applies once.
//!
//! A record is written whole with every change, so the ids are spread over many small ledgers.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, RequestId, Result, TableId};

use crate::TableState;

const LEDGER_BITS: u32 = 9;
const REQUESTS_PER_LEDGER: usize = 128;
const ID_BYTES: usize = 16;
const ENTRY_BYTES: usize = ID_BYTES + 8;

/// Ids and row counts, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Ledger(Bytes);

/// Where a request is remembered: at the top of the ids, which the catalog's counter never reaches.
pub fn ledger_of(request: RequestId) -> TableId {
    let (high, low) = request.0.as_u64_pair();
    TableId(u64::MAX - ((high ^ low).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - LEDGER_BITS)))
}

impl Ledger {
    fn find(&self, request: RequestId) -> Option<u64> {
        let rows = self.0.chunks(ENTRY_BYTES).find_map(|entry| entry.strip_prefix(request.0.as_bytes()))?;
        rows.try_into().ok().map(u64::from_le_bytes)
    }

    pub fn add(&mut self, request: RequestId, rows: u64) -> Result<()> {
        if self.find(request).is_some() {
            return Err(Error::new(ErrorKind::AlreadyExists, "the request has been applied"));
        }
        let kept = &self.0[self.0.len().saturating_sub((REQUESTS_PER_LEDGER - 1) * ENTRY_BYTES)..];
        self.0 = [kept, request.0.as_bytes(), &rows.to_le_bytes()].concat().into();
        Ok(())
    }
}

impl TableState {
    /// How many rows a request of this ledger wrote, if it has applied.
    pub fn rows_written_by(&self, request: RequestId) -> Option<u64> {
        self.plain.as_ref()?.requests.find(request)
    }
}
