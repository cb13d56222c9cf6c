use openraft::async_runtime::WatchReceiver;

use crate::Group;

/// Where one replica stands.
#[derive(Clone, Copy, Debug)]
pub struct GroupFigures {
    pub term: u64,
    pub last_index: u64,
    pub applied_index: u64,
    /// On the leader, how many entries the slowest other member lacks.
    pub replication_lag: Option<u64>,
}

impl Group {
    pub fn figures(&self) -> GroupFigures {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let last_index = metrics.last_log_index.unwrap_or(0);
        let replication_lag = metrics.replication.as_ref().map(|members| {
            let others = members.iter().filter(|(member, _)| **member != self.node.0);
            let slowest = others.map(|(_, matched)| matched.map_or(0, |matched| matched.index)).min();
            slowest.map_or(0, |slowest| last_index.saturating_sub(slowest))
        });
        let applied_index = metrics.last_applied.map_or(0, |applied| applied.index);
        GroupFigures { term: metrics.current_term, last_index, applied_index, replication_lag }
    }
}
