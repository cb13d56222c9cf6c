//! `READ_STREAM` and `READ_SNAPSHOT`. Changes are read from a temporary copy of the slot, which itself moves only
//! once a consuming read has committed.

use futures::StreamExt;
use futures::stream::try_unfold;
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Column, Error, ErrorKind, Identifier, Origin, Result, RowBatchBuilder, SourceTime};
use tailwater_row::RowWriter;

use super::changes::{Changes, Event, Transaction};
use super::errors::malformed;
use super::large_values::LargeValues;
use super::prerequisites::is_same_key;
use super::replication::{self, Confirmer};
use super::shape::Shape;
use super::slot::Slot;
use super::table::{SourceTable, name_list};
use super::values::{Datum, data_row};
use super::wire::Wire;
use crate::Events;

pub(super) async fn read(slot: Slot, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
    let page = PageWriter::new(origin, &request.columns);
    let reader = match request.snapshot {
        true => Reader::Snapshot(Box::new(SnapshotReader::open(slot, from, request, page).await?)),
        false => Reader::Changes(Box::new(ChangeReader::open(slot, origin, from, request, page).await?)),
    };
    let pages = try_unfold(Some(reader), |reader| async {
        let Some(mut reader) = reader else { return Ok(None) };
        let page = match &mut reader {
            Reader::Snapshot(reader) => reader.next_page().await?,
            Reader::Changes(reader) => reader.next_page().await?,
        };
        let rest = page.end.is_none().then_some(reader);
        Ok(Some((page, rest)))
    });
    Ok(pages.boxed())
}

enum Reader {
    Snapshot(Box<SnapshotReader>),
    Changes(Box<ChangeReader>),
}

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

struct PageWriter {
    outputs: Vec<Output>,
    /// The source's columns that are read.
    columns: Vec<Column>,
    row: RowWriter,
    rows: RowBatchBuilder,
    written: u64,
}

impl PageWriter {
    fn new(origin: &Origin, wanted: &[Column]) -> Self {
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
    fn write<'a>(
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

    fn is_full(&self) -> bool {
        self.rows.size_bytes() >= ENTRY_TARGET_BYTES
    }

    fn take(&mut self, end: Option<ReadPosition>) -> EventPage {
        EventPage { rows: self.rows.take(), end, ..EventPage::default() }
    }
}

struct SnapshotReader {
    wire: Wire,
    page: PageWriter,
    shape: Shape,
    end: ReadPosition,
}

impl SnapshotReader {
    async fn open(slot: Slot, from: &ReadPosition, request: &ReadRequest, page: PageWriter) -> Result<Self> {
        let (mut table, mut shape, mut end) = (slot.table().await?, Shape::at(&from.source)?, from.clone());
        table.check_columns(&page.columns)?;
        shape.adopt_leaves(&table);
        let mut wire = if request.consume {
            table = slot.mend(table).await?;
            shape.start_afresh(&table);
            let (wire, time) = slot.snapshot().await?;
            end = ReadPosition { source: shape.position(time), ..ReadPosition::default() };
            wire
        } else {
            slot.connect().await?
        };
        let leaf = "tableoid".to_owned();
        let names = name_list([&leaf].into_iter().chain(page.columns.iter().map(|column| &column.name)));
        wire.start(&format!("SELECT {names} FROM {}", table.own_rows())).await?;
        Ok(Self { wire, page, shape, end })
    }

    async fn next_page(&mut self) -> Result<EventPage> {
        while let Some(body) = self.wire.inbox.next_row().await? {
            let mut values = data_row(&body);
            let Some(Datum::Text(leaf)) = values.next() else { return Err(malformed("row")) };
            let leaf = str::from_utf8(leaf).ok().and_then(|oid| oid.parse().ok()).ok_or_else(|| malformed("row"))?;
            self.page.write("R", None, self.shape.ordinal(leaf), &[], |_| values.next().unwrap_or(Datum::Null))?;
            if self.page.is_full() {
                return Ok(self.page.take(None));
            }
        }
        Ok(self.page.take(Some(self.end.clone())))
    }
}

struct ChangeReader {
    slot: Slot,
    changes: Changes,
    _connection: Confirmer,
    /// If the table is gone, a read gives what came before, and the next one fails.
    table: Result<SourceTable>,
    key: Vec<String>,
    shape: Shape,
    page: PageWriter,
    large_values: LargeValues,
    limit: u64,
    reached: SourceTime,
    /// Where the source stood at the start.
    end: SourceTime,
}

impl ChangeReader {
    async fn open(
        slot: Slot,
        origin: &Origin,
        from: &ReadPosition,
        request: &ReadRequest,
        page: PageWriter,
    ) -> Result<Self> {
        let (table, mut shape) = (slot.table().await, Shape::at(&from.source)?);
        match &table {
            Ok(table) => {
                shape.check_publication(table)?;
                shape.adopt_leaves(table);
                let still_there = page.columns.iter().filter_map(|column| Some((table.column(&column.name)?, column)));
                still_there.into_iter().try_for_each(|(source, column)| source.check_fits(column))?;
            }
            Err(error) if error.kind == ErrorKind::SourceObjectGone => {}
            Err(error) => return Err(error.clone()),
        }
        let (wire, copy, reached) = slot.copy(from.source.whole_through, !request.consume).await?;
        let end = slot.mark().await?;
        let (inbox, _connection) = replication::start(wire, &copy, slot.name(), reached).await?;
        let changes = Changes::new(inbox, &slot, page.columns.iter().map(|column| column.name.clone()), &origin.key);
        let (key, limit) = (origin.key.clone(), request.limit.unwrap_or(u64::MAX));
        let large_values = LargeValues::new(key.clone(), page.columns.clone());
        Ok(Self { slot, changes, _connection, table, key, shape, page, large_values, limit, reached, end })
    }

    async fn next_page(&mut self) -> Result<EventPage> {
        while !self.page.is_full() {
            let Some(event) = self.changes.take()? else {
                self.changes.inbox.fill().await?;
                continue;
            };
            match event {
                Event::Begin => {}
                Event::Relation { leaf, retyped } => {
                    self.shape.note_rows_of(leaf);
                    if retyped {
                        self.large_values.forget_all();
                    }
                }
                Event::Reached(time) | Event::Marker(time) => {
                    self.reached = self.reached.max(time);
                    if self.reached >= self.end || self.page.written >= self.limit {
                        return self.last_page();
                    }
                }
                Event::Insert => self.write_new_row("I").await?,
                Event::Update => self.write_new_row("U").await?,
                Event::Delete => {
                    self.large_values.take(&self.changes)?;
                    self.write_old_key()?;
                }
                Event::Move => {
                    self.write_old_key()?;
                    self.write_new_row("I").await?;
                }
                Event::Truncate(leaves) => {
                    self.large_values.forget_all();
                    let partitions = match self.shape.is_emptied_by(&leaves) {
                        true => vec![0],
                        false => leaves.into_iter().map(|leaf| self.shape.ordinal(leaf)).collect(),
                    };
                    let change = Some((self.changes.lsn, self.changes.transaction));
                    partitions.into_iter().try_for_each(|at| self.page.write("T", change, at, &[], |_| Datum::Null))?;
                }
            }
        }
        Ok(self.page.take(None))
    }

    fn last_page(&mut self) -> Result<EventPage> {
        if let (Err(gone), 0) = (&self.table, self.page.written) {
            return Err(gone.clone());
        }
        Ok(self.page.take(Some(ReadPosition { source: self.shape.position(self.reached), ..ReadPosition::default() })))
    }

    fn write_old_key(&mut self) -> Result<()> {
        let changes = &self.changes;
        let (change, partition) = (Some((changes.lsn, changes.transaction)), self.shape.ordinal(changes.leaf));
        self.page.write("D", change, partition, &[], |column| changes.before(column))
    }

    async fn write_new_row(&mut self, operation: &str) -> Result<()> {
        let (changes, earlier) = (&self.changes, self.large_values.take(&self.changes)?);
        let mut found = Vec::new();
        if changes.lacks_values() {
            let table =
                self.table.as_ref().ok().filter(|table| !self.key.is_empty() && is_same_key(&self.key, &table.key));
            let source = table.map(|table| (&self.slot, table));
            found = Box::pin(self.large_values.find(changes, earlier, source, self.reached)).await?;
        }
        let missing: Vec<_> =
            (0..found.len()).filter(|column| changes.lacks(*column) && found[*column].is_none()).collect();
        if let Some(column) = missing.first()
            && !self.page.outputs.iter().any(|output| matches!(output, Output::Missing))
        {
            return Err(lost_value(&self.page.columns[*column], changes.lsn));
        }
        self.large_values.remember(changes, &found)?;
        let (change, partition) = (Some((changes.lsn, changes.transaction)), self.shape.ordinal(changes.leaf));
        self.page.write(operation, change, partition, &missing, |column| match changes.after(column) {
            Datum::Unchanged => found[column].as_deref().map_or(Datum::Null, Datum::Text),
            value => value,
        })
    }
}

fn lost_value(column: &Column, lsn: u64) -> Error {
    let name = Identifier(&column.name);
    let message =
        format!("the update at $lsn {lsn} lacks the large value of {name}, which has since been replaced or deleted");
    Error::new(ErrorKind::SourceUnsuitable, message).with_hint(
        "Select \"$missing\" too, which names the columns that read NULL for that reason. After ALTER TABLE … REPLICA \
         IDENTITY FULL, Postgres sends every value",
    )
}
