//! Tells a page that is empty from one that is throttled, by a read that cannot be empty.
//!
//! The best such read is a page of the same partition from an earlier token, its [`Witness`], since that is throttled
//! in the same way. A partition with no known document has only a query, which is throttled with an error.

use bson::{RawDocumentBuf, cstr, rawdoc};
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
}

impl Probe {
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
            return Ok(witness.is_some() || has_document(collection, None).await?.is_some());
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
    Ok(Some(is_found).filter(|_| is_found || !cursor.is_open()))
}
