//! What a shard's log holds. An entry is a list of commands, and its reply a list of outcomes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Error, Intent, Position, Result, RowBatch, ScanRange, SourcePosition, SourceTime, StageId, TableId, UnixMillis,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub table: TableId,
    /// When it was proposed.
    pub at: UnixMillis,
    pub operation: Operation,
}

/// The table's position after a command, or why the command changed nothing.
pub type Outcome = Result<Position>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// Decides a statement's intent. A repeat does nothing.
    Control(Intent),
    /// Applied only if the table is running and stands at `from`.
    Write {
        from: Position,
        write: Write,
    },
    /// Rows that record what has been done outside. Applied only if the table stands at `from`.
    Checkpoint {
        from: Position,
        rows: RowBatch,
    },
    Plain(crate::plain::Operation),
    /// Applies all the commands or none, and gives the outcome of the last. Its own table is ignored.
    Together(Vec<Command>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Write {
    /// Starts a new copy of the table. The old one serves until the new one has caught up.
    BeginLoad(NewLoad),
    /// Stores one part of something too large for an entry, unseen until it is published. Parts count from 0.
    Stage {
        id: StageId,
        part: u32,
        data: Bytes,
    },
    /// Deletes whatever earlier attempts left staged.
    Abandon,
    Chunk(Chunk),
    Changes(Changes),
    /// Says that the table cannot go on without a load.
    NeedLoad,
    /// Stops ingestion until the next `RESUME`.
    Fail(Error),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewLoad {
    /// Where the feed starts: before any scan.
    pub position: SourcePosition,
    pub ranges: Vec<ScanRange>,
    pub rows_estimated: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub id: StageId,
    pub parts: u32,
}

/// Rows of a load, with its progress. A chunk leaves the feed's position as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Which of the load's ranges was read, and what was unread in it before and after.
    pub range: usize,
    pub unread_before: ScanRange,
    pub unread_after: Option<ScanRange>,
    /// No row of the chunk is newer than this.
    pub scanned_at: SourceTime,
    pub row_count: u64,
    pub rows: ChunkRows,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ChunkRows {
    Inline(RowBatch),
    /// The parts of one SST file.
    Sst(Staged),
}

/// Whole source transactions, and the position after them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    /// Encoded row batches that come before `rows`.
    pub staged: Option<Staged>,
    pub rows: RowBatch,
    pub row_count: u64,
    pub to: SourcePosition,
    /// The table then holds all that the source had at this moment.
    pub whole_as_of: Option<UnixMillis>,
    /// A copy that is loading must not serve before the feed is past this time.
    pub settles_at: SourceTime,
}

impl Write {
    /// Where the write moves the feed to, if it does.
    pub fn destination(&self) -> Option<&SourcePosition> {
        match self {
            Self::BeginLoad(load) => Some(&load.position),
            Self::Changes(changes) => Some(&changes.to),
            _ => None,
        }
    }
}

impl Command {
    pub fn new(table: TableId, operation: Operation) -> Self {
        Self { table, at: UnixMillis::now(), operation }
    }

    pub fn together(commands: Vec<Self>) -> Self {
        Self::new(TableId::default(), Operation::Together(commands))
    }

    pub fn size_bytes(&self) -> usize {
        let payload = match &self.operation {
            Operation::Write { write: Write::Stage { data, .. }, .. } => data.len(),
            Operation::Write { write: Write::Chunk(Chunk { rows: ChunkRows::Inline(rows), .. }), .. }
            | Operation::Write { write: Write::Changes(Changes { rows, .. }), .. } => rows.size_bytes(),
            Operation::Checkpoint { rows, .. } => rows.size_bytes(),
            Operation::Plain(operation) => operation.size_bytes(),
            Operation::Together(commands) => commands.iter().map(Self::size_bytes).sum(),
            _ => 0,
        };
        512 + payload
    }
}
