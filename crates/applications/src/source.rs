//! One source: a task for each of its collections, those that are created later included.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailwater_model::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::collection;
use crate::delivery::Outlet;
use crate::ledger::Progress;
use crate::reader::Reader;
use crate::retry::{Retries, reworded};
use crate::run::{Run, join, unwrap_task};
use crate::settings::Settings;

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const MAX_LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// The wait after a look is this many times as long as the look took.
const REST_FACTOR: u32 = 20;

/// What the tasks of one source share. Each kind of turn has `ThreadPoolSize` places, given out in order.
pub(crate) struct Flow {
    pub run: Arc<Run>,
    pub reader: Reader,
    pub outlets: Vec<Outlet>,
    /// Collections that are in a round of their load.
    pub loads: Semaphore,
    pub scans: Semaphore,
    pub deliveries: Semaphore,
    pub scan_memory_mib: Semaphore,
}

/// How a collection's task ends when nothing has gone wrong.
pub(crate) enum End {
    Delivered,
    Gone(String),
}

/// Returns only to quiesce, or with an error.
pub(crate) async fn deliver(
    run: Arc<Run>,
    settings: Settings,
    outlets: Vec<Outlet>,
    known: Vec<Progress>,
) -> Result<()> {
    let (who, mut retries) = (format!("source {}", settings.name), Retries::new(&run, Some(settings.retries)));
    let reader = loop {
        match run.until_halted(Reader::connect(&settings, run.source_memory_bytes)).await? {
            Ok(reader) => break reader,
            Err(error) => retries.after(reworded(error, &who)).await?,
        }
    };
    let flow = Arc::new(Flow {
        run: run.clone(),
        reader,
        outlets,
        loads: Semaphore::new(settings.threads),
        scans: Semaphore::new(settings.threads),
        deliveries: Semaphore::new(settings.threads),
        scan_memory_mib: Semaphore::new((run.source_memory_bytes >> 20).max(collection::SCAN_MEMORY_MIB)),
    });
    let mut tasks = Tasks { flow, running: JoinSet::new(), started: HashSet::new() };
    known.into_iter().for_each(|progress| tasks.start(progress, false));
    let outcome = tasks.watch(retries, &who).await;
    join(&mut tasks.running, outcome, || run.halt()).await
}

struct Tasks {
    flow: Arc<Flow>,
    running: JoinSet<Result<End>>,
    started: HashSet<String>,
}

impl Tasks {
    fn start(&mut self, progress: Progress, is_new: bool) {
        if self.started.insert(progress.namespace.clone()) {
            self.running.spawn(collection::deliver(self.flow.clone(), progress, is_new));
        }
    }

    /// A collection that is named in full and has not been seen is most likely misspelt.
    fn missing(&self) -> Option<Error> {
        let selection = &self.flow.reader.settings.collections;
        let named =
            selection.include.iter().filter(|one| !one.wildcard && selection.contains(&one.database, &one.collection));
        let name = named.map(ToString::to_string).find(|name| !self.started.contains(name))?;
        Some(
            Error::new(ErrorKind::NotFound, format!("there is no collection {name}"))
                .with_hint("Names are case-sensitive"),
        )
    }

    /// Starts collections as they appear. To quiesce, it looks once and leaves the rest to the caller.
    async fn watch(&mut self, mut retries: Retries<'_>, who: &str) -> Result<()> {
        let flow = self.flow.clone();
        let (run, settings) = (&flow.run, &flow.reader.settings);
        loop {
            let look = async {
                loop {
                    let started = Instant::now();
                    match run.until_halted(flow.reader.list()).await? {
                        Ok(listed) => return Result::<_>::Ok((listed, started.elapsed())),
                        Err(error) => retries.after(reworded(error, who)).await?,
                    }
                }
            };
            let (listed, took) = self.reap_during(look).await?;
            retries.worked();
            for (namespace, identity) in listed {
                self.start(
                    Progress { source: settings.name.clone(), namespace, identity, ..Progress::default() },
                    true,
                );
            }
            match self.missing() {
                Some(error) if settings.quiesces => return Err(error.context(who)),
                Some(error) => retries.show(error.context(who)),
                None => {}
            }
            if run.quiesces || settings.quiesces {
                return Ok(());
            }
            let rest = tokio::time::sleep((took * REST_FACTOR).clamp(LOOK_INTERVAL, MAX_LOOK_INTERVAL));
            self.reap_during(run.until_halted(rest)).await?;
        }
    }

    async fn reap_during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                Some(ended) = self.running.join_next() => if let End::Gone(namespace) = unwrap_task(ended)? {
                    self.started.remove(&namespace);
                },
            }
        }
    }
}
