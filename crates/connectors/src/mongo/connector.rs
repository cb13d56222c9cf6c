use std::sync::Arc;

use async_trait::async_trait;
use tailwater_model::events::{ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, Origin, Result, StreamRequest, UnixMillis};

use super::deployment::parse_url;
use super::{Collection, Deployment, events};
use crate::sources::FeedLimits;
use crate::{Connection, Connector, Events, NewStream, Source, SourceRequest, Tuning};

pub(crate) fn validate(connection: &Connection) -> Result<()> {
    connection.options.allow_only(&[], "SOURCE, URL, USER and PASSWORD")?;
    parse_url(connection).map(drop)
}

pub(crate) async fn connect(connection: &Connection, limits: Arc<FeedLimits>) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Mongo { deployment: Deployment::connect(connection).await?, limits }))
}

struct Mongo {
    deployment: Arc<Deployment>,
    limits: Arc<FeedLimits>,
}

impl Mongo {
    fn collection(&self, origin: &Origin, tuning: Tuning) -> Result<Collection> {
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

    async fn check_same_deployment(&self, _old: Option<&dyn Connector>, _origins: &[Origin]) -> Result<()> {
        Ok(())
    }
}
