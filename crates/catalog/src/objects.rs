//! Creating and dropping locations, streams and tables.

use std::collections::BTreeSet;
use std::fmt::Display;

use bytes::Bytes;
use tailwater_model::limits::MAX_TABLES;
use tailwater_model::{
    Control, Error, ErrorKind, Location, LocationId, NodeId, ObjectName, Result, StoredSecret, Stream, Table,
};

use crate::{Catalog, Reply};

impl Catalog {
    pub(crate) fn create_location(&mut self, location: Location, if_not_exists: bool) -> Result<()> {
        if self.location(&location.name).is_some() {
            return exists("location", &location.name, if_not_exists);
        }
        self.locations.insert(location.id, location.name.clone(), location);
        Ok(())
    }

    pub(crate) fn seal_password(&mut self, location: LocationId, sealed: Bytes) {
        if let Some(Location { password: Some(password @ StoredSecret::Plain(_)), .. }) =
            self.locations.get_mut(&location)
        {
            *password = StoredSecret::Sealed(sealed);
        }
    }

    /// Whether the name is free. If it is not, that is an error unless `if_not_exists`.
    pub fn may_create_stream(&self, name: &str, if_not_exists: bool) -> Result<bool> {
        self.stream(name).map_or(Ok(true), |_| exists("stream", name, if_not_exists).map(|()| false))
    }

    pub(crate) fn create_stream(&mut self, stream: Stream, if_not_exists: bool) -> Result<()> {
        if !self.may_create_stream(&stream.name, if_not_exists)? {
            return Ok(());
        }
        if self.location_by_id(stream.location).is_none() {
            return Err(Error::new(ErrorKind::NotFound, "the location was dropped while the stream was being created"));
        }
        self.streams.insert(stream.id, stream.name.clone(), stream);
        Ok(())
    }

    pub(crate) fn create_table(
        &mut self,
        mut table: Table,
        if_not_exists: bool,
        down: &BTreeSet<NodeId>,
    ) -> Result<()> {
        if self.table(&table.name).is_some() {
            return exists("table", &table.name, if_not_exists);
        }
        if self.tables.len() >= MAX_TABLES {
            return Err(Error::new(ErrorKind::LimitExceeded, format!("a cluster holds at most {MAX_TABLES} tables"))
                .with_hint("Drop tables that are not needed"));
        }
        table.shards = vec![self.place_table(down)?];
        self.tables.insert(table.id, table.name.clone(), table);
        Ok(())
    }

    pub(crate) fn drop_object(&mut self, object: ObjectName, if_exists: bool) -> Result<Reply> {
        let dropped = match object {
            ObjectName::Location(name) => self.drop_location(&name),
            ObjectName::Stream(name) => self.drop_stream(&name),
            ObjectName::CdcTable(name) => self.intend(&name, |_, _| Ok(Control::Drop)),
        };
        match dropped {
            Err(error) if if_exists && error.kind == ErrorKind::NotFound => Ok(Reply::Done),
            other => other,
        }
    }

    fn drop_location(&mut self, name: &String) -> Result<Reply> {
        let id = self.require_location(name)?.id;
        if let Some(stream) = self.streams().find(|stream| stream.location == id) {
            return Err(Error::new(ErrorKind::InUse, format!("stream {} depends on location {name}", stream.name))
                .with_hint(format!("Run DROP STREAM {} first", stream.name)));
        }
        self.locations.remove(name);
        Ok(Reply::Done)
    }

    fn drop_stream(&mut self, name: &String) -> Result<Reply> {
        self.require_free_stream(name)?;
        self.streams.remove(name);
        Ok(Reply::Done)
    }

    pub fn require_location(&self, name: &str) -> Result<&Location> {
        self.location(name).ok_or_else(|| missing("location", name, "locations"))
    }

    pub(crate) fn require_free_stream(&self, name: &str) -> Result<&Stream> {
        let stream = self.stream(name).ok_or_else(|| missing("stream", name, "streams"))?;
        match stream.held_by.and_then(|table| self.table_by_id(table)) {
            None => Ok(stream),
            Some(Table { name: table, .. }) => {
                Err(Error::new(ErrorKind::InUse, format!("stream {name} is attached to CDC table {table}"))
                    .with_hint(format!("Run ALTER CDC TABLE {table} DETACH STREAM first")))
            }
        }
    }
}

fn exists(kind: &str, name: impl Display, tolerated: bool) -> Result<()> {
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
