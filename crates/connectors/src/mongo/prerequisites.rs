//! What `CREATE STREAM` checks. What the role may not see is caught later, by the load or the feed.

use std::collections::HashSet;

use bson::{Bson, Document, doc};
use bytes::Bytes;
use futures::TryStreamExt;
use tailwater_model::{Error, ErrorKind, Result, SourcePosition};

use super::change_cursor::ChangeCursor;
use super::deployment::is_router;
use super::errors::{classify, foreign_shard_key, too_old};
use super::listing::{self, Entry, Kind};
use super::{Collection, Deployment};

const WIRE_VERSION_OF_6_0: i32 = 17;

fn unsuitable(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, message).with_hint(hint)
}

/// `None` if the role lacks the privilege.
pub(super) fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::SourceDenied => Ok(None),
        other => other.map(Some),
    }
}

impl Deployment {
    /// Checks that it has change streams with post-images. Returns whether it is sharded.
    pub(super) async fn check_kind(&self) -> Result<bool> {
        let hello = self.hello().await?;
        if hello.get_i32("maxWireVersion").unwrap_or(0) < WIRE_VERSION_OF_6_0 {
            return Err(too_old());
        }
        if !is_router(&hello) && !hello.contains_key("setName") {
            return Err(unsuitable(
                "the server is standalone, and change streams need a replica set".to_owned(),
                "Restart mongod with --replSet rs0, then run rs.initiate()",
            ));
        }
        Ok(is_router(&hello))
    }

    /// The collections among those that `namespaces` matches whose shard key is not `_id`, if the role may see that.
    pub(super) async fn with_foreign_shard_keys(&self, namespaces: Bson) -> Result<HashSet<String>> {
        let sharded = self.client.database("config").collection::<Document>("collections");
        let entries =
            async { sharded.find(doc! { "_id": namespaces }).projection(doc! { "key": 1 }).await?.try_collect().await };
        let entries: Vec<Document> = if_allowed(entries.await.map_err(classify))?.unwrap_or_default();
        let foreign = entries.iter().filter(|entry| entry.get_document("key").is_ok_and(|key| !key.keys().eq(["_id"])));
        Ok(foreign.filter_map(|entry| Some(entry.get_str("_id").ok()?.to_owned())).collect())
    }
}

impl Collection {
    /// Returns the collection's UUID, if the role may see it, and where a stream starts.
    pub async fn inspect(&self) -> Result<(Option<Bytes>, SourcePosition)> {
        let is_router = self.deployment.check_kind().await?;
        let whole_through = self.time_at("local").await.map_err(|error| self.lacks("find", error))?;
        let identity = self.check_kind_and_images().await?;
        if is_router && !self.deployment.with_foreign_shard_keys(self.namespace().into()).await?.is_empty() {
            return Err(foreign_shard_key(&self.namespace()));
        }
        let position = SourcePosition { token: None, whole_through };
        let opened = ChangeCursor::open(self, &position, Vec::new()).await;
        opened.map_err(|error| self.lacks("changeStream", error))?;
        Ok((identity, position))
    }

    pub(super) fn lacks(&self, privilege: &str, error: Error) -> Error {
        if error.kind != ErrorKind::SourceDenied {
            return error;
        }
        let (database, collection) = (self.database.name(), &self.name);
        error.context(format!("the {privilege} privilege on {} is needed", self.namespace())).with_hint(format!(
            "Give the location a USER and PASSWORD, and that user a role with db.grantPrivilegesToRole(\"<role>\", \
             [{{resource: {{db: {database:?}, collection: {collection:?}}}, actions: [\"find\", \"changeStream\"]}}])"
        ))
    }

    pub(super) async fn listing(&self, names_only: bool) -> Result<Option<Entry>> {
        Ok(listing::entries(&self.database, doc! { "name": &self.name }, names_only).await?.pop())
    }

    /// Returns the collection's UUID, if the role may see it.
    async fn check_kind_and_images(&self) -> Result<Option<Bytes>> {
        let entry = listing::visible_entries(&self.database, doc! { "name": &self.name }).await?.pop();
        let (namespace, database) = (self.namespace(), self.database.name());
        let Some(entry) = entry else {
            return Err(Error::new(ErrorKind::NotFound, format!("collection {namespace} does not exist")).with_hint(
                format!(
                    "Names are case-sensitive. To create it, run db.getSiblingDB({database:?}).createCollection({:?}, \
                     {{changeStreamPreAndPostImages: {{enabled: true}}}})",
                    self.name
                ),
            ));
        };
        match &entry.kind {
            Kind::View { on } => {
                let base = on.as_deref().unwrap_or("<its collection>");
                let hint = format!("Stream what it is a view on: COLLECTION = '{database}.{base}'");
                Err(unsuitable(format!("{namespace} is a view, and views have no change stream"), hint))
            }
            Kind::TimeSeries => Err(unsuitable(
                format!("{namespace} is a time-series collection, and those have no change stream"),
                "Copy it into an ordinary collection, with aggregate([{$merge: \"<name>\"}]), and stream that",
            )),
            Kind::Collection if entry.has_images == Some(false) => Err(self.keeps_no_images()),
            Kind::Collection => Ok(entry.uuid),
        }
    }

    pub(super) fn keeps_no_images(&self) -> Error {
        let hint = format!("Run {}", self.enable_images_command());
        unsuitable(format!("{} does not keep pre- and post-images", self.namespace()), hint)
    }
}
