//! A location's consumers. Connecting takes far longer than a read, so they stay connected between statements.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;

use super::client::{Client, PATIENCE};

/// Each holds what it has fetched ahead, so this bounds their memory.
const MAX_BUSY: usize = 16;
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);

pub(super) struct Pool {
    pub config: ClientConfig,
    turns: Arc<Semaphore>,
    /// The most recently used is last.
    idle: Mutex<Vec<(Instant, Client)>>,
}

impl Pool {
    pub fn new(config: ClientConfig) -> Arc<Self> {
        let pool = Arc::new(Self { config, turns: Arc::new(Semaphore::new(MAX_BUSY)), idle: Mutex::default() });
        tokio::spawn(close_unused(Arc::downgrade(&pool)));
        pool
    }

    /// Starts `work` on a thread that may block, with a client to itself. A client that has failed is not used again.
    pub async fn start<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Client, &Self) -> Result<T> + Send + 'static,
    ) -> Result<impl Future<Output = Result<T>> + Send + 'static> {
        let Ok(Ok(turn)) = tokio::time::timeout(PATIENCE, self.turns.clone().acquire_owned()).await else {
            let message = format!("a node runs at most {MAX_BUSY} reads of one Kafka location at a time");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        };
        let pool = self.clone();
        let running = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let idle = pool.idle.lock().pop();
            let mut client = idle.map_or_else(|| Client::new(&pool.config), |(_, client)| Ok(client))?;
            client.forget();
            let result = work(&mut client, &pool);
            client.forget();
            match result {
                Ok(_) => pool.idle.lock().push((Instant::now(), client)),
                Err(_) => close(vec![client]),
            }
            result
        });
        Ok(async move { running.await.map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))? })
    }

    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Client, &Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.start(work).await?.await
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        close(self.idle.get_mut().drain(..).map(|(_, client)| client).collect());
    }
}

/// Closing a client waits for its threads, which nothing else should.
pub(super) fn close(clients: Vec<Client>) {
    if !clients.is_empty() {
        // Without a thread, they are closed here.
        std::thread::Builder::new().name("kafka-close".to_owned()).spawn(move || drop(clients)).ok();
    }
}

async fn close_unused(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(MAX_IDLE_TIME / 2).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        let unused = idle.partition_point(|(since, _)| since.elapsed() > MAX_IDLE_TIME);
        close(idle.drain(..unused).map(|(_, client)| client).collect());
    }
}
