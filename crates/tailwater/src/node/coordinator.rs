//! What the catalog's leader does unasked: it places shards, steers its own group, and finishes what others left.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use tailwater_catalog::placement::{self, Health, Observations, ShardLoad};
use tailwater_catalog::{Catalog, Command, Duty};
use tailwater_consensus::Group;
use tailwater_model::{NodeId, Result, ShardId, StoredSecret};
use tokio::time::{Instant, sleep, timeout};

use super::data_dir::Founding;
use super::member::Member;
use super::survey::Survey;

const ROUND: Duration = Duration::from_millis(500);
/// The least time between rounds, however fast the catalog changes.
const MIN_ROUND: Duration = Duration::from_millis(50);
/// How long a node must have been up before balancing gives it work.
const STEADY_AFTER: Duration = Duration::from_secs(5);
/// Load is averaged over about this long, so that a burst moves nothing.
const LOAD_WINDOW: Duration = Duration::from_secs(60);

/// What one term as leader has seen. A new leader starts afresh, and so errs towards waiting.
#[derive(Default)]
struct History {
    /// Whether each node answers, and since when that has been so.
    nodes: HashMap<NodeId, (bool, Instant)>,
    /// Each shard's count of changes, when it was read, and its smoothed rate.
    shards: HashMap<ShardId, (u64, Instant, f64)>,
}

impl History {
    fn observe(&mut self, catalog: &Catalog, survey: &Survey, replace_after: Duration) -> Observations {
        let (now, mut seen) = (Instant::now(), Observations::default());
        for id in catalog.nodes().map(|node| node.peer.id) {
            let up = survey.0.get(&id).is_some_and(|report| !report.stopping);
            let (was_up, since) = self.nodes.entry(id).or_insert((up, now));
            if std::mem::replace(was_up, up) != up {
                *since = now;
            }
            let health = match (up, now - *since) {
                (true, time) if time >= STEADY_AFTER => Health::Steady,
                (true, _) => Health::Fresh,
                (false, time) if time >= replace_after => Health::Gone,
                (false, _) => Health::Down,
            };
            seen.nodes.insert(id, health);
        }
        for (shard, _) in catalog.shards() {
            let Some((leader, report)) = survey.shard(shard) else { continue };
            let (count, read_at, rate) = self.shards.entry(shard).or_insert((report.changes_applied, now, 0.0));
            let window = LOAD_WINDOW.as_secs_f64();
            let decay = (-(now - *read_at).as_secs_f64() / window).exp();
            *rate = *rate * decay + report.changes_applied.saturating_sub(*count) as f64 / window;
            (*count, *read_at) = (report.changes_applied.max(*count), now);
            seen.shards.insert(shard, ShardLoad { leader, changes_per_second: *rate });
        }
        seen
    }
}

impl Member {
    pub async fn coordinate(&self, group: &Group, founding: &Founding) -> Infallible {
        let (mut changes, mut history) = (self.catalog.watch(), History::default());
        loop {
            if !group.is_leader() {
                history = History::default();
                let _ = group.watch_leader().wait_for(|leader| *leader == Some(self.id())).await;
            }
            let at_rest = self.coordinate_once(group, founding, &mut history).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot coordinate");
                true
            });
            sleep(MIN_ROUND).await;
            if at_rest {
                let _ = timeout(ROUND, changes.changed()).await;
            }
        }
    }

    /// Returns whether the catalog's own group needed no change.
    async fn coordinate_once(&self, group: &Group, founding: &Founding, history: &mut History) -> Result<bool> {
        group.read_barrier().await?;
        let catalog = self.catalog.current();
        if catalog.spec().is_none() {
            self.propose(None, Command::Found { spec: founding.spec, nodes: founding.founders.clone() }).await?;
            return Ok(false);
        }
        let seen = history.observe(&catalog, &self.survey(&catalog).await, self.replace_after);
        for planned in placement::plan(&catalog, &seen) {
            tracing::info!(shard = %planned.shard, leader = %planned.leader, replicas = ?planned.replicas, "moving");
            self.propose(None, Command::Move(planned)).await?;
        }
        let voters = placement::catalog_voters(&catalog, &seen, &group.voters());
        let everyone = catalog.nodes().map(|node| node.peer.id).collect();
        let may_lead = |id: &NodeId| {
            catalog.node(*id).is_some_and(|node| node.duty == Duty::Full) && seen.nodes.get(id) <= Some(&Health::Fresh)
        };
        let willing: BTreeSet<_> = voters.iter().copied().filter(may_lead).collect();
        group.steer(&voters, &everyone, if willing.is_empty() { &voters } else { &willing }).await
    }

    /// Finishes the intents of statements whose node died, and encrypts passwords from before there was a key.
    pub async fn tidy_catalog(&self, group: &Group) -> Infallible {
        let mut seen_before = BTreeSet::new();
        loop {
            sleep(ROUND).await;
            if !group.is_leader() {
                continue;
            }
            let catalog = self.catalog.current();
            let pending = || catalog.tables_with_intents().filter_map(|table| Some((table, table.intent.as_ref()?)));
            let left = pending().filter(|(_, intent)| seen_before.contains(&intent.number)).map(|(table, _)| table);
            // Whatever fails here is still there in the next round.
            let _ = self.finish_intents(&catalog, left.collect()).await;
            seen_before = pending().map(|(_, intent)| intent.number).collect();

            let plain = catalog.locations().filter_map(|location| match &location.password {
                Some(StoredSecret::Plain(password)) => {
                    Some((location.id, password.clone(), self.secrets.seal(password)?))
                }
                _ => None,
            });
            for (location, plain, sealed) in plain.collect::<Vec<_>>() {
                let _ = self.propose(None, Command::SealPassword { location, plain, sealed }).await;
                group.checkpoint_soon();
            }
        }
    }
}
