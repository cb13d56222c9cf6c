//! Creating and dropping streams.
//!
//! A Postgres stream has a slot on its source, which fills the source's disk if it is forgotten. So the catalog knows
//! of a slot from before it is made until after it is removed: as a stream's, or else as a [`Discard`].

use bytes::Bytes;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Error, ErrorKind, Location, LocationId, Origin, Result, SourceKind, SourcePosition, Stream, StreamId, Table,
};

use crate::objects::{exists, missing};
use crate::{Catalog, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StreamCommand {
    Create {
        name: String,
        if_not_exists: bool,
        location: LocationId,
        origin: Origin,
        position: SourcePosition,
    },
    /// Says that a stream's traces are about to be made.
    Reserve(LocationId, Origin),
    /// Says that they are still being made. It fails if they have been given up.
    Renew(Origin),
    /// Gives them up, unless a stream has them.
    Abandon(LocationId, Origin),
    /// Says that they have been removed.
    Forget(Origin),
}

/// What streams have left on their sources, and is still to be removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Discards(OrdMap<Option<Bytes>, Discard>);

/// Traces on a source that belong to no stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discard {
    /// A copy, since the location can be dropped while its source is down.
    pub location: Location,
    pub origin: Origin,
    /// How often a `CREATE STREAM` has renewed its claim, as long as it has one.
    pub renewals: Option<u64>,
}

/// Whether a stream of this kind has anything on its source.
pub fn leaves_traces(source: SourceKind) -> bool {
    source == SourceKind::Postgres
}

impl Catalog {
    pub(crate) fn run_stream_command(&mut self, command: StreamCommand) -> Result<Reply> {
        match command {
            StreamCommand::Create { name, if_not_exists, location, origin, position } => {
                if !self.may_create_stream(&name, if_not_exists)? {
                    return Ok(Reply::Done);
                }
                if leaves_traces(self.location_of_new_stream(location)?.source) {
                    self.renew(&origin)?;
                    self.discards.0.remove(&origin.identity);
                }
                let id = StreamId(self.next_number());
                let stream = Stream { id, name: name.clone(), location, origin, position, epoch: 0, held_by: None };
                self.streams.insert(id, name, stream);
                return Ok(Reply::Created(id.0));
            }
            StreamCommand::Reserve(location, origin) => self.add_discard(location, origin, Some(0))?,
            StreamCommand::Renew(origin) => self.renew(&origin)?,
            StreamCommand::Abandon(location, origin) => match self.discards.0.get_mut(&origin.identity) {
                Some(discard) => discard.renewals = None,
                None => self.add_discard(location, origin, None)?,
            },
            StreamCommand::Forget(origin) => drop(self.discards.0.remove(&origin.identity)),
        }
        Ok(Reply::Done)
    }

    fn location_of_new_stream(&self, id: LocationId) -> Result<&Location> {
        self.location_by_id(id).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the location was dropped while the stream was being created")
        })
    }

    /// A command that is repeated or late must not discard what a stream has.
    fn add_discard(&mut self, location: LocationId, origin: Origin, renewals: Option<u64>) -> Result<()> {
        let location = self.location_of_new_stream(location)?.clone();
        if leaves_traces(location.source) && self.streams().all(|stream| stream.origin.identity != origin.identity) {
            self.discards.0.entry(origin.identity.clone()).or_insert(Discard { location, origin, renewals });
        }
        Ok(())
    }

    fn renew(&mut self, origin: &Origin) -> Result<()> {
        let renewals = self.discards.0.get_mut(&origin.identity).and_then(|discard| discard.renewals.as_mut());
        *renewals.ok_or_else(|| {
            Error::new(ErrorKind::Timeout, "the stream was given up, because its node lost touch with the coordinators")
                .with_hint("Try again")
        })? += 1;
        Ok(())
    }

    pub fn discards(&self) -> impl Iterator<Item = &Discard> {
        self.discards.0.values()
    }

    pub fn discard(&self, origin: &Origin) -> Option<&Discard> {
        self.discards.0.get(&origin.identity)
    }

    /// Whether the name is free. If it is not, that is an error unless `if_not_exists`.
    pub fn may_create_stream(&self, name: &str, if_not_exists: bool) -> Result<bool> {
        self.stream(name).map_or(Ok(true), |_| exists("stream", name, if_not_exists).map(|()| false))
    }

    pub(crate) fn drop_stream(&mut self, name: &String) -> Result<Reply> {
        let stream = self.require_free_stream(name)?;
        self.refuse_if_stream_is_used(stream)?;
        let (location, origin) = (stream.location, stream.origin.clone());
        self.streams.remove(name);
        self.add_discard(location, origin, None)?;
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
