use std::path::PathBuf;
use std::sync::Arc;

use tailwater_model::Result;
use tonic::service::RoutesBuilder;

use crate::executor::Executor;
use crate::peer::{self, Node};
use crate::plan::Planner;
use crate::{Access, Backend, Session};

/// With less for each of its streams, a sort could not merge what it has spilled.
const BYTES_PER_THREAD: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// What all queries together may hold. Past it they spill or fail.
    pub memory_bytes: usize,
    /// A directory for this engine alone. What an earlier run spilled there is removed.
    pub spill_dir: PathBuf,
}

/// One node's SQL engine.
pub struct Engine {
    pub(crate) node: Arc<Node>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) executor: Executor,
    /// For planning and for lookups by key, which must not wait behind a large query's tasks.
    pub(crate) brief_executor: Executor,
}

impl Engine {
    /// The backend is only ever called on the runtime that this is called on.
    pub fn new(backend: Arc<dyn Backend>, options: EngineOptions) -> Result<Arc<Self>> {
        // At least two: a plan for one stream has no partial aggregates to send to where the rows are.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(options.memory_bytes / BYTES_PER_THREAD).max(2);
        let node = Arc::new(Node::new(backend)?);
        let planner = Arc::new(Planner::new(&node, &options, threads)?);
        let (executor, brief_executor) = (Executor::for_large_work(threads)?, Executor::for_brief_work(threads)?);
        Ok(Arc::new(Self { node, planner, executor, brief_executor }))
    }

    pub fn session(self: &Arc<Self>, access: Access) -> Session {
        Session::new(Arc::clone(self), access)
    }

    /// Adds what other nodes call to run their queries here. The caller authenticates them.
    pub fn add_peer_services(self: &Arc<Self>, routes: &mut RoutesBuilder) {
        peer::add_services(self, routes);
    }
}
