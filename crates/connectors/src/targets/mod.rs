//! Where applications deliver to.

mod commands;
mod event;
mod file;
mod kafka;
mod mongo;
mod server;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tailwater_model::application::{Adapter, Component};
use tailwater_model::{Result, Secret};

pub use self::commands::{Commands, mongo_connection};
pub use self::event::{Batch, Event, Namespace, Operation};
pub use self::server::{Documents, Server};

#[async_trait]
pub trait Target: Send + Sync {
    /// Fails if events of this collection would have nowhere to go.
    fn check_covers(&self, _collection: &Namespace) -> Result<()> {
        Ok(())
    }

    /// Whether a key's last event replaces the earlier ones, so that one which comes late does harm.
    fn is_keyed(&self) -> bool;

    /// Whether it objects to an event that it has had before, unless the batch says that it may repeat.
    fn refuses_repeats(&self) -> bool {
        false
    }

    /// Returns once the batch is durable. An error of the kind `SourceUnreachable` is worth another try.
    async fn write(&self, batch: &Batch<'_>, fence: &dyn Fence) -> Result<Vec<Ignored>>;
}

/// Is asked before each bulk write.
#[async_trait]
pub trait Fence: Send + Sync {
    /// Fails if another run may have taken over.
    async fn confirm(&self) -> Result<()>;
}

/// An event that the target refused, for a reason that it was told to ignore.
pub struct Ignored {
    /// Its index in the batch.
    pub event: usize,
    pub error: String,
}

/// Checks the properties. Nothing is connected to or created before the first write.
pub fn open(target: &Component, password: Option<Secret>, files_dir: &Path) -> Result<Arc<dyn Target>> {
    Ok(match target.adapter {
        Adapter::FileWriter => Arc::new(file::FileWriter::new(target, files_dir)?),
        Adapter::KafkaWriter => Arc::new(kafka::KafkaWriter::new(target, password)?),
        _ => Arc::new(mongo::MongoWriter::new(target, password)?),
    })
}
