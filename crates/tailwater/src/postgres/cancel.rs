use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// The process id and secret that a client quotes, on another connection, to cancel its statement.
pub type Key = (i32, i32);

#[derive(Default)]
pub struct Registry(Mutex<HashMap<Key, watch::Sender<()>>>);

impl Registry {
    pub fn register(self: &Arc<Self>) -> Cancellation {
        let key = (rand::random_range(1..i32::MAX), rand::random());
        let (sender, requests) = watch::channel(());
        self.0.lock().insert(key, sender);
        Cancellation { registry: self.clone(), key, requests }
    }

    pub fn cancel(&self, key: Key) {
        if let Some(sender) = self.0.lock().get(&key) {
            sender.send_replace(());
        }
    }
}

/// One connection's place in the registry.
pub struct Cancellation {
    registry: Arc<Registry>,
    pub key: Key,
    requests: watch::Receiver<()>,
}

impl Cancellation {
    /// A request that came while nothing ran must not hit the next statement.
    pub fn forget_earlier(&mut self) {
        self.requests.mark_unchanged();
    }

    pub async fn requested(&mut self) {
        let _ = self.requests.changed().await;
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        self.registry.0.lock().remove(&self.key);
    }
}
