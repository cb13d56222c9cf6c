//! `READ_STREAM` and `READ_SNAPSHOT`. A read takes whole pages, up to its limit or to a proof that it has all that
//! was written before it began.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};
use tailwater_model::{Error, Result, SourceTime};
use tokio::sync::Semaphore;

use super::changes::{Changes, Rigour, Visible};
use super::collection::Collection;
use super::deletes::Deletes;
use super::position::token_text;
use crate::Events;
use crate::mongo::events::{Event, EventRows, snapshot};

/// A statement waits on its client, and must not hold the pages that the node's feeds need meanwhile.
const OWN_LARGE_PAGES: usize = 2;

pub(super) async fn read(mut collection: Collection, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
    let rows = EventRows::new(request, collection.namespace())?;
    if request.snapshot {
        return snapshot(Arc::new(collection), rows).await;
    }
    let rows_left = request.limit.unwrap_or(u64::MAX);
    collection.tuning.fetch_size = Some(rows_left.min(collection.fetch_size() as u64) as usize);
    collection.large_pages = Arc::new(Semaphore::new(OWN_LARGE_PAGES));
    let changes = Changes::open(&collection, &from.source, Rigour::OnDemand).await?;
    let next = |reader: Option<Reader>| async move {
        let Some(mut reader) = reader else { return Ok::<_, Error>(None) };
        let pages = reader.next_pages().await?;
        Ok(Some((stream::iter(pages).map(Ok), Some(reader).filter(|reader| !reader.has_ended()))))
    };
    let reader = Reader { changes, deletes: collection.deletes, rows, rows_left };
    Ok(stream::try_unfold(Some(reader), next).try_flatten().boxed())
}

struct Reader {
    changes: Changes,
    deletes: Deletes,
    rows: EventRows,
    rows_left: u64,
}

impl Reader {
    fn has_ended(&self) -> bool {
        self.rows_left == 0 || self.changes.whole_through() > SourceTime::default()
    }

    async fn next_pages(&mut self) -> Result<Vec<EventPage>> {
        let delivery = self.changes.next().await?;
        let token = token_text(&delivery.standing.place.token);
        delivery.visit(&self.deletes, |Visible { document_key, document, is_delete, .. }| {
            self.rows_left = self.rows_left.saturating_sub(1);
            let (op, document) = if is_delete { ("D", None) } else { ("I", Some(document)) };
            self.rows.push(&Event { op, key: Some(document_key), document, token: Some(&token), ..Event::default() })
        })?;
        let mut pages = self.rows.take();
        if self.has_ended() {
            let end = ReadPosition { source: self.changes.position(), ..ReadPosition::default() };
            pages.push(EventPage { end: Some(end), ..EventPage::default() });
        }
        Ok(pages)
    }
}
