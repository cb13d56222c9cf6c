//! What applications need from their node, and what is checked before one runs.

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use tailwater_connectors::targets;
use tailwater_model::application::{Component, Start};
use tailwater_model::{Error, Result, Secret, StoredSecret};

use crate::delivery::Outlet;
use crate::reader::Reader;
use crate::retry::reworded;
use crate::settings::{CONNECTION_RETRIES, Mode, Settings};

const POSITIONS_AT_ONCE: usize = 8;

type OpenPassword = Box<dyn Fn(&StoredSecret, &str) -> Result<Secret> + Send + Sync>;

pub struct Environment {
    pub files_dir: PathBuf,
    /// Decrypts the password of what is named.
    pub open_password: OpenPassword,
    /// What one source may hold in scans, and again in feeds.
    pub source_memory_bytes: usize,
}

impl Environment {
    /// Checks the properties, without connecting.
    pub fn check(&self, component: &Component) -> Result<()> {
        if component.adapter.is_reader() {
            self.settings(component).map(drop)
        } else {
            self.outlet(component).map(drop)
        }
    }

    /// Where the collections of the `Incremental` sources stand now. A load finds a position of its own.
    pub async fn starts(&self, components: &[Component]) -> Result<Vec<Start>> {
        let mut starts = Vec::new();
        for source in components.iter().filter(|component| component.adapter.is_reader()) {
            let settings = self.settings(source)?;
            if settings.mode == Mode::Incremental {
                starts.extend(starts_of(&settings).await.map_err(|error| reworded(error, source))?);
            }
        }
        Ok(starts)
    }

    fn password(&self, component: &Component) -> Result<Option<Secret>> {
        let open = |stored| (self.open_password)(stored, &component.to_string());
        let password = component.password.as_ref().map(open).transpose()?;
        Ok(password.filter(|password| !password.expose().is_empty()))
    }

    pub(crate) fn settings(&self, source: &Component) -> Result<Settings> {
        Settings::new(source, self.password(source)?).map_err(|error| error.context(source))
    }

    pub(crate) fn outlet(&self, component: &Component) -> Result<Outlet> {
        let open = || {
            let target = targets::open(component, self.password(component)?, &self.files_dir)?;
            let retries = component.retry_policy("ConnectionRetryPolicy", CONNECTION_RETRIES)?;
            let retries = component.get("ConnectionRetryPolicy").map(|_| retries);
            Ok(Outlet { name: component.to_string(), channel: component.channel.clone(), target, retries })
        };
        open().map_err(|error: Error| error.context(component))
    }
}

async fn starts_of(settings: &Settings) -> Result<Vec<Start>> {
    let reader = &Reader::connect(settings, 0).await?;
    let starts = reader.list().await?.into_iter().map(|(namespace, identity)| async move {
        let position = reader.position_now(&namespace, identity.clone()).await?;
        Ok::<_, Error>(Start { source: settings.name.clone(), namespace, identity, position })
    });
    stream::iter(starts.collect::<Vec<_>>()).buffered(POSITIONS_AT_ONCE).try_collect().await
}
