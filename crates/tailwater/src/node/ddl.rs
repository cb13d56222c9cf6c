//! Statements that change the catalog.

use std::collections::BTreeSet;

use tailwater_catalog::{Command, Reply};
use tailwater_connectors::Connection;
use tailwater_consensus::GroupId;
use tailwater_model::{Ddl, Intent, RequestId, Result, ShardId, TableId, UnixMillis, failpoint};

use super::calls::Call;
use super::member::Member;
use super::routing::PATIENCE;

impl Member {
    pub async fn define(&self, ddl: Ddl, request: RequestId) -> Result<()> {
        let Some(command) = self.command_for(ddl, request).await? else { return Ok(()) };
        loop {
            match self.propose(Some(request), command.clone()).await? {
                Reply::Done => return Ok(()),
                Reply::Blocked { table, shard, intent } => self.finish_intent(table, shard, intent).await?,
                Reply::Intended { table, shard, intent } => {
                    failpoint::pass("ddl.after_intent");
                    let finished = self.finish_intent(table, shard, intent).await;
                    return finished
                        .map_err(|error| error.context("the statement is recorded, and takes effect when it can"));
                }
            }
        }
    }

    /// Has the shard decide an intent, and tells the catalog. Any number of nodes may do so at once.
    pub async fn finish_intent(&self, table: TableId, shard: ShardId, intent: Intent) -> Result<()> {
        let number = intent.number;
        let position =
            self.call_leader(GroupId::Shard(shard), Call::Control { shard, table, intent }, PATIENCE).await?;
        failpoint::pass("ddl.after_shard");
        self.propose(None, Command::FinishIntent { table, number, position }).await.map(drop)
    }

    /// Does the part of a statement that needs a source, a key or a clock. `None` if that shows it to be done.
    async fn command_for(&self, ddl: Ddl, request: RequestId) -> Result<Option<Command>> {
        let catalog = self.catalog_for_statement().await?;
        Ok(Some(match ddl {
            Ddl::CreateLocation { name, if_not_exists, source, url, user, password } => {
                Connection { source, url: url.clone(), user: user.clone(), password: password.clone() }.validate()?;
                let password = password.map(|password| self.secrets.store(password));
                Command::CreateLocation { name, if_not_exists, source, url, user, password, created: UnixMillis::now() }
            }
            Ddl::CreateStream { name, if_not_exists, location, collection } => {
                if catalog.has_applied(request) || !catalog.may_create_stream(&name, if_not_exists)? {
                    return Ok(None);
                }
                let location = catalog.require_location(&location)?;
                let found =
                    self.ingest.sources.inspect(location.id, &self.secrets.connection(location)?, &collection).await?;
                let (location, identity, position) = (location.id, found.identity, found.position);
                Command::CreateStream { name, if_not_exists, location, object: collection, identity, position }
            }
            Ddl::CreateCdcTable { name, if_not_exists, columns, on_history_lost } => {
                let survey = self.survey(&catalog).await;
                let is_down = |id: &_| survey.0.get(id).is_none_or(|report| report.stopping);
                let down: BTreeSet<_> = catalog.nodes().map(|node| node.peer.id).filter(is_down).collect();
                Command::CreateTable { name, if_not_exists, columns, on_history_lost, down }
            }
            Ddl::AlterCdcTable { name, action } => Command::AlterTable { name, action },
            Ddl::Drop { object, if_exists } => Command::Drop { object, if_exists },
        }))
    }
}
