//! Applications: running those whose shard this node leads, and answering for them.

mod statements;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tailwater_applications::{Environment, Supervisor, exceptions, history};
use tailwater_catalog::Command;
use tailwater_catalog::applications::ApplicationCommand;
use tailwater_consensus::{GroupId, blocking};
use tailwater_model::application::{Action, Application};
use tailwater_model::{Error, ErrorKind, Result, StoredSecret, TableId, codec};
use tailwater_store::Activity;

pub use self::statements::Backend;
use super::member::Member;

/// How soon a new leader starts its applications, and an old one halts them.
const LEADER_CHECK: Duration = Duration::from_millis(100);
const TIDY_INTERVAL: Duration = Duration::from_secs(2);
const CATALOG_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct State {
    supervisor: Supervisor,
}

/// To the leader of the application's shard, which must know of this order or a later one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    application: TableId,
    order: u64,
    question: Question,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Question {
    /// → `ApplicationStatus`
    Status,
    /// → `Vec<Checkpoint>`
    History,
    /// → `Vec<Exception>`
    Exceptions,
}

impl Call {
    /// Whether it or its answer is too large for the lane of control messages.
    pub fn is_bulky(&self) -> bool {
        self.question != Question::Status
    }
}

impl Member {
    /// Fails as `NotFound` once the application's checkpoints have been deleted.
    pub async fn answer_application(&self, Call { application: id, order, question }: Call) -> Result<Vec<u8>> {
        let mut catalog = self.catalog.current();
        if catalog.application_by_id(id).is_none_or(|known| known.order.number < order) {
            catalog = self.latest_catalog(CATALOG_WAIT).await?;
        }
        let dropped = || Error::new(ErrorKind::NotFound, "the application has been dropped");
        let application = catalog.application_by_id(id).ok_or_else(dropped)?.clone();
        let replica = self.replica(application.shard)?;
        replica.group.read_barrier().await?;
        let view = replica.shard.view().await?;
        match question {
            Question::Status => {
                let mut status = self.applications.supervisor.status(&view, &application)?;
                status.worker = Some(self.record.peer.address.clone());
                Ok(codec::encode(&status))
            }
            Question::History => blocking(move || Ok(codec::encode(&history(&view, &application)?))).await,
            Question::Exceptions => blocking(move || Ok(codec::encode(&exceptions(&view, &application)?))).await,
        }
    }

    fn application_environment(&self) -> Environment {
        let secrets = self.secrets.clone();
        Environment {
            files_dir: self.files_dir.clone(),
            open_password: Box::new(move |password, owner| secrets.open(password, owner)),
            source_memory_bytes: self.ingest.memory_bytes() / 2,
        }
    }

    pub async fn run_applications(self: &Arc<Self>) -> Infallible {
        tokio::select! {
            never = self.supervise_applications() => never,
            never = self.tidy_applications() => never,
        }
    }

    async fn supervise_applications(&self) -> Infallible {
        let (environment, mut changes) = (Arc::new(self.application_environment()), self.catalog.watch());
        loop {
            let catalog = changes.borrow_and_update().clone();
            let led = |application: &Arc<Application>| {
                let replica = self.replica(application.shard).ok().filter(|replica| replica.group.is_leader())?;
                (!self.stopping.is_cancelled()).then(|| (application.id, (application.clone(), replica)))
            };
            self.applications
                .supervisor
                .reconcile(&environment, catalog.applications().filter_map(led).collect())
                .await;
            let pause = if catalog.applications().next().is_some() { LEADER_CHECK } else { Duration::from_secs(3600) };
            let _ = tokio::time::timeout(pause, changes.changed()).await;
        }
    }

    /// Ends the drops that their statements left unfinished, and seals passwords that are older than the secret key.
    async fn tidy_applications(&self) -> Infallible {
        loop {
            tokio::time::sleep(TIDY_INTERVAL).await;
            let catalog = self.catalog.current();
            let leading = self.consensus.group(GroupId::Catalog).filter(|group| group.is_leader());
            for application in catalog.applications().collect::<Vec<_>>() {
                let stored = self.replica(application.shard).map(|replica| replica.shard.table(application.id));
                if application.order.action == Action::Drop
                    && stored.is_ok_and(|state| state.activity == Activity::Dropped)
                {
                    let _ = self.propose(None, Command::Application(ApplicationCommand::Forget(application.id))).await;
                }
                for (component, password) in application.components.iter().map(|one| &one.password).enumerate() {
                    if let (Some(group), Some(StoredSecret::Plain(password))) = (&leading, password)
                        && let Some(sealed) = self.secrets.seal(password)
                    {
                        let seal = ApplicationCommand::SealPassword { application: application.id, component, sealed };
                        let _ = self.propose(None, Command::Application(seal)).await;
                        group.checkpoint_soon();
                    }
                }
            }
        }
    }
}
