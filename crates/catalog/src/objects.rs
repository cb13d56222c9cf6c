//! Creating, changing and dropping locations and tables.

use std::collections::BTreeSet;
use std::fmt::Display;

use bytes::Bytes;
use tailwater_model::limits::MAX_TABLES;
use tailwater_model::{
    Control, Error, ErrorKind, Location, LocationId, NodeId, ObjectName, Result, Secret, StoredSecret, Table, TableName,
};

use crate::{Catalog, Reply};

impl Catalog {
    pub(crate) fn create_location(&mut self, location: Location, if_not_exists: bool) -> Result<()> {
        if self.location(&location.name).is_some() {
            return exists("location", &location.name, if_not_exists);
        }
        let id = LocationId(self.next_number());
        self.locations.insert(id, location.name.clone(), Location { id, ..location });
        Ok(())
    }

    pub(crate) fn alter_location(&mut self, before: &Location, after: Location) -> Result<()> {
        let changed = || Error::new(ErrorKind::WrongState, "the location changed meanwhile").with_hint("Try again");
        *self.locations.get_mut(&before.id).filter(|location| *location == before).ok_or_else(changed)? = after;
        Ok(())
    }

    pub(crate) fn seal_password(&mut self, location: LocationId, plain: &Secret, sealed: Bytes) {
        if let Some(location) = self.locations.get_mut(&location)
            && matches!(&location.password, Some(StoredSecret::Plain(stored)) if stored == plain)
        {
            location.password = Some(StoredSecret::Sealed(sealed));
        }
    }

    /// Whether a table or view may take the name. If it may not, that is an error unless `if_not_exists`.
    pub fn may_create_table(&self, name: &TableName, if_not_exists: bool) -> Result<bool> {
        if self.table(name).is_some() || self.plain.takes_name(name) {
            return exists("table", name, if_not_exists).map(|()| false);
        }
        if self.mirror(&name.schema).is_some() {
            return Err(Error::new(ErrorKind::Invalid, format!("the schema {} is a mirror", name.schema))
                .with_hint("Choose another schema"));
        }
        self.check_room_for_tables(1).map(|()| true)
    }

    pub fn check_room_for_tables(&self, more: usize) -> Result<()> {
        if self.tables.len() + more <= MAX_TABLES {
            return Ok(());
        }
        Err(Error::new(ErrorKind::LimitExceeded, format!("a cluster holds at most {MAX_TABLES} tables"))
            .with_hint("Drop tables that are not needed"))
    }

    pub(crate) fn create_table(
        &mut self,
        mut table: Table,
        if_not_exists: bool,
        down: &BTreeSet<NodeId>,
    ) -> Result<()> {
        if !self.may_create_table(&table.name, if_not_exists)? {
            return Ok(());
        }
        table.shards = vec![self.place_table(down)?];
        self.tables.insert(table.id, table.name.clone(), table);
        Ok(())
    }

    pub(crate) fn drop_object(&mut self, object: ObjectName, if_exists: bool) -> Result<Reply> {
        let dropped = match object {
            ObjectName::Location(name) => self.drop_location(&name),
            ObjectName::Stream(name) => self.drop_stream(&name),
            ObjectName::CdcTable(name) => self.drop_cdc_table(&name),
            ObjectName::Mirror(name) => self.drop_mirror(&name),
        };
        match dropped {
            Err(error) if if_exists && error.kind == ErrorKind::NotFound => Ok(Reply::Done),
            other => other,
        }
    }

    fn drop_location(&mut self, name: &String) -> Result<Reply> {
        let id = self.require_location(name)?.id;
        if let Some(mirror) = self.mirrors().find(|mirror| mirror.location == id) {
            return Err(Error::new(ErrorKind::InUse, format!("mirror {} depends on location {name}", mirror.name))
                .with_hint(format!("Run DROP MIRROR {} first", mirror.name)));
        }
        if let Some(stream) = self.streams().find(|stream| stream.location == id) {
            return Err(Error::new(ErrorKind::InUse, format!("stream {} depends on location {name}", stream.name))
                .with_hint(format!("Run DROP STREAM {} first", stream.name)));
        }
        self.locations.remove(name);
        Ok(Reply::Done)
    }

    fn drop_cdc_table(&mut self, name: &TableName) -> Result<Reply> {
        self.intend(self.require_cdc_table(name)?.id, |catalog, table| {
            catalog.check_member_drop(table)?;
            catalog.refuse_if_table_is_used(table).map(|()| Control::Drop)
        })
    }

    pub fn require_location(&self, name: &str) -> Result<&Location> {
        self.location(name).ok_or_else(|| missing("location", name, "locations"))
    }
}

pub(crate) fn exists(kind: &str, name: impl Display, tolerated: bool) -> Result<()> {
    if tolerated {
        return Ok(());
    }
    Err(Error::new(ErrorKind::AlreadyExists, format!("{kind} {name} already exists"))
        .with_hint("Choose another name, drop it first, or add IF NOT EXISTS"))
}

pub(crate) fn missing(kind: &str, name: impl Display, view: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{kind} {name} does not exist"))
        .with_hint(format!("See information_schema.{view} for those that do"))
}
