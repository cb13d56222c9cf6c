//! A source's connection, and finding its collections.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use tailwater_connectors::targets::Server;
use tailwater_connectors::{Connector, Source, SourceRequest, Sources, Tuning};
use tailwater_model::{Error, ErrorKind, Origin, Result, SourcePosition, StreamRequest};

use crate::settings::Settings;

/// A source with connections and feed memory of its own, so that a slow target holds no table back.
pub(crate) struct Reader {
    pub settings: Settings,
    pub server: Server,
    connector: Arc<dyn Connector>,
}

impl Reader {
    pub async fn connect(settings: &Settings, feed_memory_bytes: usize) -> Result<Self> {
        let server = Server::connect(&settings.connection).await?;
        if settings.follows() && !settings.is_cosmos() && !server.is_replicated().await? {
            return Err(Error::new(ErrorKind::SourceUnsuitable, "the server is standalone, and has no change streams")
                .with_hint("Use Mode: 'InitialLoad', or restart mongod with --replSet rs0 and run rs.initiate()"));
        }
        let connector = Sources::new(feed_memory_bytes).connect(&settings.connection).await?;
        Ok(Self { settings: settings.clone(), server, connector })
    }

    /// The selected collections as `database.collection`, each with what tells it from a later one of its name.
    pub async fn list(&self) -> Result<Vec<(String, Option<Bytes>)>> {
        let selection = &self.settings.collections;
        let mut listed = Vec::new();
        for database in selection.include.iter().map(|pattern| &pattern.database).collect::<BTreeSet<_>>() {
            let all = self.server.collections(database).await?.into_iter();
            let selected = all.filter(|(name, _)| selection.contains(database, name));
            listed.extend(selected.map(|(name, uuid)| (format!("{database}.{name}"), uuid)));
        }
        Ok(listed)
    }

    pub fn open(&self, namespace: &str, identity: Option<Bytes>) -> Result<Arc<dyn Source>> {
        let (fetch_size, filter) = (Some(self.settings.fetch_size), self.settings.filters.get(namespace).cloned());
        let origin = Origin::of_documents(namespace.to_owned(), identity, self.settings.stream_options.clone());
        self.connector.source(SourceRequest::whole(origin, Tuning { whole_events: true, fetch_size, filter }))
    }

    /// Where a feed of the changes from now on starts.
    pub async fn position_now(&self, namespace: &str, identity: Option<Bytes>) -> Result<SourcePosition> {
        // This also refuses an account whose API has no change streams.
        let whole_through = self.open(namespace, identity)?.now().await?;
        if !self.settings.is_cosmos() {
            return Ok(SourcePosition { token: None, whole_through });
        }
        let (object, options) = (namespace.to_owned(), self.settings.stream_options.clone());
        Ok(self.connector.create_stream(&StreamRequest { object, columns: Vec::new(), options }).await?.position)
    }
}
