//! Creating and dropping streams.

use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, LocationId, Origin, Result, SourcePosition, Stream, StreamId, Table};

use crate::objects::{exists, missing};
use crate::{Catalog, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StreamCommand {
    Create { name: String, if_not_exists: bool, location: LocationId, origin: Origin, position: SourcePosition },
}

/// What streams have left on their sources, and is still to be removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Discards {}

impl Catalog {
    pub(crate) fn run_stream_command(&mut self, command: StreamCommand) -> Result<Reply> {
        let StreamCommand::Create { name, if_not_exists, location, origin, position } = command;
        if !self.may_create_stream(&name, if_not_exists)? {
            return Ok(Reply::Done);
        }
        if self.location_by_id(location).is_none() {
            return Err(Error::new(ErrorKind::NotFound, "the location was dropped while the stream was being created"));
        }
        let id = StreamId(self.next_number());
        self.streams.insert(id, name.clone(), Stream { id, name, location, origin, position, epoch: 0, held_by: None });
        Ok(Reply::Created(id.0))
    }

    /// Whether the name is free. If it is not, that is an error unless `if_not_exists`.
    pub fn may_create_stream(&self, name: &str, if_not_exists: bool) -> Result<bool> {
        self.stream(name).map_or(Ok(true), |_| exists("stream", name, if_not_exists).map(|()| false))
    }

    pub(crate) fn drop_stream(&mut self, name: &String) -> Result<Reply> {
        self.refuse_if_stream_is_used(self.require_free_stream(name)?)?;
        self.streams.remove(name);
        Ok(Reply::Done)
    }

    pub fn require_free_stream(&self, name: &str) -> Result<&Stream> {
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
