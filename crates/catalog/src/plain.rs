//! Plain tables and views.
//!
//! `CREATE TABLE AS` first reserves the name. One shard entry then either commits the rows or rules that out for good,
//! and the reservation becomes a table or disappears accordingly.

use std::collections::BTreeSet;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use tailwater_model::plain::View;
use tailwater_model::{
    Column, Control, Error, ErrorKind, NodeId, Result, ShardId, StageId, Stream, Table, TableId, TableKind, TableName,
};

use crate::objects::{exists, missing};
use crate::{Catalog, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlainCommand {
    /// Chooses the shard of all plain tables, away from the nodes that are down. A repeat does nothing.
    ChooseShard {
        down: BTreeSet<NodeId>,
    },
    CreateTable {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<Column>,
    },
    /// The reply is `Created`, unless the name is taken and that is tolerated.
    Reserve {
        name: TableName,
        if_not_exists: bool,
        columns: Vec<Column>,
        attempt: StageId,
    },
    /// What the shard has decided about a reservation. A repeat does nothing.
    Settle {
        table: TableId,
        committed: bool,
    },
    DropTable(Removal),
    CreateView {
        view: View,
        if_not_exists: bool,
        or_replace: bool,
    },
    DropView(Removal),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub name: TableName,
    pub if_exists: bool,
    /// Whether the views that depend on it go too.
    pub cascade: bool,
}

/// A table that is being filled, and that no query sees yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub table: Table,
    pub attempt: StageId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plain {
    shard: Option<ShardId>,
    views: OrdMap<TableName, View>,
    reservations: OrdMap<TableId, Reservation>,
}

impl Plain {
    pub fn takes_name(&self, name: &TableName) -> bool {
        self.views.contains_key(name) || self.reserved_names().any(|reserved| reserved == name)
    }

    pub fn uses_schema(&self, schema: &str) -> bool {
        self.views.keys().chain(self.reserved_names()).any(|name| name.schema == schema)
    }

    fn reserved_names(&self) -> impl Iterator<Item = &TableName> {
        self.reservations.values().map(|reservation| &reservation.table.name)
    }

    fn users_of<'a>(&'a self, name: &'a TableName) -> impl Iterator<Item = &'a View> {
        self.views.values().filter(move |view| view.relations.contains(name))
    }

    /// The views that use the relation, directly or through others.
    fn dependents(&self, name: &TableName) -> BTreeSet<TableName> {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![name]);
        while let Some(name) = unvisited.pop() {
            unvisited.extend(self.users_of(name).map(|view| &view.name).filter(|&user| found.insert(user.clone())));
        }
        found
    }
}

impl Catalog {
    /// The shard of all plain tables and of consumed positions, once a statement has needed one.
    pub fn plain_shard(&self) -> Option<ShardId> {
        self.plain.shard
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.plain.views.values()
    }

    pub fn view(&self, name: &TableName) -> Option<&View> {
        self.plain.views.get(name)
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.plain.reservations.values()
    }

    /// A table that statements may write.
    pub fn require_plain_table(&self, name: &TableName) -> Result<&Table> {
        match self.table(name) {
            Some(table) if !table.is_cdc() => Ok(table),
            Some(_) => {
                Err(Error::new(ErrorKind::Invalid, format!("{name} is a CDC table, which only its stream writes"))
                    .with_hint(format!(
                        "Copy it with CREATE TABLE … AS SELECT, or remove it with DROP CDC TABLE {name}"
                    )))
            }
            None if self.view(name).is_some() => {
                Err(Error::new(ErrorKind::Invalid, format!("{name} is a view, not a table")))
            }
            None => Err(missing("table", name, "tables")),
        }
    }

    pub(crate) fn run_plain_command(&mut self, command: PlainCommand) -> Result<Reply> {
        match command {
            PlainCommand::ChooseShard { down } if self.plain.shard.is_none() => {
                let shard = self.place_table(&down)?;
                self.uncount_table(shard);
                self.plain.shard = Some(shard);
            }
            PlainCommand::ChooseShard { .. } => {}
            PlainCommand::CreateTable { name, if_not_exists, columns } => {
                if let Some(table) = self.new_plain_table(name, if_not_exists, columns)? {
                    self.add_plain_table(table);
                }
            }
            PlainCommand::Reserve { name, if_not_exists, columns, attempt } => {
                if let Some(table) = self.new_plain_table(name, if_not_exists, columns)? {
                    let id = table.id;
                    self.plain.reservations.insert(id, Reservation { table, attempt });
                    return Ok(Reply::Created(id.0));
                }
            }
            PlainCommand::Settle { table, committed } => {
                if let Some(reservation) = self.plain.reservations.remove(&table).filter(|_| committed) {
                    self.add_plain_table(reservation.table);
                }
            }
            PlainCommand::DropTable(removal) => return self.drop_plain_table(&removal),
            PlainCommand::CreateView { view, if_not_exists, or_replace } => {
                self.create_view(view, if_not_exists, or_replace)?;
            }
            PlainCommand::DropView(removal) => self.drop_view(&removal)?,
        }
        Ok(Reply::Done)
    }

    fn new_plain_table(&mut self, name: TableName, if_not_exists: bool, columns: Vec<Column>) -> Result<Option<Table>> {
        if !self.may_create_table(&name, if_not_exists)? {
            return Ok(None);
        }
        let shard = self.plain.shard.ok_or_else(|| Error::new(ErrorKind::Internal, "plain tables have no shard"))?;
        let table = Table::new(TableId(self.next_number()), name, TableKind::Plain, columns, Vec::new());
        Ok(Some(Table { shards: vec![shard], ..table }))
    }

    fn add_plain_table(&mut self, table: Table) {
        self.count_table(table.shard());
        self.tables.insert(table.id, table.name.clone(), table);
    }

    fn drop_plain_table(&mut self, removal: &Removal) -> Result<Reply> {
        let id = match self.require_plain_table(&removal.name) {
            Err(error) if removal.if_exists && error.kind == ErrorKind::NotFound => return Ok(Reply::Done),
            found => found?.id,
        };
        self.free_of_views("table", removal)?;
        self.intend(id, |_, _| Ok(Control::Drop))
    }

    fn create_view(&mut self, view: View, if_not_exists: bool, or_replace: bool) -> Result<()> {
        let name = &view.name;
        match self.view(name) {
            Some(_) if !or_replace => return exists("view", name, if_not_exists),
            Some(old) => self.check_replacement(old, &view)?,
            None if self.may_create_table(name, if_not_exists)? => {}
            None => return Ok(()),
        }
        let stays = |table: &Table| table.intent.as_ref().is_none_or(|intent| intent.control != Control::Drop);
        let is_gone = |used: &&TableName| self.view(used).is_none() && !self.table(used).is_some_and(stays);
        if let Some(used) = view.relations.iter().find(is_gone) {
            return Err(missing("table", used, "tables"));
        }
        if let Some(used) = view.streams.iter().find(|used| self.stream(used).is_none()) {
            return Err(missing("stream", used, "streams"));
        }
        self.plain.views.insert(name.clone(), view);
        Ok(())
    }

    fn check_replacement(&self, old: &View, new: &View) -> Result<()> {
        let (name, dependents) = (&new.name, self.plain.dependents(&new.name));
        if new.relations.iter().any(|used| used == name || dependents.contains(used)) {
            return Err(Error::new(ErrorKind::Invalid, format!("view {name} would depend on itself")));
        }
        if old.columns == new.columns {
            return Ok(());
        }
        refuse_if_any(self.plain.users_of(name), format!("the columns of view {name}"))
    }

    fn drop_view(&mut self, removal: &Removal) -> Result<()> {
        let name = &removal.name;
        if self.table(name).is_some() {
            return Err(Error::new(ErrorKind::Invalid, format!("{name} is a table, not a view")));
        }
        if self.plain.views.remove(name).is_none() && !removal.if_exists {
            return Err(missing("view", name, "views"));
        }
        self.free_of_views("view", removal)
    }

    fn free_of_views(&mut self, kind: &str, Removal { name, cascade, .. }: &Removal) -> Result<()> {
        if *cascade {
            self.plain.dependents(name).iter().for_each(|view| drop(self.plain.views.remove(view)));
        }
        refuse_if_any(self.plain.users_of(name), format!("{kind} {name}"))
    }

    pub(crate) fn refuse_if_table_is_used(&self, table: &Table) -> Result<()> {
        refuse_if_any(self.plain.users_of(&table.name), format!("table {}", table.name))
    }

    pub(crate) fn refuse_if_stream_is_used(&self, stream: &Stream) -> Result<()> {
        let users = self.views().filter(|view| view.streams.contains(&stream.name));
        refuse_if_any(users, format!("stream {}", stream.name))
    }
}

fn refuse_if_any<'a>(mut users: impl Iterator<Item = &'a View>, used: String) -> Result<()> {
    users.next().map_or(Ok(()), |View { name, .. }| {
        Err(Error::new(ErrorKind::InUse, format!("view {name} depends on {used}"))
            .with_hint(format!("Run DROP VIEW {name} first")))
    })
}
