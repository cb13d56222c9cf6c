//! Mirrors, and the tables and streams that they make and own.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Condition, Control, DEFAULT_SCHEMA, Error, ErrorKind, Identifier, LocationId, Membership, Mirror, MirrorChanges,
    MirrorId, MirrorSpec, MirrorState, NodeId, OnHistoryLost, Origin, Result, SourcePosition, Stream, StreamId, Table,
    TableAction, TableId, TableName, TableShape,
};

use crate::objects::{exists, missing};
use crate::{Catalog, IntentsOf, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MirrorCommand {
    Create { name: String, if_not_exists: bool, location: LocationId, spec: MirrorSpec },
    SetPaused { name: String, paused: bool },
    Set { name: String, changes: MirrorChanges },
    Update(Findings),
}

/// How a mirror's source differs from one revision of the mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub mirror: MirrorId,
    pub revision: u64,
    pub collections: Vec<(String, Finding)>,
    pub skipped: BTreeMap<String, String>,
    /// The nodes that did not answer just now. A new shard avoids them.
    pub down: BTreeSet<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    /// New, mended, or another collection than the one that had the name.
    Fresh {
        identity: Option<Bytes>,
        position: SourcePosition,
    },
    Unfit(Error),
    Dropped,
    /// The mirror no longer selects it.
    LeftOut,
}

impl Catalog {
    pub fn mirrors(&self) -> impl Iterator<Item = &Mirror> {
        self.mirrors.values()
    }

    pub fn mirror(&self, name: &str) -> Option<&Mirror> {
        self.mirrors.named(name)
    }

    pub fn require_mirror(&self, name: &str) -> Result<&Mirror> {
        self.mirror(name).ok_or_else(|| missing("mirror", name, "mirrors"))
    }

    pub fn mirror_by_id(&self, id: MirrorId) -> Option<&Mirror> {
        self.mirrors.get(&id)
    }

    pub fn mirror_of(&self, table: &Table) -> Option<&Mirror> {
        self.mirror_by_id(table.membership.as_ref()?.mirror)
    }

    /// In order of name.
    pub fn tables_in<'a>(&'a self, schema: &'a str) -> impl Iterator<Item = &'a Table> {
        let first = TableName { schema: schema.to_owned(), name: String::new() };
        self.tables.named_from(first).take_while(move |table| table.name.schema == schema)
    }

    /// Whether the name is free. If a mirror has it, that is an error unless `if_not_exists`.
    pub fn may_create_mirror(&self, name: &str, if_not_exists: bool) -> Result<bool> {
        if self.mirror(name).is_some() {
            return exists("mirror", name, if_not_exists).map(|()| false);
        }
        if name == DEFAULT_SCHEMA || self.tables_in(name).next().is_some() || self.plain.uses_schema(name) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("the schema {name} is in use"))
                .with_hint("A mirror is a schema of its own: choose another name"));
        }
        Ok(true)
    }

    pub(crate) fn run_mirror_command(&mut self, command: MirrorCommand) -> Result<Reply> {
        match command {
            MirrorCommand::Create { name, if_not_exists, location, spec } => {
                if !self.may_create_mirror(&name, if_not_exists)? {
                    return Ok(Reply::Done);
                }
                if self.location_by_id(location).is_none() {
                    return Err(Error::new(ErrorKind::NotFound, "the location was dropped meanwhile"));
                }
                let (id, state, skipped) = (MirrorId(self.next_number()), MirrorState::Running, BTreeMap::new());
                let mirror =
                    Mirror { id, name: name.clone(), location, spec, state, shard: None, skipped, revision: 0 };
                self.mirrors.insert(id, name, mirror);
                Ok(Reply::Created(id.0))
            }
            MirrorCommand::SetPaused { name, paused: true } => self.set_state(&name, MirrorState::Paused),
            MirrorCommand::SetPaused { name, paused: false } => self.set_state(&name, MirrorState::Running),
            MirrorCommand::Set { name, changes } => {
                let mut mirror = self.require_mirror(&name)?.clone();
                mirror.spec.change(changes)?;
                mirror.revision += 1;
                self.mirrors.insert(mirror.id, name, mirror);
                Ok(Reply::Done)
            }
            MirrorCommand::Update(findings) => self.update_mirror(findings),
        }
    }

    pub(crate) fn drop_mirror(&mut self, name: &str) -> Result<Reply> {
        let id = self.require_mirror(name)?.id;
        self.tables_in(name).try_for_each(|table| self.refuse_if_table_is_used(table))?;
        let reply = self.set_state(name, MirrorState::Dropping)?;
        self.forget_if_dropped(id);
        Ok(reply)
    }

    pub(crate) fn forget_if_dropped(&mut self, id: MirrorId) {
        let dropping = self.mirror_by_id(id).filter(|mirror| mirror.state == MirrorState::Dropping);
        if let Some(name) = dropping.map(|mirror| mirror.name.clone())
            && self.tables_in(&name).next().is_none()
        {
            self.mirrors.remove(&name);
        }
    }

    fn set_state(&mut self, name: &str, state: MirrorState) -> Result<Reply> {
        let id = self.require_mirror(name)?.id;
        if !self.pending(IntentsOf::Mirror(id)).is_empty() {
            return Ok(Reply::Blocked(IntentsOf::Mirror(id)));
        }
        let control = match state {
            MirrorState::Running => Control::Resume,
            MirrorState::Paused => Control::Pause,
            MirrorState::Dropping => Control::Drop,
        };
        let affected = |table: &&Table| control == Control::Drop || table.condition() == &Condition::Sound;
        for table in self.tables_in(name).filter(affected).map(|table| table.id).collect::<Vec<_>>() {
            self.record_intent(table, control.clone());
        }
        self.mirrors.get_mut(&id).into_iter().for_each(|mirror| mirror.state = state);
        Ok(Reply::Intended(IntentsOf::Mirror(id)))
    }

    fn update_mirror(
        &mut self,
        Findings { mirror: id, revision, collections, skipped, down }: Findings,
    ) -> Result<Reply> {
        if !self.pending(IntentsOf::Mirror(id)).is_empty() {
            return Ok(Reply::Blocked(IntentsOf::Mirror(id)));
        }
        let mirror = self.mirror_by_id(id).filter(|mirror| mirror.revision == revision);
        let mut mirror = mirror.ok_or_else(|| Error::new(ErrorKind::Fenced, "the mirror changed meanwhile"))?.clone();
        (mirror.revision, mirror.skipped) = (revision + 1, skipped);
        for (collection, finding) in collections {
            let name = TableName { schema: mirror.name.clone(), name: collection };
            let table = match self.table(&name) {
                Some(table) => table.id,
                None if matches!(finding, Finding::Dropped | Finding::LeftOut) => continue,
                None => self.add_member(&mut mirror, name.clone(), &down)?,
            };
            let condition = match finding {
                Finding::Fresh { identity, position } => {
                    let stream = self.renew_stream(&mirror, &name, identity, position.clone());
                    let paused = mirror.state == MirrorState::Paused;
                    self.record_intent(table, Control::Follow { stream, position, paused });
                    Condition::Sound
                }
                Finding::Unfit(error) => {
                    self.record_intent(table, Control::Fail(error.clone()));
                    Condition::Unfit(error)
                }
                // Its feed goes on to the drop, so that the table has all that came before.
                Finding::Dropped => Condition::Dropped,
                Finding::LeftOut => {
                    let error = Error::new(ErrorKind::WrongState, "the mirror no longer selects the collection");
                    self.record_intent(table, Control::Fail(error.with_hint(format!("Run DROP CDC TABLE {name}"))));
                    Condition::Dropped
                }
            };
            if let Some(table) = self.tables.get_mut(&table) {
                table.membership = Some(Membership { mirror: id, condition });
            }
        }
        self.mirrors.insert(id, mirror.name.clone(), mirror);
        Ok(Reply::Intended(IntentsOf::Mirror(id)))
    }

    fn add_member(&mut self, mirror: &mut Mirror, name: TableName, down: &BTreeSet<NodeId>) -> Result<TableId> {
        self.check_room_for_tables(1)?;
        let shard = match mirror.shard {
            Some(shard) => {
                self.count_table(shard);
                shard
            }
            None => self.place_table(down)?,
        };
        mirror.shard = mirror.spec.consistent.then_some(shard);
        let (id, TableShape { kind, columns, key }) = (TableId(self.next_number()), TableShape::of_documents());
        let table = Table::new(id, name.clone(), kind, columns, key);
        self.tables.insert(id, name, Table { on_history_lost: OnHistoryLost::Reload, shards: vec![shard], ..table });
        Ok(id)
    }

    fn renew_stream(
        &mut self,
        mirror: &Mirror,
        table: &TableName,
        identity: Option<Bytes>,
        position: SourcePosition,
    ) -> StreamId {
        let old = self.table(table).and_then(|table| self.stream_by_id(table.stream?));
        if let Some(old) = old.map(|old| old.name.clone()) {
            self.streams.remove(&old);
        }
        let id = StreamId(self.next_number());
        let mut name = format!("{}.{}", table.schema, table.name);
        while self.stream(&name).is_some() {
            name.push('_');
        }
        let object = format!("{}.{}", mirror.spec.database, table.name);
        let origin = Origin::of_documents(object, identity, mirror.spec.options.clone());
        let location = mirror.location;
        self.streams.insert(id, name.clone(), Stream { id, name, location, origin, position, epoch: 0, held_by: None });
        id
    }

    pub(crate) fn check_member_action(&self, table: &Table, action: &TableAction) -> Result<()> {
        let Some(mirror) = self.mirror_of(table) else { return Ok(()) };
        let (name, mirror_name) = (&table.name, Identifier(&mirror.name));
        let refused = |why: String, hint: String| Err(Error::new(ErrorKind::WrongState, why).with_hint(hint));
        match (action, table.condition()) {
            (TableAction::Attach { .. } | TableAction::Detach, _) => refused(
                format!("mirror {mirror_name} manages the stream of {name}"),
                "PAUSE or RELOAD the table, or drop the mirror".to_owned(),
            ),
            (TableAction::Pause, _) if mirror.spec.consistent => refused(
                "the tables of a CONSISTENT mirror move together".to_owned(),
                format!("Run ALTER MIRROR {mirror_name} PAUSE"),
            ),
            (TableAction::Resume | TableAction::Reload, _) if mirror.state == MirrorState::Paused => {
                refused(format!("mirror {mirror_name} is paused"), format!("Run ALTER MIRROR {mirror_name} RESUME"))
            }
            (_, Condition::Unfit(error)) => Err(error.clone().context(format!("{name} starts by itself once mended"))),
            (TableAction::Resume | TableAction::Reload, Condition::Dropped) => refused(
                format!("the collection of {name} was dropped or left out"),
                format!("The table reloads when a collection takes the name. To remove it, run DROP CDC TABLE {name}"),
            ),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_member_drop(&self, table: &Table) -> Result<()> {
        match self.mirror_of(table) {
            Some(mirror) if table.condition() != &Condition::Dropped => {
                Err(Error::new(ErrorKind::InUse, format!("{} belongs to mirror {}", table.name, mirror.name))
                    .with_hint(
                        "It can be dropped once its collection has been, or after ALTER MIRROR … SET (EXCLUDE = …)",
                    ))
            }
            _ => Ok(()),
        }
    }
}
