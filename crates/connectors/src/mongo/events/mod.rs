//! A collection's events and snapshots, for `READ_STREAM`.

mod change;
mod changes;
mod rows;
mod snapshot;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tailwater_model::events::{ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, Result};

pub(crate) use self::rows::{Event, EventRows};
pub(crate) use self::snapshot::snapshot;
use super::Collection;
use crate::Events;

pub(crate) const AFTER_A_GAP: &str = "READ_SNAPSHOT loads the collection again and moves the stream past the gap";

pub(super) async fn read(collection: Collection, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
    let rows = EventRows::new(request, collection.namespace())?;
    let enable_images = collection.enable_images_command();
    let events = match request.snapshot {
        true => snapshot(Arc::new(collection), rows).await,
        false => changes::read(collection, from, request, rows).await,
    };
    with_hints_for_reads(events, format!("{AFTER_A_GAP}. If images are off, first run {enable_images}"))
}

/// The usual hints are about CDC tables.
pub(crate) fn with_hints_for_reads(events: Result<Events>, after_a_gap: String) -> Result<Events> {
    let advise = move |error: Error| match error.kind {
        ErrorKind::HistoryLost => error.with_hint(after_a_gap.clone()),
        ErrorKind::SourceObjectGone => error.with_hint("Create a new stream for the new collection"),
        _ => error,
    };
    Ok(events.map_err(&advise)?.map_err(advise).boxed())
}
