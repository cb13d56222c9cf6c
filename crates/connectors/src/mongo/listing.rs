//! `listCollections`.

use bson::{Document, RawDocumentBuf, doc};
use bytes::Bytes;
use futures::TryStreamExt;
use mongodb::Database;
use tailwater_document::Value;
use tailwater_model::Result;

use super::deployment::PRIMARY;
use super::errors::{classify, malformed};
use super::prerequisites::if_allowed;
use super::reply::Reply;

pub(crate) struct Entry {
    pub name: String,
    pub kind: Kind,
    /// This and the next are `None` if the role may see names only.
    pub uuid: Option<Bytes>,
    pub has_images: Option<bool>,
}

pub(crate) enum Kind {
    Collection,
    View { on: Option<String> },
    TimeSeries,
}

/// As much as the role may see of the collections that match.
pub(super) async fn visible_entries(database: &Database, filter: Document) -> Result<Vec<Entry>> {
    match if_allowed(entries(database, filter.clone(), false).await)? {
        Some(entries) => Ok(entries),
        None => entries(database, filter, true).await,
    }
}

pub(super) async fn entries(database: &Database, filter: Document, names_only: bool) -> Result<Vec<Entry>> {
    let command =
        doc! { "listCollections": 1, "filter": filter, "nameOnly": names_only, "authorizedCollections": names_only };
    let command = RawDocumentBuf::try_from(&command).map_err(|_| malformed("name"))?;
    let mut batches =
        database.run_raw_cursor_command(command).selection_criteria(PRIMARY).batch().await.map_err(classify)?;
    let mut entries = Vec::new();
    while let Some(batch) = batches.try_next().await.map_err(classify)? {
        for entry in Reply::new(batch.as_raw_document()).documents()? {
            entries.push(Entry::parse(entry?).ok_or_else(|| malformed("collection name"))?);
        }
    }
    Ok(entries)
}

impl Entry {
    pub fn parse(entry: Value<'_>) -> Option<Self> {
        let options = entry.get("options");
        let kind = match entry.get("type").and_then(Value::as_str) {
            Some("view") => {
                Kind::View { on: options.and_then(|options| Some(options.get("viewOn")?.as_str()?.to_owned())) }
            }
            Some("timeseries") => Kind::TimeSeries,
            _ => Kind::Collection,
        };
        let keeps_images = |options: Value<'_>| {
            let enabled = options.get("changeStreamPreAndPostImages").and_then(|images| images.get("enabled"));
            enabled.is_some_and(|enabled| enabled.bytes == [1])
        };
        let uuid = entry.get("info").and_then(|info| info.get("uuid")?.as_binary());
        let uuid = uuid.map(|(_, uuid)| Bytes::copy_from_slice(uuid));
        Some(Self { name: entry.get("name")?.as_str()?.to_owned(), kind, uuid, has_images: options.map(keeps_images) })
    }
}
