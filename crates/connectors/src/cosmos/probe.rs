//! Tells a page that is empty from one that is throttled, by a read that cannot be empty.
//!
//! The best such read is a page of the same partition from an earlier token, its [`Witness`], since that is throttled
//! in the same way. A partition with no known document has only a query, which is throttled with an error.

use std::sync::atomic::{AtomicU64, Ordering};

use bson::{RawDocumentBuf, cstr, rawdoc};
use parking_lot::Mutex;
use tailwater_model::{ErrorKind, Result};
use tokio::sync::OnceCell;

use super::collection::Collection;
use super::page::ChangePage;
use super::position::Witness;
use crate::mongo::reply::Reply;

#[derive(Default)]
pub(super) struct Probe {
    /// Empty if the service does not give them.
    first_tokens: OnceCell<Vec<RawDocumentBuf>>,
    /// Pages with events, from any partition.
    pages: AtomicU64,
    /// What `pages` was when the collection was last found empty.
    empty_at: Mutex<Option<u64>>,
}

impl Probe {
    pub fn count_page(&self) {
        self.pages.fetch_add(1, Ordering::SeqCst);
    }

    /// A collection that was empty and now is not owes an event, however well its queries are answered.
    async fn answers_query(&self, collection: &Collection) -> Result<bool> {
        let pages = self.pages.load(Ordering::SeqCst);
        let Some(is_found) = has_document(collection, None).await? else { return Ok(false) };
        let mut empty_at = self.empty_at.lock();
        if !is_found {
            *empty_at = Some(pages);
        }
        Ok(!is_found || *empty_at != Some(pages))
    }

    /// One attempt to learn whether the service answers reads of a partition just now. It may find or lose a witness.
    pub async fn is_answered(
        &self,
        collection: &Collection,
        index: usize,
        witness: &mut Option<Witness>,
    ) -> Result<bool> {
        let Some(known) = witness else {
            let tokens = async { unless_refused(collection.first_tokens().await).map(Option::unwrap_or_default) };
            if let Some(token) = self.first_tokens.get_or_try_init(|| tokens).await?.get(index) {
                let page = unless_refused(collection.watch(token, 1).await)?;
                *witness = page.and_then(|(_, page)| Witness::of(token.clone(), &page));
            }
            return Ok(witness.is_some() || self.answers_query(collection).await?);
        };
        let is_lost = match unless_refused(collection.watch(&known.token, 1).await)? {
            Some((_, page)) if !page.is_empty() => return Ok(true),
            Some(_) => has_document(collection, Some(known.document_key.as_bytes())).await? == Some(false),
            None => true,
        };
        witness.take_if(|_| is_lost);
        Ok(false)
    }
}

impl Witness {
    /// `page` was read from `token`.
    pub(super) fn of(token: RawDocumentBuf, page: &ChangePage) -> Option<Self> {
        let document_key = RawDocumentBuf::from_bytes(page.changes().next()?.key.bytes.to_vec()).ok()?;
        Some(Self { token, document_key })
    }
}

/// A probe that the service will not run is no fault of the stream.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind, ErrorKind::SourceFailed | ErrorKind::HistoryLost) => Ok(None),
        other => other.map(Some),
    }
}

/// `None` if the page is empty and its cursor goes on.
async fn has_document(collection: &Collection, filter: Option<&[u8]>) -> Result<Option<bool>> {
    let mut command = collection.find_command(filter);
    command.append(cstr!("projection"), rawdoc! { "_id": 1 });
    command.append(cstr!("limit"), 1);
    let (cursor, reply) = collection.open_cursor(&command).await?;
    let is_found = Reply::new(&reply).documents()?.next().is_some();
    Ok((is_found || !cursor.is_open()).then_some(is_found))
}
