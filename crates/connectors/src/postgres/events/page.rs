//! Events as rows of the columns that a read asks for.

use tailwater_model::events::{EventPage, ReadPosition};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Column, Origin, Result, RowBatchBuilder};
use tailwater_row::RowWriter;

use crate::postgres::changes::Transaction;
use crate::postgres::values::Datum;

#[derive(Clone, Copy)]
enum Output {
    Operation,
    Lsn,
    CommitLsn,
    CommitTime,
    TransactionId,
    Partition,
    Missing,
    Value(usize),
}

pub(super) struct PageWriter {
    outputs: Vec<Output>,
    /// The source's columns that are read.
    pub columns: Vec<Column>,
    row: RowWriter,
    rows: RowBatchBuilder,
    pub written: u64,
}

impl PageWriter {
    pub fn new(origin: &Origin, wanted: &[Column]) -> Self {
        let mut columns = Vec::new();
        let output = |column: &Column| match column.name.as_str() {
            name if name.starts_with('$') && origin.columns.iter().all(|own| own.name != name) => match name {
                "$op" => Output::Operation,
                "$lsn" => Output::Lsn,
                "$commit_lsn" => Output::CommitLsn,
                "$commit_ts" => Output::CommitTime,
                "$xid" => Output::TransactionId,
                "$missing" => Output::Missing,
                _ => Output::Partition,
            },
            _ => {
                columns.push(column.clone());
                Output::Value(columns.len() - 1)
            }
        };
        let outputs = wanted.iter().map(output).collect();
        Self { outputs, columns, row: RowWriter::default(), rows: RowBatchBuilder::default(), written: 0 }
    }

    /// `change` is the place in the WAL and the transaction, which a snapshot's rows lack. Values are asked for in order.
    pub fn write<'a>(
        &mut self,
        operation: &str,
        change: Option<(u64, Transaction)>,
        partition: i64,
        missing: &[usize],
        mut value: impl FnMut(usize) -> Datum<'a>,
    ) -> Result<()> {
        let row = &mut self.row;
        for output in &self.outputs {
            match (*output, change) {
                (Output::Value(column), _) => value(column).write(&self.columns[column], row)?,
                (Output::Operation, _) => row.text(operation),
                (Output::Partition, _) => row.integer(partition),
                (Output::Missing, _) => {
                    row.begin_array();
                    missing.iter().for_each(|column| row.text(&self.columns[*column].name));
                    row.end_array();
                }
                (_, None) => row.null(),
                (Output::Lsn, Some((lsn, _))) => row.integer(lsn as i64),
                (Output::CommitLsn, Some((_, of))) => row.integer(of.commit.0 as i64),
                (Output::CommitTime, Some((_, of))) => row.timestamp_micros(of.commit_micros),
                (Output::TransactionId, Some((_, of))) => row.integer(of.id.into()),
            }
        }
        row.finish_into(&mut self.rows, &[]);
        self.written += 1;
        Ok(())
    }

    pub fn names_missing_values(&self) -> bool {
        self.outputs.iter().any(|output| matches!(output, Output::Missing))
    }

    pub fn is_full(&self) -> bool {
        self.rows.size_bytes() >= ENTRY_TARGET_BYTES
    }

    pub fn take(&mut self, end: Option<ReadPosition>) -> EventPage {
        EventPage { rows: self.rows.take(), end, ..EventPage::default() }
    }
}
