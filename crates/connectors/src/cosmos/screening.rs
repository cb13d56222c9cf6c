//! What only the collection can say about a page's events, since the change stream takes no other pipeline: which of
//! their documents match an application's filter, and whether one of their ids is also under another shard key.

use std::collections::{HashMap, HashSet};

use bson::cstr;
use tailwater_document::{Value, tag, write_key};
use tailwater_model::Result;

use super::collection::Collection;
use super::cursor::Pages;
use super::deletes::at_path;
use super::errors::{malformed, repeated_id};
use super::page::ChangePage;
use super::raw;
use crate::mongo::sorted_rows::key_of;

const INCLUDED: Value<'static> = Value { tag: tag::INT32, bytes: &[1, 0, 0, 0] };

impl Collection {
    /// `shard_key` has the paths other than `_id`.
    pub async fn ensure_unique_ids(&self, page: &ChangePage, shard_key: &[String]) -> Result<()> {
        if shard_key.is_empty() || page.is_empty() {
            return Ok(());
        }
        let stored = self.look_up(page, None, shard_key).await?;
        let mut shards = HashMap::new();
        for document in stored.documents()?.into_iter().chain(page.changes().filter_map(|change| change.document)) {
            let (mut id, mut shard) = (Vec::new(), Vec::new());
            key_of(document, &mut id)?;
            for path in shard_key {
                write_key(at_path(document, path).unwrap_or(Value::NULL), &mut shard).map_err(|_| malformed("key"))?;
            }
            if *shards.entry(id).or_insert_with(|| shard.clone()) != shard {
                return Err(repeated_id(&self.namespace()));
            }
        }
        Ok(())
    }

    /// The keys of the page's documents that match the filter, if there is one. A document that has changed since
    /// is judged as it is now, and comes again.
    pub async fn matching_keys(&self, page: &ChangePage) -> Result<Option<HashSet<Vec<u8>>>> {
        let Some(filter) = self.tuning.filter.as_deref().filter(|_| !page.is_empty()) else { return Ok(None) };
        let matching = self.look_up(page, Some(filter), &[]).await?;
        let keys = matching.documents()?.into_iter().map(|document| {
            let mut key = Vec::new();
            key_of(document, &mut key).map(|_| key)
        });
        keys.collect::<Result<_>>().map(Some)
    }

    async fn look_up(&self, page: &ChangePage, filter: Option<&[u8]>, paths: &[String]) -> Result<Pages> {
        let ids = bson::rawdoc! { "_id": raw::list("$in", page.changes().map(|change| change.id)) };
        let mut command = self.find_command([ids.as_bytes()].into_iter().chain(filter));
        let paths = paths.iter().map(String::as_str).chain(["_id"]);
        command.append(cstr!("projection"), raw::document(paths.map(|path| (path, INCLUDED))));
        command.append(cstr!("batchSize"), page.len() as i32 + 1);
        self.find_all(&command).await
    }
}
