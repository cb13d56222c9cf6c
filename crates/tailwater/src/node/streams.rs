//! `CREATE STREAM` and `DROP STREAM`, which touch both the catalog and a source.

use std::convert::Infallible;

use tailwater_catalog::Command;
use tailwater_catalog::streams::StreamCommand;
use tailwater_connectors::NewStream;
use tailwater_consensus::Group;
use tailwater_model::{ObjectName, RequestId, Result, StreamRequest};

use super::member::Member;

impl Member {
    pub async fn create_stream(
        &self,
        name: String,
        if_not_exists: bool,
        location: &str,
        wanted: &StreamRequest,
        request: RequestId,
    ) -> Result<()> {
        let catalog = self.catalog_for_statement().await?;
        if catalog.has_applied(request) || !catalog.may_create_stream(&name, if_not_exists)? {
            return Ok(());
        }
        let location = catalog.require_location(location)?;
        let NewStream { origin, position } = self.ingest.connector(location).await?.create_stream(wanted).await?;
        let command = StreamCommand::Create { name, if_not_exists, location: location.id, origin, position };
        self.carry_out(Some(request), Command::Stream(command)).await.map(drop)
    }

    pub async fn drop_stream(&self, name: String, if_exists: bool, request: RequestId) -> Result<()> {
        self.carry_out(Some(request), Command::Drop { object: ObjectName::Stream(name), if_exists }).await.map(drop)
    }

    pub async fn tidy_streams(&self, _catalog: &Group) -> Infallible {
        std::future::pending().await
    }
}
