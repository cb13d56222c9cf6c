//! What statements and views do with applications, on whichever node they arrive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use tailwater_catalog::applications::ApplicationCommand;
use tailwater_catalog::{Command, Reply};
use tailwater_consensus::GroupId;
use tailwater_model::application::{Action, Application, ApplicationState, ApplicationStatus, Checkpoint, Statement};
use tailwater_model::events::Exception;
use tailwater_model::{ErrorKind, RequestId, Result, StoredSecret, TableId, UnixMillis};
use tailwater_sql::application::ApplicationBackend;

use super::{Call, Question};
use crate::node::calls;
use crate::node::member::Member;
use crate::node::routing::PATIENCE;

/// `QUIESCE` goes on by itself after this, since a target may be out of reach for any time.
const QUIESCE_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
/// A view shows what it can, and does not wait long for a shard with no leader.
const VIEW_PATIENCE: Duration = Duration::from_secs(3);

pub struct Backend(pub Arc<Member>);

#[async_trait]
impl ApplicationBackend for Backend {
    async fn run(&self, statement: Statement, request: RequestId) -> Result<Option<String>> {
        let member = &self.0;
        let catalog = member.catalog_for_statement().await?;
        let command = match statement {
            Statement::Open(name) => ApplicationCommand::Open(name),
            Statement::Add { application, mut component } => {
                member.application_environment().check(&component)?;
                if let Some(StoredSecret::Plain(password)) = component.password {
                    component.password = Some(member.secrets.store(password));
                }
                ApplicationCommand::Add { application, component }
            }
            Statement::End(_) if catalog.has_applied(request) => return Ok(None),
            Statement::End(name) => {
                let draft = catalog.require_draft(&name)?.clone();
                draft.check_channels()?;
                let starts = member.application_environment().starts(&draft.components).await?;
                let down = member.nodes_down(&catalog).await;
                ApplicationCommand::End { draft, starts, at: UnixMillis::now(), down }
            }
            Statement::Order { name, action, if_exists } => {
                return match self.propose(Some(request), ApplicationCommand::Order { name, action }).await {
                    Ok(Reply::Created(id)) if action != Action::Start => (self.see_through(TableId(id), action).await)
                        .map_err(|error| error.context("the statement is recorded, and takes effect when it can")),
                    Err(error) if !if_exists || error.kind != ErrorKind::NotFound => Err(error),
                    _ => Ok(None),
                };
            }
        };
        self.propose(Some(request), command).await.map(|_| None)
    }

    async fn status(&self, application: &Application) -> Result<ApplicationStatus> {
        self.ask(application, Question::Status, VIEW_PATIENCE).await
    }

    async fn history(&self, application: &Application) -> Result<Vec<Checkpoint>> {
        self.ask(application, Question::History, PATIENCE).await
    }

    async fn exceptions(&self) -> Result<Vec<Exception>> {
        let catalog = self.0.catalog.current();
        let asked = catalog.applications().map(|application| async move {
            match self.ask::<Vec<Exception>>(application, Question::Exceptions, PATIENCE).await {
                Err(error) if error.kind == ErrorKind::NotFound => Ok(Vec::new()),
                other => other,
            }
        });
        Ok(try_join_all(asked.collect::<Vec<_>>()).await?.concat())
    }
}

impl Backend {
    async fn propose(&self, request: Option<RequestId>, command: ApplicationCommand) -> Result<Reply> {
        self.0.propose(request, Command::Application(command)).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        application: &Application,
        question: Question,
        patience: Duration,
    ) -> Result<T> {
        let call = Call { application: application.id, order: application.order.number, question };
        self.0.call_leader(GroupId::Shard(application.shard), calls::Call::Application(call), patience).await
    }

    /// Waits until the shard has carried the order out, or there is a later one. It may give a notice.
    async fn see_through(&self, id: TableId, action: Action) -> Result<Option<String>> {
        let started = Instant::now();
        self.0.latest_catalog(PATIENCE).await?;
        loop {
            let catalog = self.0.catalog.current();
            let Some(application) = catalog.application_by_id(id).filter(|found| found.order.action == action) else {
                return Ok(None);
            };
            match self.ask::<ApplicationStatus>(application, Question::Status, PATIENCE).await {
                Err(error) if error.kind == ErrorKind::NotFound => {
                    return self.propose(None, ApplicationCommand::Forget(id)).await.map(|_| None);
                }
                Err(error) => return Err(error),
                Ok(_) if action == Action::Drop => {}
                Ok(status) => match status.state {
                    ApplicationState::Quiescing if started.elapsed() > QUIESCE_WAIT => {
                        return Ok(Some(format!("application {} is still quiescing", application.name)));
                    }
                    ApplicationState::Running | ApplicationState::Quiescing => {}
                    ApplicationState::Error => {
                        return Ok(status.last_error.map(|error| format!("it has failed: {error}")));
                    }
                    _ => return Ok(None),
                },
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
