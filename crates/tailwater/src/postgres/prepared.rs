//! Prepared statements and portals, and the bounds on what one connection keeps of them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::stream::BoxStream;
use pgwire::api::Type;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_sql::Statement;

use super::frontend::Formats;
use super::types::ResultColumn;

const MAX_HELD_BYTES: usize = 64 << 20;
/// What an entry counts for beside its text and values.
const STATEMENT_OVERHEAD_BYTES: usize = 4 << 10;
const PORTAL_OVERHEAD_BYTES: usize = 512 << 10;

pub struct Prepared {
    /// `None` for an empty query.
    pub parsed: Option<Statement>,
    pub parameter_types: Vec<Type>,
    /// For each of the first parameters, whether the client gave its type.
    pub typed_by_client: Vec<bool>,
    /// `None` if it returns no rows.
    pub columns: Option<Vec<ResultColumn>>,
}

pub struct Portal {
    pub statement: Arc<Prepared>,
    pub formats: Formats,
    pub progress: Progress,
}

pub enum Progress {
    Bound(Vec<ScalarValue>),
    Suspended(Cursor),
    Finished { tag: String },
}

/// The rows that have not been sent yet.
pub struct Cursor {
    pub leftover: Option<RecordBatch>,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

/// Things by name. The one with the empty name is replaced by the next.
pub struct Named<T> {
    noun: &'static str,
    overhead_bytes: usize,
    held_bytes: usize,
    entries: HashMap<String, (T, usize)>,
}

impl Named<Arc<Prepared>> {
    pub fn statements() -> Self {
        Self::new("prepared statement", STATEMENT_OVERHEAD_BYTES)
    }
}

impl Named<Portal> {
    pub fn portals() -> Self {
        Self::new("portal", PORTAL_OVERHEAD_BYTES)
    }
}

impl<T> Named<T> {
    fn new(noun: &'static str, overhead_bytes: usize) -> Self {
        Self { noun, overhead_bytes, held_bytes: 0, entries: HashMap::new() }
    }

    pub fn insert(&mut self, name: String, entry: T, size_bytes: usize) -> Result<()> {
        let noun = self.noun;
        if name.is_empty() {
            self.remove("");
        } else if self.entries.contains_key(&name) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("{noun} {name:?} already exists")));
        }
        let size_bytes = size_bytes + name.len() + self.overhead_bytes;
        if self.held_bytes + size_bytes > MAX_HELD_BYTES {
            let message = format!("a connection's {noun}s are limited to {} MiB", MAX_HELD_BYTES >> 20);
            return Err(Error::new(ErrorKind::LimitExceeded, message).with_hint("Close those that are no longer used"));
        }
        self.held_bytes += size_bytes;
        self.entries.insert(name, (entry, size_bytes));
        Ok(())
    }

    pub fn get(&mut self, name: &str) -> Result<&mut T> {
        let missing = || Error::new(ErrorKind::NotFound, format!("{} {name:?} does not exist", self.noun));
        self.entries.get_mut(name).map(|(entry, _)| entry).ok_or_else(missing)
    }

    pub fn remove(&mut self, name: &str) {
        self.held_bytes -= self.entries.remove(name).map_or(0, |(_, size_bytes)| size_bytes);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.held_bytes = 0;
    }
}
