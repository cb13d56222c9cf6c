use std::sync::Arc;

use async_trait::async_trait;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, rawdoc};
use bytes::Bytes;
use mongodb::Database;
use mongodb::options::SelectionCriteria;
use tailwater_model::{Error, ErrorKind, Origin, Result, ScanRange, SourcePosition, SourceTime};

use super::deployment::{Deployment, PRIMARY};
use super::errors::{classify, collection_gone};
use super::reply::Reply;
use super::scan::IndexScan;
use super::shared::{Hub, SharedFeed};
use crate::sources::FeedLimits;
use crate::{Feed, LoadPlan, Scan, Source, Tuning};

#[derive(Clone)]
pub(crate) struct Collection {
    pub(super) deployment: Arc<Deployment>,
    pub(super) database: Database,
    pub(super) name: String,
    /// A collection is its UUID. A role with only `find` and `changeStream` cannot learn it.
    pub(super) uuid: Option<Bytes>,
    pub(super) tuning: Tuning,
    pub(super) hub: Arc<Hub>,
    pub(super) limits: Arc<FeedLimits>,
}

impl Collection {
    pub fn new(deployment: Arc<Deployment>, origin: &Origin, tuning: Tuning, limits: Arc<FeedLimits>) -> Result<Self> {
        let ((database, name), uuid) = (split_namespace(&origin.object)?, origin.identity.clone());
        let (hub, database) = (deployment.hubs.of(database), deployment.client.database(database));
        Ok(Self { database, hub, deployment, name: name.to_owned(), uuid, tuning, limits })
    }

    pub(super) fn namespace(&self) -> String {
        format!("{}.{}", self.database.name(), self.name)
    }

    pub(super) async fn run(&self, command: RawDocumentBuf, server: SelectionCriteria) -> Result<RawDocumentBuf> {
        self.database.run_raw_command(command).selection_criteria(server).as_raw().await.map_err(classify)
    }

    /// A `find` command that fails if another collection has taken the name.
    pub(super) fn find_command(&self) -> RawDocumentBuf {
        let mut command = rawdoc! { "find": self.name.as_str() };
        if let Some(uuid) = &self.uuid {
            command
                .append(bson::cstr!("collectionUUID"), Binary { subtype: BinarySubtype::Uuid, bytes: uuid.to_vec() });
        }
        command
    }

    /// The primary's time at a read concern level. It is a real read, so that a router asks every shard.
    pub(super) async fn time_at(&self, level: &str) -> Result<SourceTime> {
        let mut command = self.find_command();
        command.append(bson::cstr!("limit"), 1);
        command.append(bson::cstr!("singleBatch"), true);
        command.append(bson::cstr!("projection"), rawdoc! { "_id": 1 });
        command.append(bson::cstr!("readConcern"), rawdoc! { "level": level });
        let reply = self.run(command, PRIMARY).await?;
        // A standalone server has no cluster time, and serves only for an application's initial load.
        Ok(Reply::new(&reply).operation_time().unwrap_or_default())
    }

    pub(super) fn enable_images_command(&self) -> String {
        format!(
            "db.getSiblingDB({:?}).runCommand({{collMod: {:?}, changeStreamPreAndPostImages: {{enabled: true}}}})",
            self.database.name(),
            self.name
        )
    }
}

#[async_trait]
impl Source for Collection {
    async fn now(&self) -> Result<SourceTime> {
        if self.deployment.is_direct && self.deployment.choose_member().await?.is_secondary {
            return Err(Error::new(
                ErrorKind::SourceUnsuitable,
                "a secondary cannot say what the source has committed",
            )
            .with_hint("Use a location with readPreference=secondary in place of directConnection=true"));
        }
        self.time_at("local").await.inspect(|time| self.hub.want(*time))
    }

    async fn plan_load(&self) -> Result<LoadPlan> {
        // A read of a collection that is not there finds no documents, and no fault.
        if self.uuid.is_none() && self.listing(true).await?.is_none() {
            return Err(collection_gone("dropped or renamed"));
        }
        self.cut_into_ranges().await
    }

    async fn scan(&self, range: ScanRange, feed: &SourcePosition) -> Result<Box<dyn Scan>> {
        Ok(Box::new(IndexScan::open(self, range, feed).await?))
    }

    async fn feed(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        Ok(Box::new(SharedFeed::of(self, from)))
    }
}

pub(crate) fn split_namespace(namespace: &str) -> Result<(&str, &str)> {
    let parts = namespace.split_once('.').filter(|(database, name)| !database.is_empty() && !name.is_empty());
    parts.filter(|_| !namespace.contains('\0')).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, format!("{namespace:?} does not name a database and a collection"))
            .with_hint("Write COLLECTION = 'database.collection'")
    })
}
