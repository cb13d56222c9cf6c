use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tailwater_model::events::{ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, MirrorSpec, Origin, Result, SourcePosition, StreamRequest, UnixMillis};

use super::deployment::parse_url;
use super::shared::SharedFeed;
use super::{Collection, Deployment, events};
use crate::sources::FeedLimits;
use crate::{Connection, Connector, Events, Feed, Listed, NewStream, Source, SourceRequest, Tuning};

const OLD_DEPLOYMENT_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn validate(connection: &Connection) -> Result<()> {
    connection.options.allow_only(&[], "SOURCE, URL, USER and PASSWORD")?;
    parse_url(connection).map(drop)
}

pub(crate) async fn connect(connection: &Connection, limits: Arc<FeedLimits>) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Mongo { deployment: Deployment::connect(connection).await?, limits }))
}

pub(super) struct Mongo {
    pub deployment: Arc<Deployment>,
    limits: Arc<FeedLimits>,
}

impl Mongo {
    pub fn collection(&self, origin: &Origin, tuning: Tuning) -> Result<Collection> {
        Collection::new(self.deployment.clone(), origin, tuning, self.limits.clone())
    }
}

#[async_trait]
impl Connector for Mongo {
    async fn create_stream(&self, request: &StreamRequest) -> Result<NewStream> {
        request.options.allow_only(&[], "LOCATION and COLLECTION")?;
        if !request.columns.is_empty() {
            return Err(Error::new(ErrorKind::Unsupported, "a MongoDB stream with a column list is not supported")
                .with_hint("Leave it out: every MongoDB stream has the columns _id and doc"));
        }
        let origin = Origin::of_documents(request.object.clone(), None, request.options.clone());
        let (identity, position) = self.collection(&origin, Tuning::default())?.inspect().await?;
        Ok(NewStream { origin: Origin { identity, ..origin }, position })
    }

    fn source(&self, request: SourceRequest) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self.collection(&request.origin, request.tuning)?))
    }

    async fn read(&self, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
        events::read(self.collection(origin, Tuning::default())?, from, request).await
    }

    async fn history_start(&self) -> Result<Option<UnixMillis>> {
        self.deployment.oplog_start().await
    }

    async fn feed_together(&self, members: Vec<(Origin, SourcePosition)>) -> Result<Box<dyn Feed>> {
        let member = |(origin, position)| Ok((self.collection(&origin, Tuning::default())?, position));
        let members: Vec<_> = members.into_iter().map(member).collect::<Result<_>>()?;
        let (first, _) = members.first().ok_or_else(|| Error::new(ErrorKind::Internal, "a feed of no collections"))?;
        Ok(Box::new(SharedFeed::together(first.hub.clone(), members)))
    }

    async fn check_same_deployment(&self, old: Option<&dyn Connector>, origins: &[Origin]) -> Result<()> {
        let another = || {
            Error::new(ErrorKind::SourceUnsuitable, "the URL leads to another deployment, where positions mean nothing")
                .with_hint("Create a new location and new streams for it")
        };
        let own = self.deployment_id().await?;
        if let Some(old) = old
            && let Ok(Ok(Some(known))) = tokio::time::timeout(OLD_DEPLOYMENT_PATIENCE, old.deployment_id()).await
            && own.is_some_and(|own| own != known)
        {
            return Err(another());
        }
        // Some collections may have been dropped, but not all. The read also tries the login.
        let (mut refusal, is_known) = (None, origins.iter().any(|origin| origin.identity.is_some()));
        for origin in origins.iter().filter(|origin| origin.identity.is_some() == is_known) {
            let collection = self.collection(origin, Tuning::default())?;
            match collection.time_at("local").await {
                Ok(_) if is_known || collection.listing(true).await?.is_some() => return Ok(()),
                Err(error) if error.kind != ErrorKind::SourceObjectGone => return Err(collection.lacks("find", error)),
                _ => refusal = Some(another()),
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Only for comparing two connections at one moment: the key that signs cluster times changes over the months.
    async fn deployment_id(&self) -> Result<Option<Bytes>> {
        let hello = self.deployment.hello().await?;
        let signature = hello.get_document("$clusterTime").and_then(|time| time.get_document("signature"));
        let key = signature.and_then(|signature| signature.get_i64("keyId")).unwrap_or_default();
        Ok(Some(format!("{}/{key}", hello.get_str("setName").unwrap_or_default()).into()))
    }

    async fn list(&self, mirror: &MirrorSpec) -> Result<Vec<Listed>> {
        self.list_collections(mirror).await
    }

    async fn start_streams(&self, mirror: &MirrorSpec, collections: &[Listed]) -> Result<Vec<Result<SourcePosition>>> {
        if mirror.consistent {
            self.check_database_stream(mirror).await?;
        }
        self.prepare_collections(mirror, collections).await
    }
}
