//! One run of an application: from taking its checkpoints over until it ends or is halted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tailwater_ingest::Replica;
use tailwater_model::application::{Action, Application};
use tailwater_model::{Error, ErrorKind, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::environment::Environment;
use crate::ledger::{Ending, Ledger, Progress};
use crate::retry::{Troubles, is_deposed};
use crate::source;

/// What the tasks of a run share.
///
/// No task is ever aborted. When the run is halted each gives up what it is reading, but sees a write through to its
/// checkpoint or else to its repair.
pub(crate) struct Run {
    pub name: String,
    pub ledger: Ledger,
    pub troubles: Troubles,
    pub source_memory_bytes: usize,
    /// Whether the run ends once it has delivered what the sources hold now.
    pub quiesces: bool,
    /// Whether a target may hold events that no checkpoint covers.
    pub is_dirty: AtomicBool,
    halted: watch::Sender<bool>,
}

impl Run {
    pub async fn carry_out(
        environment: &Environment,
        replica: &Arc<Replica>,
        application: &Application,
        troubles: Troubles,
        halted: watch::Sender<bool>,
    ) -> Result<()> {
        let Some((ledger, collections)) = Ledger::claim(replica, application).await? else { return Ok(()) };
        if application.order.action == Action::Stop {
            return ledger.close(Some(Ending::Stopped), true).await;
        }
        let run = Arc::new(Self {
            name: application.name.clone(),
            ledger,
            troubles,
            source_memory_bytes: environment.source_memory_bytes,
            quiesces: application.order.action == Action::Quiesce,
            is_dirty: AtomicBool::new(false),
            halted,
        });
        let ending = match run.deliver(environment, application, collections).await {
            Ok(()) => Some(Ending::Quiesced),
            Err(error) if error.kind == ErrorKind::Cancelled => None,
            Err(error) if is_deposed(&error) => return Err(error),
            Err(error) => {
                tracing::error!(application = application.name, %error, "the application has stopped");
                Some(Ending::Failed(error))
            }
        };
        run.ledger.close(ending, !run.is_dirty.load(Ordering::SeqCst)).await
    }

    async fn deliver(
        self: &Arc<Self>,
        environment: &Environment,
        application: &Application,
        mut collections: Vec<Progress>,
    ) -> Result<()> {
        let (sources, targets): (Vec<_>, Vec<_>) =
            application.components.iter().partition(|one| one.adapter.is_reader());
        let sources = sources.into_iter().map(|source| environment.settings(source)).collect::<Result<Vec<_>>>()?;
        let outlets = targets.into_iter().map(|target| environment.outlet(target)).collect::<Result<Vec<_>>>()?;
        let mut tasks = JoinSet::new();
        for settings in sources {
            let outlets = outlets.iter().filter(|outlet| outlet.channel == settings.channel).cloned().collect();
            let known = collections.extract_if(.., |progress| progress.source == settings.name).collect();
            tasks.spawn(source::deliver(self.clone(), settings, outlets, known));
        }
        join(&mut tasks, Ok(()), || self.halt()).await
    }

    pub fn halt(&self) {
        self.halted.send_replace(true);
    }

    /// Fails as `Cancelled` if the run is halted first.
    pub async fn until_halted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut halted = self.halted.subscribe();
        tokio::select! {
            biased;
            _ = halted.wait_for(|halted| *halted) => Err(Error::new(ErrorKind::Cancelled, "the application was halted")),
            done = work => Ok(done),
        }
    }
}

/// Waits for all the tasks, and calls `halt` once anything has failed. It gives the cause, not the cancellations.
pub(crate) async fn join<T: 'static>(
    tasks: &mut JoinSet<Result<T>>,
    mut outcome: Result<()>,
    halt: impl Fn(),
) -> Result<()> {
    loop {
        if outcome.is_err() {
            halt();
        }
        let Some(ended) = tasks.join_next().await else { return outcome };
        if let Err(error) = unwrap_task(ended)
            && outcome.as_ref().err().is_none_or(|first| first.kind == ErrorKind::Cancelled)
        {
            outcome = Err(error);
        }
    }
}

pub(crate) fn unwrap_task<T>(ended: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    ended.map_err(|cause| Error::new(ErrorKind::Internal, format!("a task ended: {cause}")))?
}
