//! The changes after a position, up to where the source stood when the read began.

use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};
use tailwater_model::{Column, Error, ErrorKind, Identifier, Origin, Result, SourceTime};

use super::page::PageWriter;
use crate::postgres::changes::{Changes, Event};
use crate::postgres::large_values::LargeValues;
use crate::postgres::prerequisites::is_same_key;
use crate::postgres::replication::{self, Confirmer};
use crate::postgres::shape::Shape;
use crate::postgres::slot::Slot;
use crate::postgres::table::SourceTable;
use crate::postgres::values::Datum;

pub(super) struct ChangeReader {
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
    pub async fn open(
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

    pub async fn next_page(&mut self) -> Result<EventPage> {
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
            && !self.page.names_missing_values()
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
