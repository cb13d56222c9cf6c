//! Threads for queries, apart from those that keep Raft alive.

use tailwater_model::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// Plans are walked by recursion, and unoptimised frames are large. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;

pub(crate) struct Executor {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Executor {
    pub fn start(name: &str, threads: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name(name)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        run_on(&self.handle, work).await
    }
}

/// Runs `work` on a runtime, and stops it if the caller gives up.
pub(crate) async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    AbortOnDropHandle::new(runtime.spawn(work)).await.map_err(lost_task)?
}

pub(crate) fn lost_task(cause: tokio::task::JoinError) -> Error {
    if cause.is_cancelled() {
        Error::new(ErrorKind::Unavailable, "the node is shutting down")
    } else {
        Error::new(ErrorKind::Internal, format!("the query failed: {cause}"))
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // Dropping a runtime waits for its threads, which async code must not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
