//! One cursor, and the subscriptions that it serves.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailwater_document::Value;
use tailwater_model::{Error, Result, SourceTime};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::MissedTickBehavior;

use super::event::Event;
use super::filter;
use super::hub::Shared;
use super::subscription::{Reached, Subscription};
use crate::mongo::change_cursor::{Batch, Watch};
use crate::mongo::fetcher::Batches;

/// Bytes of replies whose rows feeds have not committed yet.
const BUFFER_BYTES: usize = 24 << 20;
/// A feed that leaves rows waiting for this long leaves the lane.
const STALL: Duration = Duration::from_secs(2);
/// Feeds with no changes hear of the lane's progress once in this time for each feed that it has.
const IDLE_TELL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_IDLE_TELL_INTERVAL: Duration = Duration::from_secs(1);
/// This much of a collection that nobody wants is worth opening the cursor again for.
const NOISE_BYTES: usize = 1 << 20;

/// What the hub sees of a lane.
#[derive(Default)]
pub(super) struct Handle {
    pub status: Mutex<Status>,
    pub stop: Notify,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    pub whole_through: SourceTime,
    /// `None` until its first batch.
    pub is_behind: Option<bool>,
}

/// Subscriptions that want a lane together.
#[derive(Default)]
pub(super) struct Group {
    pub subscriptions: Vec<Arc<Subscription>>,
    pub told: Told,
}

/// When all of a lane's subscriptions last heard of its progress, and what that was. It outlasts the lane, or they
/// would hear nothing while lanes are replaced often.
#[derive(Clone, Copy, Default)]
pub(super) struct Told {
    at: Option<Instant>,
    through: SourceTime,
}

pub(super) struct Ended {
    pub group: Group,
    pub whole_through: SourceTime,
    pub was_on_database: bool,
    pub error: Option<Error>,
}

pub(super) struct Lane {
    shared: Arc<Shared>,
    handle: Arc<Handle>,
    /// `None` once one has left.
    subscriptions: Vec<Option<Arc<Subscription>>>,
    /// From a collection's name to each subscription and member that wants it.
    routes: HashMap<Vec<u8>, Vec<(usize, usize)>>,
    is_on_database: bool,
    reached: Reached,
    /// The subscriptions with rows that they have not been told of, or a transaction that is open.
    touched: BTreeSet<usize>,
    told: Told,
    noise: HashMap<Vec<u8>, usize>,
    must_reopen: bool,
}

impl Lane {
    pub fn new(shared: Arc<Shared>, Group { subscriptions, told }: Group) -> Self {
        let mut routes = HashMap::<_, Vec<_>>::new();
        for (index, subscription) in subscriptions.iter().enumerate() {
            subscription.enter_lane();
            for (place, member) in subscription.members.iter().enumerate() {
                routes.entry(member.collection.name.clone().into_bytes()).or_default().push((index, place));
            }
        }
        let whole_through = subscriptions.iter().map(|one| one.whole_through()).min().unwrap_or_default();
        let status = Mutex::new(Status { whole_through, is_behind: None });
        Self {
            shared,
            handle: Arc::new(Handle { status, stop: Notify::new() }),
            is_on_database: routes.len() > 1,
            routes,
            reached: Reached { whole_through, whole_as_of: None },
            touched: (0..subscriptions.len()).filter(|index| subscriptions[*index].needs_telling()).collect(),
            subscriptions: subscriptions.into_iter().map(Some).collect(),
            told,
            noise: HashMap::new(),
            must_reopen: false,
        }
    }

    pub fn handle(&self) -> Arc<Handle> {
        self.handle.clone()
    }

    pub async fn run(mut self) -> Ended {
        let error = self.serve().await.err();
        let whole_through = self.reached.whole_through;
        let subscriptions: Vec<_> = self.subscriptions.into_iter().flatten().filter(|one| one.is_live()).collect();
        subscriptions.iter().for_each(|subscription| subscription.leave_lane(whole_through));
        Ended {
            group: Group { subscriptions, told: self.told },
            whole_through,
            was_on_database: self.is_on_database,
            error,
        }
    }

    fn watch(&self) -> Result<Option<Watch>> {
        let members = || self.subscriptions.iter().flatten().flat_map(|subscription| &subscription.members);
        let Some(first) = members().next().map(|member| &member.collection) else { return Ok(None) };
        let selection = if self.is_on_database {
            let names = members().map(|member| member.collection.name.as_str()).collect();
            filter::collections(&names, &self.shared.noisy.lock())
        } else {
            filter::inserts(first)?
        };
        let fields = filter::fields(self.is_on_database, members().any(|member| member.collection.tuning.whole_events));
        let mut watch = Watch::of(first, selection.into_iter().chain([fields]).collect());
        watch.collection.take_if(|_| self.is_on_database);
        Ok(Some(watch))
    }

    async fn serve(&mut self) -> Result<()> {
        let Some(watch) = self.watch()? else { return Ok(()) };
        let mut batches = Batches::after(watch, self.reached.whole_through);
        let (buffer, handle) = (Arc::new(Semaphore::new(BUFFER_BYTES)), self.handle.clone());
        let mut sweeps = tokio::time::interval_at((Instant::now() + STALL / 2).into(), STALL / 2);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut waiting: Option<Batch> = None;
        while !self.must_reopen {
            let bytes = waiting.as_ref().map_or(0, |batch| batch.reply.as_bytes().len().min(BUFFER_BYTES));
            tokio::select! {
                () = handle.stop.notified() => break,
                _ = sweeps.tick() => self.sweep(),
                batch = batches.next(), if waiting.is_none() => waiting = Some(batch?),
                Ok(room) = buffer.clone().acquire_many_owned(bytes as u32), if waiting.is_some() => {
                    let Some(batch) = waiting.take() else { continue };
                    match batch.memory {
                        Some(_) => tokio::task::block_in_place(|| self.deliver(batch, room))?,
                        None => self.deliver(batch, room)?,
                    }
                }
            }
        }
        Ok(())
    }

    /// Lets go of the feeds that have ended or stalled.
    fn sweep(&mut self) {
        let has_company = self.subscriptions.iter().flatten().nth(1).is_some();
        let whole_through = self.reached.whole_through;
        for slot in &mut self.subscriptions {
            slot.take_if(|one| !one.is_live() || has_company && one.park_if_stalled(STALL, whole_through));
        }
        self.must_reopen |= self.subscriptions.iter().all(Option::is_none);
    }

    fn deliver(&mut self, mut batch: Batch, room: OwnedSemaphorePermit) -> Result<()> {
        let memory: Vec<_> = batch.memory.take().into_iter().chain([room]).map(Arc::new).collect();
        let mut whole_through = batch.whole_through;
        for event in batch.events()? {
            let event = event.and_then(|(event, token)| Event::parse(event, token))?;
            if self.route(&event, batch.through_router) {
                // The server ends the cursor here. A collection that is newer than this is followed from just after.
                (whole_through, self.must_reopen) = (event.token.time, true);
                break;
            }
        }
        let whole_through = whole_through.max(self.reached.whole_through);
        self.reached =
            Reached { whole_through, whole_as_of: (whole_through >= batch.whole_through).then_some(batch.whole_as_of) };

        let (subscriptions, reached) = (&self.subscriptions, self.reached);
        self.touched.retain(|index| subscriptions[*index].as_ref().is_some_and(|one| one.tell(reached, &memory)));
        let wanted = SourceTime(self.shared.wanted.load(Ordering::Relaxed));
        let interval = (IDLE_TELL_INTERVAL * self.subscriptions.len() as u32).min(MAX_IDLE_TELL_INTERVAL);
        let is_awaited = self.told.through < wanted && wanted <= whole_through;
        if is_awaited || self.told.at.is_none_or(|at| at.elapsed() >= interval) {
            self.subscriptions.iter().flatten().for_each(|one| _ = one.tell(reached, &[]));
            self.told = Told { at: Some(Instant::now()), through: whole_through };
        }
        *self.handle.status.lock() = Status { whole_through, is_behind: Some(batch.is_behind) };
        Ok(())
    }

    /// Gives an event to those who want it. Returns whether it ends the cursor.
    fn route(&mut self, event: &Event<'_>, through_router: bool) -> bool {
        let (subscriptions, touched) = (&self.subscriptions, &mut self.touched);
        let mut give = |routes: &Vec<(usize, usize)>| {
            let present =
                routes.iter().filter_map(|&(index, member)| Some((index, member, subscriptions[index].as_ref()?)));
            present.fold(false, |_, (index, member, subscription)| {
                subscription.accept(member, event, through_router);
                touched.insert(index);
                true
            })
        };
        let Some(collection) = event.collection.filter(|_| self.is_on_database) else {
            self.routes.values().for_each(|routes| _ = give(routes));
            return event.ending().is_some();
        };
        if let Some(to) = event.to
            && to.get("db").and_then(Value::as_str) == Some(&self.shared.database)
            && let Some(routes) = to.get("coll").and_then(Value::as_str_bytes).and_then(|name| self.routes.get(name))
        {
            give(routes);
        }
        let is_here = event.to.is_none()
            || event.whole.get("ns").and_then(|ns| ns.get("db")?.as_str()) == Some(&self.shared.database);
        if is_here && !self.routes.get(collection).is_some_and(give) {
            self.note_noise(collection, event.whole.bytes.len());
        }
        false
    }

    fn note_noise(&mut self, collection: &[u8], bytes: usize) {
        let total = self.noise.entry(collection.to_vec()).or_default();
        *total += bytes;
        if *total >= NOISE_BYTES {
            *total = 0;
            let mut noisy = self.shared.noisy.lock();
            let has_room = noisy.len() < filter::MAX_NAMES;
            if has_room {
                noisy.insert(String::from_utf8_lossy(collection).into_owned());
            }
            self.must_reopen |= has_room || self.routes.len() <= filter::MAX_NAMES;
        }
    }
}
