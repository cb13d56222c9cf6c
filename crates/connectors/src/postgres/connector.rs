use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailwater_model::events::{ReadPosition, ReadRequest, StreamDetails};
use tailwater_model::{Origin, Result, SourcePosition, StreamRequest};
use tailwater_row::KeyCodec;

use super::address::Address;
use super::login::Login;
use super::server::{Server, lsn_text};
use super::shape::Shape;
use super::slot::Slot;
use super::source::TableSource;
use super::{events, prerequisites};
use crate::sources::FeedLimits;
use crate::{Connection, Connector, Events, NewStream, Source, SourceRequest};

const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn validate(connection: &Connection) -> Result<()> {
    Address::parse(connection).map(drop)
}

pub(crate) async fn connect(connection: &Connection, limits: Arc<FeedLimits>) -> Result<Arc<dyn Connector>> {
    let server = Arc::new(Server::new(Login::new(Address::parse(connection)?)?));
    Ok(Arc::new(Postgres { server, limits }))
}

struct Postgres {
    server: Arc<Server>,
    limits: Arc<FeedLimits>,
}

impl Postgres {
    fn slot(&self, origin: &Origin) -> Result<Slot> {
        Slot::of(&self.server, origin)
    }
}

#[async_trait]
impl Connector for Postgres {
    async fn create_stream(&self, request: &StreamRequest) -> Result<NewStream> {
        request.options.allow_only(&[], "LOCATION and TABLE")?;
        let (table, columns) = prerequisites::inspect(&self.server, request).await?;
        let identity = Some(Slot::name_for(&self.server, &table).await?);
        let (object, options) = (format!("{}.{}", table.schema, table.name), request.options.clone());
        let origin = Origin { object, identity, columns, key: table.key, options };
        Ok(NewStream { origin, position: SourcePosition::default() })
    }

    async fn establish(&self, stream: &NewStream) -> Result<SourcePosition> {
        let slot = self.slot(&stream.origin)?;
        let start = slot.create(&slot.table().await?).await?;
        Ok(Shape::new(&stream.origin, &slot.table().await?).position(start))
    }

    async fn drop_stream(&self, origin: &Origin) -> Result<()> {
        self.slot(origin)?.remove().await
    }

    fn source(&self, SourceRequest { origin, columns, key, .. }: SourceRequest) -> Result<Arc<dyn Source>> {
        let (slot, keys) = (self.slot(&origin)?, KeyCodec::new(&columns, &key)?);
        Ok(Arc::new(Arc::new(TableSource { slot, origin, columns, keys, limits: self.limits.clone() })))
    }

    async fn read(&self, origin: &Origin, from: &ReadPosition, request: &ReadRequest) -> Result<Events> {
        events::read(self.slot(origin)?, origin, from, request).await
    }

    async fn acknowledge(&self, origin: &Origin, position: &SourcePosition) -> Result<()> {
        self.slot(origin)?.advance(position.whole_through).await
    }

    async fn details(&self, origin: &Origin, position: &SourcePosition) -> StreamDetails {
        let retained = async { self.slot(origin).ok()?.state().await.ok()??.retained_bytes };
        let retained_bytes = tokio::time::timeout(DETAILS_TIMEOUT, retained).await.unwrap_or_default();
        StreamDetails { position: lsn_text(position.whole_through), retained_bytes }
    }

    async fn check_same_deployment(&self, _old: Option<&dyn Connector>, origins: &[Origin]) -> Result<()> {
        // A location's streams are all on one database.
        let Some(origin) = origins.first() else { return Ok(()) };
        self.slot(origin)?.connect().await.map(drop)
    }
}
