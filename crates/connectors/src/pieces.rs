//! Cuts a feed into pieces the size of a Raft entry, with commits only between transactions.

use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Row, RowBatch, RowBatchBuilder, SourcePosition, UnixMillis};

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// Rows of a transaction that goes on. They must stay unseen until the next commit.
    Part(RowBatch),
    /// The parts before it and these rows, which may be none, bring the table to `to`.
    Commit { rows: RowBatch, to: SourcePosition, whole_as_of: Option<UnixMillis> },
}

#[derive(Default)]
pub struct PieceCutter {
    pieces: Vec<Piece>,
    /// Rows of ended transactions.
    ended: RowBatchBuilder,
    /// Rows of the transaction that goes on.
    open: RowBatchBuilder,
    /// Whether parts of the open transaction have been cut, so that there can be no commit before its end.
    open_has_parts: bool,
    /// The position after `ended`.
    position: SourcePosition,
    whole_as_of: Option<UnixMillis>,
}

impl PieceCutter {
    pub fn starting_at(position: SourcePosition) -> Self {
        Self { position, ..Self::default() }
    }

    /// Adds a row to the open transaction.
    pub fn push(&mut self, row: Row<'_>) {
        self.open_rows().push(row);
    }

    /// Where the open transaction's next change goes.
    pub fn open_rows(&mut self) -> &mut RowBatchBuilder {
        if self.open.size_bytes() >= ENTRY_TARGET_BYTES {
            self.cut_commit();
            self.pieces.push(Piece::Part(self.open.take()));
            self.open_has_parts = true;
        }
        &mut self.open
    }

    /// Ends the open transaction, which may be empty. `advance` moves the position past it.
    pub fn end_transaction(&mut self, advance: impl FnOnce(&mut SourcePosition)) {
        if self.ended.size_bytes() + self.open.size_bytes() > ENTRY_TARGET_BYTES && !self.ended.is_empty() {
            self.cut_commit();
            self.ended.reserve(ENTRY_TARGET_BYTES);
        }
        self.ended.append(&mut self.open);
        self.open_has_parts = false;
        advance(&mut self.position);
    }

    /// The pieces so far. The ended transactions are all that the source had at `whole_as_of`.
    pub fn take(&mut self, whole_as_of: Option<UnixMillis>) -> Vec<Piece> {
        self.whole_as_of = whole_as_of;
        self.cut_commit();
        std::mem::take(&mut self.pieces)
    }

    pub fn position(&self) -> &SourcePosition {
        &self.position
    }

    fn cut_commit(&mut self) {
        let whole_as_of = self.whole_as_of.take();
        if !self.open_has_parts {
            self.pieces.push(Piece::Commit { rows: self.ended.take(), to: self.position.clone(), whole_as_of });
        }
    }
}
