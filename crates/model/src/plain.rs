//! Views, and how far statements have consumed a stream.

use serde::{Deserialize, Serialize};

use crate::events::ReadPosition;
use crate::{Column, TableName};

/// How many of its skipped messages a stream keeps. Newer ones push out the oldest.
pub const KEPT_EXCEPTIONS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub name: TableName,
    /// The query, as it was written.
    pub text: String,
    pub columns: Vec<Column>,
    /// The tables and views that it names.
    pub relations: Vec<TableName>,
    /// The streams that it peeks at.
    pub streams: Vec<String>,
}

/// Where the next consuming read of a stream begins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub position: ReadPosition,
    /// How many commits have moved it.
    pub commits: u64,
}
