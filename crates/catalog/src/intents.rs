//! Statements that touch both the catalog and a shard.
//!
//! The catalog records an intent, one shard entry decides it, and anyone who sees the intent may finish it. A
//! table has one intent at a time, so its shard sees them in order. A stream is reserved by the intent to attach
//! it and released when its detach is finished, so it never has two holders.

use tailwater_model::{
    Control, Error, ErrorKind, Intent, Result, SourcePosition, Table, TableAction, TableId, TableName,
};

use crate::objects::missing;
use crate::{Catalog, Reply};

impl Catalog {
    pub(crate) fn alter_table(&mut self, name: &TableName, action: TableAction) -> Result<Reply> {
        self.intend(name, |catalog, table| match (action, table.stream.and_then(|id| catalog.stream_by_id(id))) {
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
        })
    }

    pub(crate) fn intend(
        &mut self,
        name: &TableName,
        control: impl FnOnce(&Self, &Table) -> Result<Control>,
    ) -> Result<Reply> {
        let mut table = self.table(name).ok_or_else(|| missing("CDC table", name, "cdc_ingests"))?.clone();
        let (id, shard) = (table.id, table.shard());
        if let Some(intent) = table.intent {
            return Ok(Reply::Blocked { table: id, shard, intent });
        }
        let intent = Intent { control: control(self, &table)?, number: self.next_number() };
        if let Control::Attach { stream, .. } = intent.control {
            table.stream = Some(stream);
            self.streams.get_mut(&stream).into_iter().for_each(|stream| stream.held_by = Some(id));
        }
        table.intent = Some(intent.clone());
        self.tables.insert(id, name.clone(), table);
        self.tables_with_intents.insert(id);
        Ok(Reply::Intended { table: id, shard, intent })
    }

    pub(crate) fn finish_intent(&mut self, id: TableId, number: u64, position: Option<SourcePosition>) {
        let Some(table) = self.tables.get_mut(&id) else { return };
        let Some(intent) = table.intent.take_if(|intent| intent.number == number) else { return };
        self.tables_with_intents.remove(&id);
        if matches!(intent.control, Control::Detach | Control::Drop)
            && let Some(stream) = table.stream.take().and_then(|stream| self.streams.get_mut(&stream))
        {
            stream.held_by = None;
            if let Some(position) = position {
                stream.position = position;
            }
        }
        if intent.control == Control::Drop {
            let (name, shard) = (table.name.clone(), table.shard());
            self.tables.remove(&name);
            self.shards.get_mut(&shard).into_iter().for_each(|placement| placement.tables -= 1);
        }
    }
}
