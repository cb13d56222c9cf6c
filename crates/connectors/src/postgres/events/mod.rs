//! `READ_STREAM` and `READ_SNAPSHOT`. Changes are read from a temporary copy of the slot, which itself moves only
//! once a consuming read has committed.

mod changes;
mod page;
mod snapshot;

use futures::StreamExt;
use futures::stream::try_unfold;
use tailwater_model::events::{ReadPosition, ReadRequest};
use tailwater_model::{Origin, Result};

use self::changes::ChangeReader;
use self::page::PageWriter;
use self::snapshot::SnapshotReader;
use super::slot::Slot;
use crate::Events;

pub(super) async fn read(slot: Slot, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
    let page = PageWriter::new(origin, &request.columns);
    let reader = match request.snapshot {
        true => Reader::Snapshot(Box::new(SnapshotReader::open(slot, from, request, page).await?)),
        false => Reader::Changes(Box::new(ChangeReader::open(slot, origin, from, request, page).await?)),
    };
    let pages = try_unfold(Some(reader), |reader| async {
        let Some(mut reader) = reader else { return Ok(None) };
        let page = match &mut reader {
            Reader::Snapshot(reader) => reader.next_page().await?,
            Reader::Changes(reader) => reader.next_page().await?,
        };
        let rest = page.end.is_none().then_some(reader);
        Ok(Some((page, rest)))
    });
    Ok(pages.boxed())
}

enum Reader {
    Snapshot(Box<SnapshotReader>),
    Changes(Box<ChangeReader>),
}
