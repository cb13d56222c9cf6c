//! The large values that the WAL leaves out of an update, for reads of events.
//!
//! An earlier event of the same read may have had the value. Otherwise it is still in the table, unless a later change
//! has replaced or deleted it. So a second copy of the slot is read up to a snapshot, to follow the row to the key that
//! it has there. What neither way finds is lost, and is never guessed.

use std::collections::HashMap;

use bytes::Bytes;
use tailwater_model::{Column, Result, SourceTime};

use super::changes::{Changes, Event};
use super::errors::malformed;
use super::login::Purpose;
use super::replication;
use super::server::Snapshot;
use super::slot::Slot;
use super::table::SourceTable;
use super::values::{Datum, data_row};
use super::wire::Wire;

/// Postgres stores nothing out of line in a row of under 2 kB, but the columns that are read may be a part of it.
const LARGE_ROW_BYTES: usize = 256;
const REMEMBERED_BYTES: usize = 8 << 20;
const EVENTS_PER_LOOK_AHEAD: usize = 100_000;

type Key = Vec<String>;
/// For each column, its value if that is known and not NULL.
pub(super) type Values = Vec<Option<Bytes>>;

pub(super) struct LargeValues {
    key: Vec<String>,
    columns: Vec<Column>,
    /// The latest large rows. The second half takes the place of the first when it is full.
    remembered: [HashMap<Key, Values>; 2],
    newer_bytes: usize,
    look_ahead: Option<LookAhead>,
}

impl LargeValues {
    pub fn new(key: Vec<String>, columns: Vec<Column>) -> Self {
        Self { key, columns, remembered: Default::default(), newer_bytes: 0, look_ahead: None }
    }

    pub fn forget_all(&mut self) {
        self.remembered = Default::default();
    }

    /// Takes out what is remembered of the row that an update or a delete is about.
    pub fn take(&mut self, changes: &Changes) -> Result<Option<Values>> {
        if self.remembered.iter().all(HashMap::is_empty) {
            return Ok(None);
        }
        let key = changes.key_before(&self.key)?;
        Ok(self.remembered.iter_mut().find_map(|rows| rows.remove(&key)))
    }

    /// The values that the last change lacks, as far as they can be found. `open_since` is where its transaction's
    /// predecessor ended.
    pub async fn find(
        &mut self,
        changes: &Changes,
        earlier: Option<Values>,
        source: Option<(&Slot, &SourceTable)>,
        open_since: SourceTime,
    ) -> Result<Values> {
        let mut values = earlier.unwrap_or_else(|| vec![None; self.columns.len()]);
        let is_wanted = |column: usize, values: &Values| changes.lacks(column) && values[column].is_none();
        let Some((slot, table)) = source.filter(|_| (0..values.len()).any(|column| is_wanted(column, &values))) else {
            return Ok(values);
        };
        let look_ahead = match self.look_ahead.take().filter(|known| known.events.contains_key(&changes.lsn)) {
            Some(known) => known,
            None => LookAhead::from(slot, changes, &self.key, &self.columns, open_since).await?,
        };
        let kept = self.look_ahead.insert(look_ahead).kept_since(changes.lsn, table, &self.key, &self.columns).await?;
        for (column, kept) in kept.into_iter().enumerate() {
            if is_wanted(column, &values) {
                values[column] = kept;
            }
        }
        Ok(values)
    }

    /// Notes the row after an insert or an update, given the values that were found for it.
    pub fn remember(&mut self, changes: &Changes, found: &[Option<Bytes>]) -> Result<()> {
        let value = |column: usize| match changes.after(column) {
            Datum::Text(text) => Some(text),
            Datum::Unchanged => found.get(column)?.as_deref(),
            Datum::Null => None,
        };
        let bytes: usize = (0..self.columns.len()).filter_map(value).map(<[u8]>::len).sum();
        if self.key.is_empty() || !(LARGE_ROW_BYTES..=REMEMBERED_BYTES).contains(&bytes) {
            return Ok(());
        }
        self.newer_bytes += bytes + 64 * self.columns.len();
        if self.newer_bytes > REMEMBERED_BYTES {
            (self.remembered[0], self.newer_bytes) = (std::mem::take(&mut self.remembered[1]), bytes);
        }
        let values = (0..self.columns.len()).map(|column| value(column).map(Bytes::copy_from_slice)).collect();
        self.remembered[1].insert(changes.key_after(&self.key)?, values);
        Ok(())
    }
}

/// What becomes of the rows of some events that lack values, up to a snapshot.
struct LookAhead {
    /// In a transaction that has the snapshot.
    wire: Wire,
    /// From an event's place in the WAL to its row in `fates`, and its number among the changes that were followed.
    events: HashMap<u64, (usize, u64)>,
    fates: Vec<Fate>,
}

struct Fate {
    /// `None` if it is deleted.
    key: Option<Key>,
    /// For each column, the number of the last change that gave it a value.
    set_by: Vec<u64>,
}

impl LookAhead {
    /// Begins with the last change of `main`.
    async fn from(slot: &Slot, main: &Changes, key: &[String], columns: &[Column], start: SourceTime) -> Result<Self> {
        slot.server.wait_until_visible(&[main.transaction.id]).await?;
        let mut wire = slot.server.open(Purpose::Queries).await?;
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_current_snapshot()";
        let snapshot = Snapshot::parse(&wire.text(begin, 0).await?)?;
        let (copy_wire, copy, start) = slot.copy(start, false).await?;
        let end = slot.mark().await?;
        let (inbox, _connection) = replication::start(copy_wire, &copy, slot.name(), start).await?;
        let mut changes = Changes::new(inbox, slot, columns.iter().map(|column| column.name.clone()), key);

        let (mut found, mut followed) = (Self { wire, events: HashMap::new(), fates: Vec::new() }, HashMap::new());
        for number in 1.. {
            let Some(event) = changes.take()? else {
                changes.inbox.fill().await?;
                continue;
            };
            match event {
                Event::Reached(time) | Event::Marker(time) if time >= end => break,
                _ if !snapshot.sees(changes.transaction.id) => {}
                // A row of another partition is then taken for lost, which errs on the safe side.
                Event::Truncate(_) => followed.drain().for_each(|(_, row): (Key, usize)| found.fates[row].key = None),
                Event::Delete => {
                    followed.remove(&changes.key_before(key)?).into_iter().for_each(|row| found.fates[row].key = None);
                }
                Event::Update | Event::Move => {
                    let has_begun = !found.events.is_empty() || changes.lsn == main.lsn;
                    let is_wanted = has_begun && changes.lacks_values() && found.events.len() < EVENTS_PER_LOOK_AHEAD;
                    let row = match followed.remove(&changes.key_before(key)?) {
                        Some(row) => row,
                        None if is_wanted => {
                            found.fates.push(Fate { key: None, set_by: vec![0; columns.len()] });
                            found.fates.len() - 1
                        }
                        None => continue,
                    };
                    if is_wanted {
                        found.events.insert(changes.lsn, (row, number));
                    }
                    let (fate, new_key) = (&mut found.fates[row], changes.key_after(key)?);
                    let given = fate.set_by.iter_mut().enumerate().filter(|(column, _)| changes.sets(*column));
                    given.for_each(|(_, set_by)| *set_by = number);
                    fate.key = Some(new_key.clone());
                    followed.insert(new_key, row);
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// The values that the event's row has kept ever since.
    async fn kept_since(
        &mut self,
        lsn: u64,
        table: &SourceTable,
        names: &[String],
        columns: &[Column],
    ) -> Result<Values> {
        let (row, number) = *self.events.get(&lsn).ok_or_else(|| malformed("second copy of a slot"))?;
        let Fate { key: Some(key), set_by } = &self.fates[row] else { return Ok(Vec::new()) };
        // The stream's key may have the table's columns in another order.
        let key: Vec<_> =
            table.key.iter().filter_map(|name| Some(key[names.iter().position(|it| it == name)?].clone())).collect();
        let Some(found) = self.wire.rows(&table.look_up_query(columns, &key)).await?.pop() else {
            return Ok(Vec::new());
        };
        let kept = |(value, set_by): (Datum<'_>, &u64)| match value {
            Datum::Text(text) if *set_by < number => Some(Bytes::copy_from_slice(text)),
            _ => None,
        };
        Ok(data_row(&found).zip(set_by).map(kept).collect())
    }
}
