//! Keeps each mirror's tables in line with the collections of its source.
//!
//! The catalog's leader looks every few seconds, and so does any statement that needs to know now. Two looks may
//! overlap: the catalog takes the findings of one and refuses those of the other, which then looks again.

mod differences;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;
use tailwater_catalog::mirrors::{Finding, Findings, MirrorCommand};
use tailwater_catalog::{Catalog, Command, Reply};
use tailwater_consensus::{Group, GroupId};
use tailwater_model::{
    Condition, Error, ErrorKind, IngestState, Mirror, MirrorId, MirrorSpec, MirrorState, RequestId, Result, ShardId,
    Table, TableId,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::differences::{Differences, is_known_unfit};
use super::calls::Call;
use super::member::Member;
use super::routing::PATIENCE;

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// After a look that finds nothing, a mirror waits at least this many times as long as the look took.
const REST_FACTOR: u32 = 300;
const MAX_LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// Collections in one entry of the catalog. Those of the first load while later ones are prepared.
const FINDINGS_AT_ONCE: usize = 500;

#[derive(Default)]
pub struct State {
    /// One look at a time for each mirror.
    turns: Mutex<HashMap<MirrorId, Arc<tokio::sync::Mutex<()>>>>,
}

impl Member {
    pub async fn create_mirror(
        &self,
        name: String,
        if_not_exists: bool,
        location: &str,
        spec: MirrorSpec,
        request: RequestId,
    ) -> Result<()> {
        let catalog = self.catalog_for_statement().await?;
        if !catalog.has_applied(request) && !catalog.may_create_mirror(&name, if_not_exists)? {
            return Ok(());
        }
        let location = catalog.require_location(location)?;
        let connector = self.ingest.connector(location).await?;
        catalog.check_room_for_tables(connector.list(&spec).await?.len())?;
        connector.start_streams(&spec, &[]).await?;
        let command = MirrorCommand::Create { name, if_not_exists, location: location.id, spec };
        if let Reply::Created(id) = self.carry_out(Some(request), Command::Mirror(command)).await? {
            let looked = self.look_at_source(MirrorId(id)).await;
            looked.map_err(|error| error.context("the mirror is created, and adds its tables when it can"))?;
        }
        Ok(())
    }

    pub async fn sync_mirror(&self, id: MirrorId) -> Result<()> {
        loop {
            let catalog = self.latest_catalog(PATIENCE).await?;
            let mirror = mirror(&catalog, id)?;
            if mirror.state == MirrorState::Paused {
                return Err(Error::new(ErrorKind::WrongState, format!("mirror {} is paused", mirror.name))
                    .with_hint("Run ALTER MIRROR … RESUME"));
            }
            match self.look_at_source(id).await {
                Err(error) if error.kind == ErrorKind::SourceUnreachable => {
                    sleep(LOOK_INTERVAL / 4).await;
                    continue;
                }
                looked => drop(looked?),
            }
            let catalog = self.latest_catalog(PATIENCE).await?;
            let Err(error) = self.sync_tables(&catalog, self::mirror(&catalog, id)?).await else { return Ok(()) };
            // A collection may have been dropped or replaced since the look.
            self.look_at_source(id).await?;
            let latest = self.latest_catalog(PATIENCE).await?;
            if self::mirror(&latest, id)?.revision == self::mirror(&catalog, id)?.revision {
                return Err(error);
            }
        }
    }

    async fn sync_tables(&self, catalog: &Catalog, mirror: &Mirror) -> Result<()> {
        self.finish_intents(catalog, catalog.pending(tailwater_catalog::IntentsOf::Mirror(mirror.id))).await?;
        let mut by_shard = BTreeMap::<ShardId, Vec<TableId>>::new();
        for table in catalog.tables_in(&mirror.name).filter(|table| table.condition() != &Condition::Dropped) {
            by_shard.entry(table.shard()).or_default().push(table.id);
        }
        let sync =
            |(shard, tables)| self.call_leader::<()>(GroupId::Shard(shard), Call::Sync { shard, tables }, PATIENCE);
        try_join_all(by_shard.into_iter().map(sync)).await.map(drop)
    }

    pub async fn watch_mirrors(self: &Arc<Self>, group: &Group) -> Infallible {
        let (mut watchers, mut watched) = (JoinSet::new(), HashSet::new());
        loop {
            sleep(LOOK_INTERVAL / 2).await;
            let catalog = self.catalog.current();
            self.mirrors.turns.lock().retain(|id, _| catalog.mirror_by_id(*id).is_some());
            if !group.is_leader() {
                (watchers, watched) = (JoinSet::new(), HashSet::new());
                continue;
            }
            while let Some(ended) = watchers.try_join_next() {
                ended.iter().for_each(|id| _ = watched.remove(id));
            }
            for mirror in catalog.mirrors().filter(|mirror| watched.insert(mirror.id)) {
                watchers.spawn(self.clone().watch_mirror(mirror.id));
            }
        }
    }

    async fn watch_mirror(self: Arc<Self>, id: MirrorId) -> MirrorId {
        let mut last_error = None;
        while let Some(mirror) = self.catalog.current().mirror_by_id(id) {
            let mut rest = LOOK_INTERVAL;
            if mirror.state == MirrorState::Running {
                match self.look_at_source(id).await {
                    Ok(took) => (rest, last_error) = ((took * REST_FACTOR).clamp(rest, MAX_LOOK_INTERVAL), None),
                    Err(error) if last_error.as_ref() == Some(&error) => {}
                    Err(error) => {
                        tracing::warn!(mirror = mirror.name, %error, "cannot look for new collections");
                        last_error = Some(error);
                    }
                }
            }
            sleep(rest).await;
        }
        id
    }

    /// Returns once the catalog agrees with a listing made after the call, with how long that listing took.
    pub(super) async fn look_at_source(&self, id: MirrorId) -> Result<Duration> {
        let turn = self.mirrors.turns.lock().entry(id).or_default().clone();
        let _turn = turn.lock().await;
        loop {
            match self.look_once(id).await {
                Err(error) if error.kind == ErrorKind::Fenced => {}
                other => return other,
            }
        }
    }

    async fn look_once(&self, id: MirrorId) -> Result<Duration> {
        let catalog = self.latest_catalog(PATIENCE).await?;
        let mirror = mirror(&catalog, id)?;
        let location = catalog.location_by_id(mirror.location).ok_or_else(dropped)?;
        let connector = self.ingest.connector(location).await?;
        let ended = self.ended_without_identity(&catalog, mirror).await;
        let started = Instant::now();
        let listed = connector.list(&mirror.spec).await?;
        let took = started.elapsed();
        let Differences { fresh, mut others, skipped } = Differences::between(&catalog, mirror, listed, &ended);
        if fresh.is_empty() && others.is_empty() && skipped == mirror.skipped {
            return Ok(took);
        }

        let (down, mut revision) = (self.nodes_down(&catalog).await, mirror.revision);
        for fresh in fresh.chunks(FINDINGS_AT_ONCE).chain(fresh.is_empty().then_some(&[][..])) {
            let mut collections = std::mem::take(&mut others);
            for (listed, start) in fresh.iter().zip(connector.start_streams(&mirror.spec, fresh).await?) {
                let finding = match start {
                    Ok(position) => Finding::Fresh { identity: listed.identity.clone(), position },
                    Err(error) if is_known_unfit(&catalog, mirror, &listed.name, &error) => continue,
                    Err(error) => Finding::Unfit(error),
                };
                collections.push((listed.name.clone(), finding));
            }
            if !collections.is_empty() || skipped != mirror.skipped {
                let (skipped, down) = (skipped.clone(), down.clone());
                let findings = Findings { mirror: id, revision, collections, skipped, down };
                self.carry_out(None, Command::Mirror(MirrorCommand::Update(findings))).await?;
                revision += 1;
            }
        }
        Ok(took)
    }

    /// Where a role cannot see what tells collections apart, only a feed notices that one was replaced.
    async fn ended_without_identity(&self, catalog: &Catalog, mirror: &Mirror) -> HashSet<TableId> {
        let stream = |table: &Table| catalog.stream_by_id(table.stream?);
        if !catalog.tables_in(&mirror.name).filter_map(stream).any(|stream| stream.origin.identity.is_none()) {
            return HashSet::new();
        }
        let ended = self.table_statuses(catalog).await.into_iter().filter(|status| {
            status.state == IngestState::Error
                && status.last_error.as_ref().is_some_and(|error| error.kind == ErrorKind::SourceObjectGone)
        });
        let settled = |id: &TableId| catalog.table_by_id(*id).is_some_and(|table| table.intent.is_none());
        ended.map(|status| status.table).filter(settled).collect()
    }
}

fn dropped() -> Error {
    Error::new(ErrorKind::NotFound, "the mirror was dropped")
}

fn mirror(catalog: &Catalog, id: MirrorId) -> Result<&Mirror> {
    catalog.mirror_by_id(id).filter(|mirror| mirror.state != MirrorState::Dropping).ok_or_else(dropped)
}
