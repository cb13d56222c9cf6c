//! Decodes what pgoutput sends. A change's values stay in the message that brought them.

use std::collections::BTreeMap;

use bytes::BytesMut;
use tailwater_model::{Identifier, Result, SourceTime};

use super::errors::{history_lost, malformed, unreachable};
use super::reader::{Field, Reader};
use super::replication::EPOCH_MICROS;
use super::server::MARKER_PREFIX;
use super::slot::Slot;
use super::values::Datum;
use super::wire::{Inbox, Message};

pub(super) enum Event {
    Begin,
    /// Every transaction before this time has been sent, and none is open.
    Reached(SourceTime),
    /// The same, at a marker that was written for this stream.
    Marker(SourceTime),
    /// The first change to a leaf follows, or the first since its definition may have changed.
    Relation {
        leaf: u32,
        retyped: bool,
    },
    Insert,
    Update,
    /// An update that changes the key.
    Move,
    Delete,
    Truncate(Vec<u32>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Transaction {
    pub id: u32,
    pub commit: SourceTime,
    /// Since 1970.
    pub commit_micros: i64,
}

struct Layout {
    /// Where each wanted column is in the leaf's tuples.
    places: Vec<usize>,
    width: usize,
    /// Whether its old tuples have the key.
    identifies: bool,
}

pub(super) struct Changes {
    pub inbox: Inbox,
    slot: String,
    /// The wanted columns, and which of them are the key.
    names: Vec<String>,
    key: Vec<usize>,
    layouts: BTreeMap<u32, Layout>,
    /// The wanted columns' types and modifiers in the last relation.
    types: Vec<u64>,
    in_transaction: bool,
    pub transaction: Transaction,
    /// The last change: where it is in the WAL, its leaf, its message, and the wanted columns' places in that.
    pub lsn: u64,
    pub leaf: u32,
    message: BytesMut,
    old: Vec<Field>,
    new: Vec<Field>,
    tuple: Vec<Field>,
}

impl Changes {
    /// Columns are numbered as in `names`.
    pub fn new(inbox: Inbox, slot: &Slot, names: impl IntoIterator<Item = String>, key: &[String]) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        let place = |name: &String| {
            names.iter().position(|known| known == name).unwrap_or_else(|| {
                names.push(name.clone());
                names.len() - 1
            })
        };
        let (key, slot) = (key.iter().map(place).collect(), slot.name().to_owned());
        let (layouts, types, transaction, message, old, new, tuple) = Default::default();
        Self {
            inbox,
            slot,
            names,
            key,
            layouts,
            types,
            in_transaction: false,
            transaction,
            lsn: 0,
            leaf: 0,
            message,
            old,
            new,
            tuple,
        }
    }

    /// The next event, if it has arrived.
    pub fn take(&mut self) -> Result<Option<Event>> {
        while let Some(Message { tag, body }) = self.inbox.take()? {
            if tag != b'd' {
                return Err(unreachable("it ended the replication"));
            }
            let event = self.decode(&mut Reader::new(&body))?;
            if event.is_some() {
                self.message = body;
                return Ok(match event {
                    Some(Event::Update) if self.key_changed() => Some(Event::Move),
                    other => other,
                });
            }
        }
        // So that the inbox can use its buffer again.
        self.message = BytesMut::new();
        Ok(None)
    }

    /// The value after an insert or an update. An unchanged one is taken from the old tuple, if that has it.
    #[inline]
    pub fn after(&self, column: usize) -> Datum<'_> {
        match (self.new[column], self.old.get(column)) {
            (Field::Unchanged, Some(old @ Field::Text(..))) => self.datum(*old),
            (new, _) => self.datum(new),
        }
    }

    /// The key's value before a move or a delete, and NULL elsewhere. Without a key, the whole row identifies it.
    pub fn before(&self, column: usize) -> Datum<'_> {
        let identifies = self.key.is_empty() || self.key.contains(&column);
        self.old.get(column).filter(|_| identifies).map_or(Datum::Null, |old| self.datum(*old))
    }

    /// Whether the last insert or update gave the column a value, which may be the one that it had.
    pub fn sets(&self, column: usize) -> bool {
        !matches!(self.new[column], Field::Unchanged)
    }

    pub fn lacks(&self, column: usize) -> bool {
        !self.sets(column) && self.after(column) == Datum::Unchanged
    }

    pub fn lacks_values(&self) -> bool {
        (0..self.new.len()).any(|column| self.lacks(column))
    }

    /// The values of the key's columns, in the order of `names`, after an insert or an update.
    pub fn key_after(&self, names: &[String]) -> Result<Vec<String>> {
        names.iter().map(|name| self.after(self.place(name)?).to_text()).collect()
    }

    /// The same before an update or a delete.
    pub fn key_before(&self, names: &[String]) -> Result<Vec<String>> {
        if self.old.is_empty() {
            return self.key_after(names);
        }
        names.iter().map(|name| self.before(self.place(name)?).to_text()).collect()
    }

    fn place(&self, name: &String) -> Result<usize> {
        self.names.iter().position(|known| known == name).ok_or_else(|| malformed("key"))
    }

    fn key_changed(&self) -> bool {
        !self.old.is_empty() && self.key.iter().any(|column| self.before(*column) != self.after(*column))
    }

    #[inline]
    fn datum(&self, field: Field) -> Datum<'_> {
        match field {
            Field::Null => Datum::Null,
            Field::Unchanged => Datum::Unchanged,
            Field::Text(start, end) => Datum::Text(&self.message[start as usize..end as usize]),
        }
    }

    fn decode(&mut self, reader: &mut Reader<'_>) -> Result<Option<Event>> {
        let (kind, lsn) = (reader.byte()?, reader.u64()?);
        if kind == b'k' {
            return Ok((!self.in_transaction).then_some(Event::Reached(SourceTime(lsn))));
        }
        // The end of the WAL, and the server's clock.
        reader.take(16)?;
        self.lsn = lsn;
        Ok(Some(match reader.byte()? {
            b'B' => {
                let (commit, micros, id) = (SourceTime(reader.u64()?), reader.u64()? as i64, reader.u32()?);
                self.transaction = Transaction { id, commit, commit_micros: micros.saturating_add(EPOCH_MICROS) };
                self.in_transaction = true;
                Event::Begin
            }
            b'C' => {
                // Flags, and where the commit record begins.
                reader.take(9)?;
                self.in_transaction = false;
                Event::Reached(SourceTime(reader.u64()?))
            }
            b'M' => {
                let (_flags, end, prefix, length) = (reader.byte()?, reader.u64()?, reader.name()?, reader.u32()?);
                let is_ours =
                    prefix == MARKER_PREFIX.as_bytes() && reader.take(length as usize)? == self.slot.as_bytes();
                return Ok((is_ours && !self.in_transaction).then_some(Event::Marker(SourceTime(end))));
            }
            b'R' => self.read_relation(reader)?,
            b'I' => self.read_tuples(reader, Event::Insert)?,
            b'U' => self.read_tuples(reader, Event::Update)?,
            b'D' => self.read_tuples(reader, Event::Delete)?,
            b'T' => {
                let (leaves, _flags) = (reader.u32()?, reader.byte()?);
                Event::Truncate((0..leaves).map(|_| reader.u32()).collect::<Result<_>>()?)
            }
            // A type's name, or a replication origin.
            b'Y' | b'O' => return Ok(None),
            _ => return Err(malformed("replication message")),
        }))
    }

    fn read_relation(&mut self, reader: &mut Reader<'_>) -> Result<Event> {
        let (leaf, _schema, _name, _identity) = (reader.u32()?, reader.name()?, reader.name()?, reader.byte()?);
        let mut columns = Vec::new();
        for _ in 0..reader.u16()? {
            let (is_key, name, type_and_modifier) = (reader.byte()? & 1 == 1, reader.name()?, reader.u64()?);
            columns.push((name, is_key, type_and_modifier));
        }
        let place = |name: &String| {
            let lacking =
                || history_lost(format!("changes lack column {}, which was dropped or renamed", Identifier(name)));
            columns.iter().position(|(sent, ..)| *sent == name.as_bytes()).ok_or_else(lacking)
        };
        let places = self.names.iter().map(place).collect::<Result<Vec<_>>>()?;
        let is_sent = |column: &usize| columns[places[*column]].1;
        let identifies = self.key.iter().all(is_sent);
        let types: Vec<_> = places.iter().map(|place| columns[*place].2).collect();
        let retyped = types != self.types;
        self.types = types;
        self.layouts.insert(leaf, Layout { places, width: columns.len(), identifies });
        Ok(Event::Relation { leaf, retyped })
    }

    fn read_tuples(&mut self, reader: &mut Reader<'_>, event: Event) -> Result<Event> {
        self.leaf = reader.u32()?;
        let layout = self.layouts.get(&self.leaf).ok_or_else(|| malformed("relation"))?;
        if !layout.identifies && !matches!(event, Event::Insert) {
            return Err(history_lost("changes lack the key, since the table's replica identity was changed"));
        }
        self.old.clear();
        self.new.clear();
        while !reader.is_done() {
            let wanted = if reader.byte()? == b'N' { &mut self.new } else { &mut self.old };
            self.tuple.clear();
            for _ in 0..reader.u16()? {
                self.tuple.push(reader.field()?);
            }
            if self.tuple.len() != layout.width {
                return Err(malformed("tuple"));
            }
            wanted.extend(layout.places.iter().map(|place| self.tuple[*place]));
        }
        let needed = if matches!(event, Event::Delete) { &self.old } else { &self.new };
        if needed.len() == self.names.len() { Ok(event) } else { Err(malformed("tuple")) }
    }
}
