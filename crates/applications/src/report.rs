//! What users see of an application. The caller has passed a read barrier.

use std::cmp::Reverse;

use tailwater_model::Result;
use tailwater_model::application::{
    Action, Application, ApplicationState, ApplicationStatus, Checkpoint, HISTORY_LENGTH,
};
use tailwater_model::events::Exception;
use tailwater_store::ShardView;

use crate::ledger::{self, Ending};

pub(crate) fn status(view: &ShardView, application: &Application) -> Result<ApplicationStatus> {
    let summary = ledger::read_summary(view, application.id)?.unwrap_or_default();
    let ending = summary.ending.filter(|_| summary.order >= application.order.number);
    let (state, last_error) = match (ending, application.order.action) {
        (Some(Ending::Failed(error)), _) => (ApplicationState::Error, Some(error)),
        (Some(Ending::Quiesced), _) => (ApplicationState::Quiesced, None),
        (Some(Ending::Stopped), _) => (ApplicationState::Stopped, None),
        (None, Action::Create) => (ApplicationState::Created, None),
        (None, Action::Quiesce) => (ApplicationState::Quiescing, None),
        (None, Action::Start | Action::Stop | Action::Drop) => (ApplicationState::Running, None),
    };
    let last_checkpoint_at = view.table(application.id).last_commit_at;
    Ok(ApplicationStatus { state, events: summary.events, last_error, last_checkpoint_at, worker: None })
}

/// The latest first. Number 0 is where the application stood when it was created.
pub fn history(view: &ShardView, application: &Application) -> Result<Vec<Checkpoint>> {
    let mut history: Vec<Checkpoint> = ledger::read(view, application.id, ledger::HISTORY)?;
    let tokens = ledger::at_creation(application).map(|start| (start.namespace.clone(), start.token())).collect();
    history.push(Checkpoint { number: 0, at: application.created, events: 0, tokens });
    history.sort_by_key(|checkpoint| Reverse(checkpoint.number));
    history.truncate(HISTORY_LENGTH as usize);
    Ok(history)
}

pub fn exceptions(view: &ShardView, application: &Application) -> Result<Vec<Exception>> {
    ledger::read(view, application.id, ledger::EXCEPTION)
}
