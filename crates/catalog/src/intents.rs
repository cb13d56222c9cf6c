//! Statements that touch both the catalog and a shard.
//!
//! The catalog records an intent, one shard entry decides it, and anyone who sees the intent may finish it. A
//! table has one intent at a time, so its shard sees them in order. A stream is reserved by the intent to attach
//! it and released when its detach is finished, so it never has two holders.

use tailwater_model::{Control, Error, ErrorKind, Intent, Result, Table, TableAction, TableId, TableName};

use crate::objects::missing;
use crate::{Catalog, Decided, IntentsOf, Reply};

impl Catalog {
    pub fn require_cdc_table(&self, name: &TableName) -> Result<&Table> {
        match self.table(name) {
            Some(table) if table.is_cdc() => Ok(table),
            Some(_) => Err(Error::new(ErrorKind::Invalid, format!("{name} is a plain table, not a CDC table"))),
            None => Err(missing("CDC table", name, "cdc_ingests")),
        }
    }

    /// The tables with an unfinished intent.
    pub fn pending(&self, of: IntentsOf) -> Vec<&Table> {
        let belongs = |table: &&Table| match of {
            IntentsOf::Table(id) => table.id == id,
            IntentsOf::Mirror(id) => table.membership.as_ref().is_some_and(|membership| membership.mirror == id),
        };
        self.tables_with_intents().filter(belongs).collect()
    }

    pub(crate) fn alter_table(&mut self, name: &TableName, action: TableAction) -> Result<Reply> {
        let id = self.require_cdc_table(name)?.id;
        self.intend(id, |catalog, table| {
            catalog.check_member_action(table, &action)?;
            match (action, table.stream.and_then(|id| catalog.stream_by_id(id))) {
                (TableAction::Attach { stream }, None) => {
                    let stream = catalog.require_free_stream(&stream)?;
                    Ok(Control::Attach { stream: stream.id, position: stream.position.clone() })
                }
                (TableAction::Attach { .. }, Some(attached)) => Err(Error::new(
                    ErrorKind::WrongState,
                    format!("stream {} is already attached to {name}", attached.name),
                )
                .with_hint(format!("Run ALTER CDC TABLE {name} DETACH STREAM first"))),
                (_, None) => Err(Error::new(ErrorKind::WrongState, format!("no stream is attached to {name}"))
                    .with_hint(format!("Run ALTER CDC TABLE {name} ATTACH STREAM with a stream's name first"))),
                (TableAction::Detach, _) => Ok(Control::Detach),
                (TableAction::Resume, _) => Ok(Control::Resume),
                (TableAction::Pause, _) => Ok(Control::Pause),
                (TableAction::Reload, _) => Ok(Control::Reload),
            }
        })
    }

    pub(crate) fn intend(
        &mut self,
        id: TableId,
        control: impl FnOnce(&Self, &Table) -> Result<Control>,
    ) -> Result<Reply> {
        let table = self.table_by_id(id).ok_or_else(|| Error::new(ErrorKind::NotFound, "the table was dropped"))?;
        if table.intent.is_some() {
            return Ok(Reply::Blocked(IntentsOf::Table(id)));
        }
        let control = control(self, table)?;
        self.record_intent(id, control);
        Ok(Reply::Intended(IntentsOf::Table(id)))
    }

    /// The table must have no other intent.
    pub(crate) fn record_intent(&mut self, id: TableId, control: Control) {
        let number = self.next_number();
        let Some(table) = self.tables.get_mut(&id) else { return };
        if let Control::Attach { stream, .. } | Control::Follow { stream, .. } = control
            && let Some(stream) = self.streams.get_mut(&stream)
        {
            table.stream = Some(stream.id);
            stream.held_by = Some(id);
        }
        table.intent = Some(Intent { number, control });
        self.tables_with_intents.insert(id);
    }

    pub(crate) fn finish_intent(&mut self, Decided { table: id, number, position }: Decided) {
        let Some(table) = self.tables.get_mut(&id) else { return };
        let Some(intent) = table.intent.take_if(|intent| intent.number == number) else { return };
        self.tables_with_intents.remove(&id);
        if matches!(intent.control, Control::Detach | Control::Drop)
            && let Some(stream) = table.stream.take().and_then(|stream| self.streams.get_mut(&stream))
        {
            (stream.held_by, stream.epoch) = (None, number);
            if let Some(position) = position {
                stream.position = position;
            }
            if table.membership.is_some() {
                let name = stream.name.clone();
                self.streams.remove(&name);
            }
        }
        if intent.control == Control::Drop {
            let (name, shard, membership) = (table.name.clone(), table.shard(), table.membership.take());
            self.tables.remove(&name);
            self.uncount_table(shard);
            membership.into_iter().for_each(|membership| self.forget_if_dropped(membership.mirror));
        }
    }
}
