//! What `CREATE STREAM` checks. What the role may not see is caught later, by the load or the feed.

use bson::{Bson, Document, doc};
use bytes::Bytes;
use tailwater_model::{Error, ErrorKind, Result, SourcePosition};

use super::Collection;
use super::change_cursor::ChangeCursor;
use super::deployment::{PRIMARY, is_router};
use super::errors::{classify, foreign_shard_key, too_old};

const WIRE_VERSION_OF_6_0: i32 = 17;

fn unsuitable(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, message).with_hint(hint)
}

/// `None` if the role lacks the privilege.
fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::SourceDenied => Ok(None),
        other => other.map(Some),
    }
}

impl Collection {
    /// Returns the collection's UUID, if the role may see it, and where a stream starts.
    pub async fn inspect(&self) -> Result<(Option<Bytes>, SourcePosition)> {
        let hello = self.deployment.hello().await?;
        if hello.get_i32("maxWireVersion").unwrap_or(0) < WIRE_VERSION_OF_6_0 {
            return Err(too_old());
        }
        if !is_router(&hello) && !hello.contains_key("setName") {
            return Err(unsuitable(
                "the server is standalone, and change streams need a replica set".to_owned(),
                "Restart mongod with --replSet rs0, then run rs.initiate()",
            ));
        }
        let whole_through = self.time_at("local").await.map_err(|error| self.lacks("find", error))?;
        let identity = self.check_kind_and_images().await?;
        if is_router(&hello) {
            self.check_shard_key().await?;
        }
        let position = SourcePosition { token: None, whole_through };
        let opened = ChangeCursor::open(self, &position, Vec::new()).await;
        opened.map_err(|error| self.lacks("changeStream", error))?;
        Ok((identity, position))
    }

    fn lacks(&self, privilege: &str, error: Error) -> Error {
        if error.kind != ErrorKind::SourceDenied {
            return error;
        }
        let (database, collection) = (self.database.name(), &self.name);
        error.context(format!("the {privilege} privilege on {} is needed", self.namespace())).with_hint(format!(
            "Give the location a USER and PASSWORD, and that user a role with db.grantPrivilegesToRole(\"<role>\", \
             [{{resource: {{db: {database:?}, collection: {collection:?}}}, actions: [\"find\", \"changeStream\"]}}])"
        ))
    }

    async fn listing(&self, names_only: bool) -> Result<Option<Document>> {
        let command = doc! {
            "listCollections": 1,
            "filter": { "name": &self.name },
            "nameOnly": names_only,
            "authorizedCollections": names_only,
        };
        let reply = self.database.run_command(command).selection_criteria(PRIMARY).await.map_err(classify)?;
        let batch = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
        Ok(batch.ok().and_then(|batch| batch.first()?.as_document().cloned()))
    }

    /// Returns the collection's UUID, if the role may see it.
    async fn check_kind_and_images(&self) -> Result<Option<Bytes>> {
        let listing = match if_allowed(self.listing(false).await)? {
            Some(listing) => listing,
            None => self.listing(true).await?,
        };
        let namespace = self.namespace();
        let Some(listing) = listing else {
            return Err(Error::new(ErrorKind::NotFound, format!("collection {namespace} does not exist")).with_hint(
                format!(
                    "Names are case-sensitive. To create it, run db.getSiblingDB({:?}).createCollection({:?}, \
                 {{changeStreamPreAndPostImages: {{enabled: true}}}})",
                    self.database.name(),
                    self.name
                ),
            ));
        };
        let options = listing.get_document("options").ok();
        match listing.get_str("type").unwrap_or_default() {
            "view" => {
                let base = options.and_then(|options| options.get_str("viewOn").ok()).unwrap_or("<its collection>");
                let hint = format!("Stream what it is a view on: COLLECTION = '{}.{base}'", self.database.name());
                return Err(unsuitable(format!("{namespace} is a view, and views have no change stream"), hint));
            }
            "timeseries" => {
                return Err(unsuitable(
                    format!("{namespace} is a time-series collection, and those have no change stream"),
                    "Copy it into an ordinary collection, with aggregate([{$merge: \"<name>\"}]), and stream that",
                ));
            }
            _ => {}
        }
        let has_images = |options: &Document| {
            options
                .get_document("changeStreamPreAndPostImages")
                .and_then(|images| images.get_bool("enabled"))
                .is_ok_and(|on| on)
        };
        if options.is_some_and(|options| !has_images(options)) {
            let hint = format!("Run {}", self.enable_images_command());
            return Err(unsuitable(format!("{namespace} does not keep pre- and post-images"), hint));
        }
        Ok(match listing.get_document("info").ok().and_then(|info| info.get("uuid")) {
            Some(Bson::Binary(uuid)) => Some(uuid.bytes.clone().into()),
            _ => None,
        })
    }

    async fn check_shard_key(&self) -> Result<()> {
        let sharded = self.deployment.client.database("config").collection::<Document>("collections");
        let entry = if_allowed(sharded.find_one(doc! { "_id": self.namespace() }).await.map_err(classify))?.flatten();
        match entry.as_ref().and_then(|entry| entry.get_document("key").ok()) {
            Some(key) if !key.keys().eq(["_id"]) => Err(foreign_shard_key(&self.namespace())),
            _ => Ok(()),
        }
    }
}
