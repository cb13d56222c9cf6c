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
    /// Its threads take the processor time that ingestion and brief work leave.
    pub fn for_large_work(threads: usize) -> Result<Self> {
        Self::start(Builder::new_multi_thread().thread_name("query").on_thread_start(lower_priority), threads)
    }

    pub fn for_brief_work(threads: usize) -> Result<Self> {
        Self::start(Builder::new_multi_thread().thread_name("brief-query"), threads)
    }

    fn start(builder: &mut Builder, threads: usize) -> Result<Self> {
        let runtime = builder.worker_threads(threads).thread_stack_size(STACK_BYTES).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        run_on(&self.handle, work).await
    }
}

/// Only on Linux is a priority the thread's own.
#[expect(unsafe_code)]
fn lower_priority() {
    if cfg!(target_os = "linux") {
        // SAFETY: `setpriority` takes no pointers. If it is refused, the thread keeps its priority.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 10) };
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
