//! Sending single commands to MongoDB and to Cosmos DB.

use async_trait::async_trait;
use bson::{Document, RawDocumentBuf, Timestamp, doc, rawdoc};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tailwater_model::application::{Component, bad_property};
use tailwater_model::{Error, ErrorKind, Options, Result, Secret, SourceKind};

use crate::mongo::Deployment;
use crate::mongo::deployment::PRIMARY;
use crate::mongo::errors::classify;
use crate::{Connection, cosmos};

#[async_trait]
pub trait Commands: Send + Sync {
    /// A reply with `ok: 0` is an error. One with `writeErrors` is not.
    async fn run(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf>;

    /// As `run`, but a command that is throttled is not sent again. It fails as `LimitExceeded`.
    async fn run_once(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        self.run(database, command).await
    }

    /// Whether every write costs request units, also one that is refused.
    fn is_metered(&self) -> bool {
        false
    }

    /// The time of the latest write, where a majority read can be older than that.
    async fn latest_time(&self, _database: &str, _collection: &str) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// The paths of the fields. There are none if the collection is unsharded or missing.
    async fn shard_key(&self, database: &str, collection: &str) -> Result<Vec<String>>;
}

#[async_trait]
impl Commands for Deployment {
    async fn run(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let database = self.client.database(database);
        database.run_raw_command(command).selection_criteria(PRIMARY).as_raw().await.map_err(classify)
    }

    async fn latest_time(&self, database: &str, collection: &str) -> Result<Option<Timestamp>> {
        let read = rawdoc! {
            "find": collection,
            "limit": 1,
            "singleBatch": true,
            "projection": { "_id": 1 },
            "readConcern": { "level": "local" },
        };
        Ok(Commands::run(self, database, read).await?.get_timestamp("operationTime").ok())
    }

    async fn shard_key(&self, database: &str, collection: &str) -> Result<Vec<String>> {
        let sharded = self.client.database("config").collection::<Document>("collections");
        let filter = doc! { "_id": format!("{database}.{collection}"), "unsplittable": { "$ne": true } };
        let entry = match sharded.find_one(filter).await.map_err(classify) {
            Err(error) if error.kind == ErrorKind::SourceDenied => None,
            found => found?,
        };
        let key = entry.as_ref().and_then(|entry| entry.get_document("key").ok());
        Ok(key.into_iter().flat_map(Document::keys).cloned().collect())
    }
}

#[async_trait]
impl Commands for cosmos::Client {
    async fn run(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        cosmos::Client::run(self, database, &command).await
    }

    async fn run_once(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        self.attempt(database, &command).await
    }

    fn is_metered(&self) -> bool {
        true
    }

    async fn shard_key(&self, database: &str, collection: &str) -> Result<Vec<String>> {
        cosmos::Client::shard_key(self, database, collection).await
    }
}

/// From `ConnectionURL`, `Username` and `AuthDB`.
pub fn mongo_connection(component: &Component, source: SourceKind, password: Option<Secret>) -> Result<Connection> {
    let given = component.require("ConnectionURL")?;
    if given.split('?').next().is_some_and(|address| address.contains('@')) {
        return Err(bad_property("ConnectionURL", "holds credentials").with_hint("Give Username and Password"));
    }
    let mut url = if given.contains("://") { given.to_owned() } else { format!("mongodb://{given}") };
    let user = component.get("Username").map(str::to_owned);
    if user.is_some() != password.is_some() {
        return Err(Error::new(ErrorKind::Invalid, "the properties Username and Password go together"));
    }
    if let Some(database) = component.get("AuthDB").filter(|_| user.is_some()) {
        let has_path = url.matches('/').count() > 2;
        url += if url.contains('?') {
            "&"
        } else if has_path {
            "?"
        } else {
            "/?"
        };
        url.extend(std::iter::once("authSource=").chain(utf8_percent_encode(database, NON_ALPHANUMERIC)));
    }
    let connection = Connection { source, url, user, password, options: Options::default() };
    connection.validate().map_err(|error| error.context("the property ConnectionURL"))?;
    Ok(connection)
}
