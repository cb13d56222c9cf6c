//! Decides which subscriptions of one database share which lane.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tailwater_model::{Error, ErrorKind, SourceTime};
use tokio::sync::mpsc;
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::lane::{Ended, Group, Handle, Lane, Status};
use super::subscription::Subscription;
use crate::mongo::errors::is_oversized_change;
use crate::mongo::reply::timestamp;

/// The most lanes that a database's feeds have, if they can share at all.
const MAX_LANES: usize = 4;
/// Feeds that come this soon after each other, as those of a mirror do, start on one lane.
const GATHER_PAUSE: Duration = Duration::from_millis(3);
const MAX_GATHER: Duration = Duration::from_millis(200);
const MERGE_INTERVAL: Duration = Duration::from_millis(100);
/// Positions that are this many seconds of cluster time apart, or fewer, catch up together.
const NEAR_SECONDS: u32 = 10;
/// Their collections can be watched one by one only.
const SYSTEM_DATABASES: [&str; 3] = ["admin", "config", "local"];

/// The hubs of one deployment's databases. Each lasts while something uses it.
#[derive(Default)]
pub(in crate::mongo) struct Hubs(Mutex<HashMap<String, Weak<Hub>>>);

impl Hubs {
    pub fn of(&self, database: &str) -> Arc<Hub> {
        let mut hubs = self.0.lock();
        hubs.get(database).and_then(Weak::upgrade).unwrap_or_else(|| {
            let hub = Hub::start(database);
            hubs.retain(|_, hub| hub.strong_count() > 0);
            hubs.insert(database.to_owned(), Arc::downgrade(&hub));
            hub
        })
    }
}

pub(in crate::mongo) struct Hub {
    shared: Arc<Shared>,
    /// Holds each subscription once at most.
    arrivals: mpsc::UnboundedSender<Arc<Subscription>>,
}

pub(super) struct Shared {
    pub database: String,
    /// The latest time that somebody waits for. All feeds are told as soon as their lane is past it.
    pub wanted: AtomicU64,
    /// Collections that lanes have read much of for nobody.
    pub noisy: Mutex<BTreeSet<String>>,
}

impl Hub {
    fn start(database: &str) -> Arc<Self> {
        let shared = Arc::new(Shared { database: database.to_owned(), wanted: 0.into(), noisy: Mutex::default() });
        let (arrivals, arriving) = mpsc::unbounded_channel();
        let may_share = !SYSTEM_DATABASES.contains(&database);
        let lanes = Lanes { shared: shared.clone(), tasks: JoinSet::new(), running: HashMap::new(), may_share };
        tokio::spawn(lanes.run(arriving));
        Arc::new(Self { shared, arrivals })
    }

    pub(super) fn admit(&self, subscription: Arc<Subscription>) {
        if let Err(refused) = self.arrivals.send(subscription) {
            refused.0.fail(stopped());
        }
    }

    pub fn want(&self, time: SourceTime) {
        self.shared.wanted.fetch_max(time.0, Ordering::Relaxed);
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Internal, "a shared cursor's task has stopped")
}

#[derive(Clone, Copy, PartialEq)]
enum Company {
    Any,
    /// It is looking for a change that it could not read in company, and may be merged once it has caught up.
    NotWhileBehind,
    Never,
}

struct Running {
    handle: Arc<Handle>,
    company: Company,
    /// To be failed if the lane's task panics.
    subscriptions: Vec<Weak<Subscription>>,
}

struct Lanes {
    shared: Arc<Shared>,
    tasks: JoinSet<Ended>,
    running: HashMap<Id, Running>,
    /// Whether the role may watch the database.
    may_share: bool,
}

impl Lanes {
    async fn run(mut self, mut arriving: mpsc::UnboundedReceiver<Arc<Subscription>>) {
        let mut next_merge = Instant::now();
        loop {
            let could_merge = self.mergeable().nth(1).is_some();
            tokio::select! {
                first = arriving.recv() => {
                    let Some(first) = first else { return };
                    let (mut subscriptions, deadline) = (vec![first], Instant::now() + MAX_GATHER);
                    while Instant::now() < deadline && let Ok(Some(next)) = timeout(GATHER_PAUSE, arriving.recv()).await {
                        subscriptions.push(next);
                    }
                    self.place(Group { subscriptions, ..Group::default() });
                }
                Some((_, ended)) = self.next_ended() => self.carry_on(ended),
                () = sleep(next_merge.saturating_duration_since(Instant::now())), if could_merge => {}
            }
            if Instant::now() >= next_merge || self.mergeable().count() > MAX_LANES {
                self.merge().await;
                next_merge = Instant::now() + MERGE_INTERVAL;
            }
        }
    }

    /// Loses nothing if it is cancelled.
    async fn next_ended(&mut self) -> Option<(Id, Ended)> {
        loop {
            match self.tasks.join_next_with_id().await? {
                Ok((id, ended)) => {
                    self.running.remove(&id);
                    return Some((id, ended));
                }
                Err(panic) => {
                    let served = self.running.remove(&panic.id()).into_iter().flat_map(|lane| lane.subscriptions);
                    served.filter_map(|subscription| subscription.upgrade()).for_each(|one| one.fail(stopped()));
                }
            }
        }
    }

    fn open(&mut self, group: Group, company: Company) {
        let subscriptions = group.subscriptions.iter().map(Arc::downgrade).collect();
        let lane = Lane::new(self.shared.clone(), group);
        let running = Running { handle: lane.handle(), company, subscriptions };
        self.running.insert(self.tasks.spawn(lane.run()).id(), running);
    }

    fn open_apart(&mut self, subscriptions: Vec<Arc<Subscription>>, company: Company) {
        for subscription in subscriptions {
            self.open(Group { subscriptions: vec![subscription], ..Group::default() }, company);
        }
    }

    /// Opens a lane for each run of positions that are near each other.
    fn place(&mut self, Group { subscriptions, told }: Group) {
        let can_share = |one: &Arc<Subscription>| {
            let collections = || one.members.iter().map(|member| &member.collection);
            self.may_share && collections().all(|it| it.tuning.filter.is_none() && !it.name.starts_with("system."))
        };
        let (sharing, alone): (Vec<_>, Vec<_>) =
            subscriptions.into_iter().filter(|one| one.is_live()).partition(can_share);
        self.open_apart(alone, Company::Never);
        let mut by_time = BTreeMap::<u32, Vec<_>>::new();
        sharing.into_iter().for_each(|one| by_time.entry(second(one.whole_through())).or_default().push(one));
        let (mut runs, mut last) = (Vec::<Vec<_>>::new(), 0);
        // From the latest back, so that those furthest behind are the ones that have to share.
        for (second, subscriptions) in by_time.into_iter().rev() {
            let is_full = runs.len() == MAX_LANES;
            match runs.last_mut() {
                Some(run) if last - second <= NEAR_SECONDS || is_full => run.extend(subscriptions),
                _ => runs.push(subscriptions),
            }
            last = second;
        }
        runs.into_iter().for_each(|subscriptions| self.open(Group { subscriptions, told }, Company::Any));
    }

    fn carry_on(&mut self, Ended { mut group, whole_through, was_on_database, error }: Ended) {
        let Some(error) = error else { return self.place(group) };
        let is_shared = was_on_database && group.subscriptions.iter().any(|one| one.members.len() == 1);
        match error.kind {
            ErrorKind::SourceDenied if is_shared => self.may_share = false,
            ErrorKind::HistoryLost if is_shared && is_oversized_change(&error) => {
                return self.open_apart(group.subscriptions, Company::NotWhileBehind);
            }
            ErrorKind::HistoryLost if is_oversized_change(&error) => {
                group.subscriptions.retain(|one| !one.lose_history_after(SourceTime(u64::MAX), &error));
            }
            // Those that were ahead of the cursor may have lost nothing.
            ErrorKind::HistoryLost => group.subscriptions.retain(|one| !one.lose_history_after(whole_through, &error)),
            kind => {
                let mut error = error;
                if kind == ErrorKind::SourceDenied && was_on_database {
                    error.hint = Some("A CONSISTENT mirror needs find and changeStream on the whole database".into());
                } else if kind == ErrorKind::SourceDenied {
                    // So it was the login, and the role may be wider than it seemed.
                    self.may_share = !SYSTEM_DATABASES.contains(&self.shared.database.as_str());
                }
                return group.subscriptions.iter().for_each(|one| one.fail(error.clone()));
            }
        }
        self.place(group);
    }

    fn mergeable(&self) -> impl Iterator<Item = (Id, Status)> {
        self.running.iter().filter(|_| self.may_share).filter_map(|(id, lane)| {
            let status = *lane.handle.status.lock();
            let is_free = lane.company == Company::NotWhileBehind && status.is_behind == Some(false);
            (lane.company == Company::Any || is_free).then_some((*id, status))
        })
    }

    /// Merges the lanes that have caught up, or else two that are behind and near each other or too many.
    async fn merge(&mut self) {
        let mut lanes: Vec<_> = self.mergeable().collect();
        lanes.sort_by_key(|(_, status)| status.whole_through);
        let mut chosen: BTreeSet<_> = (0..lanes.len()).filter(|at| lanes[*at].1.is_behind == Some(false)).collect();
        if chosen.len() < 2 {
            let gap = |at: usize| second(lanes[at].1.whole_through) - second(lanes[at - 1].1.whole_through);
            let are_behind = |at: usize| lanes[at - 1..=at].iter().all(|(_, status)| status.is_behind == Some(true));
            let fits = |at: &usize| lanes.len() > MAX_LANES || are_behind(*at) && gap(*at) <= NEAR_SECONDS;
            let Some(at) = (1..lanes.len()).filter(fits).min_by_key(|at| gap(*at)) else { return };
            chosen = [at - 1, at].into();
        }
        let stopping: Vec<_> = chosen.into_iter().map(|at| lanes[at].0).collect();
        stopping.iter().for_each(|id| self.running[id].handle.stop.notify_one());
        let mut merged = Group::default();
        while stopping.iter().any(|id| self.running.contains_key(id))
            && let Some((id, mut ended)) = self.next_ended().await
        {
            if stopping.contains(&id) && ended.error.is_none() {
                let is_larger = ended.group.subscriptions.len() > merged.subscriptions.len();
                merged.told = if is_larger { ended.group.told } else { merged.told };
                merged.subscriptions.append(&mut ended.group.subscriptions);
            } else {
                self.carry_on(ended);
            }
        }
        if !merged.subscriptions.is_empty() {
            self.open(merged, Company::Any);
        }
    }
}

fn second(time: SourceTime) -> u32 {
    timestamp(time).time
}
