use tailwater_model::{Error, IngestState, SourceTime, TableId, TableStatus, UnixMillis};
use tailwater_store::{Activity, TableState};

/// What a table's actor has learnt since the last commit. An idle feed proves much and commits little.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// The generation that this is about.
    pub generation: u64,
    /// The rows that readers see hold every change up to this time.
    pub whole_through: Option<SourceTime>,
    pub whole_as_of: Option<UnixMillis>,
    pub retrying: Option<Error>,
}

pub(crate) fn status(table: TableId, stored: &TableState, progress: Progress, worker: &str) -> TableStatus {
    let Progress { whole_as_of, retrying, .. } =
        if progress.generation == stored.position.generation { progress } else { Progress::default() };
    let (state, last_error) = match &stored.activity {
        Activity::Detached | Activity::Dropped => (IngestState::Detached, None),
        Activity::Paused => (IngestState::Paused, None),
        Activity::Failed(error) => (IngestState::Error, Some(error.clone())),
        Activity::Running if retrying.is_some() => (IngestState::Retrying, retrying),
        Activity::Running if stored.is_loading() => (IngestState::Loading, None),
        Activity::Running => (IngestState::Streaming, None),
    };
    TableStatus {
        table,
        state,
        worker: Some(worker.to_owned()),
        rows_loaded: stored.rows_loaded,
        rows_estimated: stored.rows_estimated,
        changes_applied: stored.changes_applied,
        lag: stored.serving.and(stored.whole_as_of.max(whole_as_of)).map(UnixMillis::age),
        last_commit_at: stored.last_commit_at,
        last_error,
        position: stored.stream.map(|_| stored.position.source.clone()),
    }
}
