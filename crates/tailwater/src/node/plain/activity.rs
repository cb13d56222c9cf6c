//! The writing statements that are running on this node.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tailwater_model::{StageId, StreamId, TableId, TableName};
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};

/// What one statement at a time may do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Exclusive {
    Consume(StreamId),
    Delete(TableId),
    Create(TableName),
}

#[derive(Default)]
pub struct State {
    turns: Mutex<HashMap<Exclusive, Weak<Turn<()>>>>,
    running: Arc<Mutex<HashSet<StageId>>>,
}

/// Holds an attempt's turns, and keeps what it has staged from being tidied away.
pub(super) struct Running {
    pub id: StageId,
    running: Arc<Mutex<HashSet<StageId>>>,
    _turns: Vec<OwnedMutexGuard<()>>,
}

impl State {
    /// Turns are taken in one order, so two statements never wait for each other.
    pub(super) async fn enter(&self, wanted: BTreeSet<Exclusive>) -> Running {
        let mut turns = Vec::new();
        for exclusive in wanted {
            turns.push(self.turn(exclusive).lock_owned().await);
        }
        let id = StageId::random();
        self.running.lock().insert(id);
        Running { id, running: self.running.clone(), _turns: turns }
    }

    fn turn(&self, exclusive: Exclusive) -> Arc<Turn<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&exclusive).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(exclusive, Arc::downgrade(&turn));
        turn
    }

    pub(super) fn is_running(&self, attempt: StageId) -> bool {
        self.running.lock().contains(&attempt)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.running.lock().remove(&self.id);
    }
}
