//! Statements that change the catalog.

use std::collections::BTreeSet;

use tailwater_catalog::mirrors::MirrorCommand;
use tailwater_catalog::{Catalog, Command};
use tailwater_connectors::check_table;
use tailwater_model::{Ddl, Location, LocationId, NodeId, ObjectName, RequestId, Result, TableAction, UnixMillis};

use super::member::Member;

impl Member {
    /// Does the part of a statement that needs a source, a key or a clock, and has the catalog do the rest.
    pub async fn define(&self, ddl: Ddl, request: RequestId) -> Result<()> {
        let catalog = self.catalog_for_statement().await?;
        let command = match ddl {
            Ddl::CreateLocation { name, if_not_exists, source, url, user, password, options } => {
                let password = password.map(|password| self.secrets.store(password));
                let (id, created) = (LocationId::default(), UnixMillis::now());
                let location = Location { id, name, source, url, user, password, options, created };
                self.secrets.connection(&location)?.validate()?;
                Command::CreateLocation { location, if_not_exists }
            }
            Ddl::AlterLocation { name, url, user, password, options } => {
                let before = catalog.require_location(&name)?.clone();
                let mut after = before.clone();
                (after.url, after.user) = (url.unwrap_or(after.url), user.or(after.user));
                after.password = password.map(|password| self.secrets.store(password)).or(after.password);
                after.options.0.extend(options.0);
                self.check_same_deployment(&catalog, &before, &after).await?;
                Command::AlterLocation { before: Box::new(before), after: Box::new(after) }
            }
            Ddl::CreateStream { name, if_not_exists, location, request: wanted } => {
                return self.create_stream(name, if_not_exists, &location, &wanted, request).await;
            }
            Ddl::CreateCdcTable { name, if_not_exists, shape, on_history_lost } => {
                let down = self.nodes_down(&catalog).await;
                Command::CreateTable { name, if_not_exists, shape, on_history_lost, down }
            }
            Ddl::AlterCdcTable { name, action } => {
                if let TableAction::Attach { stream } = &action
                    && let Some(stream) = catalog.stream(stream)
                    && let Some(location) = catalog.location_by_id(stream.location)
                {
                    check_table(location.source, &stream.origin, catalog.require_cdc_table(&name)?)?;
                }
                Command::AlterTable { name, action }
            }
            Ddl::CreateMirror { name, if_not_exists, location, spec } => {
                return self.create_mirror(name, if_not_exists, &location, spec, request).await;
            }
            Ddl::AlterMirror { name, paused } => Command::Mirror(MirrorCommand::SetPaused { name, paused }),
            Ddl::SetMirror { name, changes } => {
                let mirror = catalog.require_mirror(&name)?.id;
                self.carry_out(Some(request), Command::Mirror(MirrorCommand::Set { name, changes })).await?;
                let looked = self.look_at_source(mirror).await.map(drop);
                return looked
                    .map_err(|error| error.context("the mirror is changed, and its tables follow when they can"));
            }
            Ddl::Drop { object: ObjectName::Stream(name), if_exists } => {
                return self.drop_stream(name, if_exists, request).await;
            }
            Ddl::Drop { object, if_exists } => Command::Drop { object, if_exists },
        };
        self.carry_out(Some(request), command).await.map(drop)
    }

    /// The nodes that a new shard should avoid.
    pub async fn nodes_down(&self, catalog: &Catalog) -> BTreeSet<NodeId> {
        let survey = self.survey(catalog).await;
        let is_down = |id: &_| survey.0.get(id).is_none_or(|report| report.stopping);
        catalog.nodes().map(|node| node.peer.id).filter(is_down).collect()
    }

    /// Positions mean nothing on another deployment.
    async fn check_same_deployment(&self, catalog: &Catalog, before: &Location, after: &Location) -> Result<()> {
        let connection = self.secrets.connection(after)?;
        connection.validate()?;
        let streams = catalog.streams().filter(|stream| stream.location == before.id);
        let origins: Vec<_> = streams.map(|stream| stream.origin.clone()).collect();
        if origins.is_empty() {
            return Ok(());
        }
        let (old, new) = (self.ingest.connector(before).await.ok(), self.ingest.sources.connect(&connection).await?);
        new.check_same_deployment(old.as_deref(), &origins).await
    }
}
