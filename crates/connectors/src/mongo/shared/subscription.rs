//! One feed's share of a cursor: it turns events into rows, and holds them until the feed takes them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailwater_document::write_key;
use tailwater_model::{Error, ErrorKind, Result, Row, SourcePosition, SourceTime, UnixMillis};
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::event::Event;
use crate::mongo::Collection;
use crate::mongo::errors::{RELOAD, collection_gone, foreign_shard_key, malformed};
use crate::mongo::reply::just_before;
use crate::{FeedPage, PieceCutter};

pub(super) struct Subscription {
    pub members: Vec<Member>,
    /// Whether each key begins with its member's index.
    is_tagged: bool,
    state: Mutex<State>,
    has_news: Notify,
}

pub(super) struct Member {
    pub collection: Collection,
    /// Where its table stood when the subscription was made.
    start: SourcePosition,
}

/// How far a lane has got.
#[derive(Clone, Copy, Default)]
pub(super) struct Reached {
    pub whole_through: SourceTime,
    pub whole_as_of: Option<UnixMillis>,
}

#[derive(Default)]
struct State {
    cutter: PieceCutter,
    /// The cluster time of a transaction that may have more events.
    open_at: Option<SourceTime>,
    last_token: String,
    /// All that earlier lanes have given.
    given: SourcePosition,
    key: Vec<u8>,
    whole_as_of: Option<UnixMillis>,
    memory: Vec<Arc<OwnedSemaphorePermit>>,
    /// Since when a page has been waiting for the feed.
    ready_since: Option<Instant>,
    was_told: bool,
    /// Held back until the events before it have been taken.
    failure: Option<(Error, Vec<usize>)>,
    is_parked: bool,
    is_closed: bool,
}

impl Subscription {
    pub fn new(members: Vec<(Collection, SourcePosition)>, is_tagged: bool) -> Arc<Self> {
        let earliest = members.iter().map(|(_, start)| start).min_by_key(|start| (start.whole_through, &start.token));
        let state =
            State { cutter: PieceCutter::starting_at(earliest.cloned().unwrap_or_default()), ..State::default() };
        let members = members.into_iter().map(|(collection, start)| Member { collection, start }).collect();
        Arc::new(Self { members, is_tagged, state: Mutex::new(state), has_news: Notify::new() })
    }

    pub async fn next_page(&self) -> Result<FeedPage> {
        loop {
            {
                let mut state = self.state.lock();
                if state.ready_since.take().is_some() {
                    let (whole_as_of, memory) = (state.whole_as_of.take(), std::mem::take(&mut state.memory));
                    return Ok(FeedPage { pieces: state.cutter.take(whole_as_of), memory, ..FeedPage::default() });
                }
                if let Some((error, _)) = &state.failure {
                    return Err(error.clone());
                }
            }
            self.has_news.notified().await;
        }
    }

    pub fn failed_members(&self) -> Vec<usize> {
        self.state.lock().failure.as_ref().map(|(_, members)| members.clone()).unwrap_or_default()
    }

    pub fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
    }

    /// Whether a lane should serve it.
    pub fn is_live(&self) -> bool {
        self.state.lock().is_live()
    }

    /// Whether the feed has yet to hear from any lane, or has a transaction open.
    pub fn needs_telling(&self) -> bool {
        let state = self.state.lock();
        !state.was_told || state.open_at.is_some()
    }

    /// A lane that is to serve it must be opened no later than just after this time.
    pub fn whole_through(&self) -> SourceTime {
        self.state.lock().cutter.position().whole_through
    }

    pub fn enter_lane(&self) {
        let mut state = self.state.lock();
        let token = Some(state.last_token.clone()).filter(|token| !token.is_empty());
        state.given = SourcePosition { token, whole_through: state.cutter.position().whole_through };
    }

    /// Takes an event of a member's collection, unless it has it already.
    pub fn accept(&self, index: usize, event: &Event<'_>, through_router: bool) {
        let (member, mut state) = (&self.members[index], self.state.lock());
        if !state.is_live() || event.token.is_within(&member.start) || event.token.is_within(&state.given) {
            return;
        }
        if state.open_at.is_some_and(|time| time != event.token.time) {
            state.end_transaction(just_before(event.token.time));
        }
        let tag = self.is_tagged.then_some(index as u32);
        if let Err(error) = state.push(member, tag, event, through_router) {
            self.fail_locked(&mut state, error, vec![index]);
        }
    }

    /// Gives the feed all that has ended. Returns whether a transaction is still open.
    pub fn tell(&self, reached: Reached, memory: &[Arc<OwnedSemaphorePermit>]) -> bool {
        let mut state = self.state.lock();
        if !state.is_live() {
            return false;
        }
        state.advance(reached.whole_through);
        state.memory.extend_from_slice(memory);
        (state.whole_as_of, state.was_told) = (state.whole_as_of.max(reached.whole_as_of), true);
        state.ready_since.get_or_insert_with(Instant::now);
        self.has_news.notify_one();
        state.open_at.is_some()
    }

    /// Notes how far a lane had got when it stopped, without waking the feed.
    pub fn leave_lane(&self, whole_through: SourceTime) {
        self.state.lock().advance(whole_through);
    }

    pub fn fail(&self, error: Error) {
        self.fail_locked(&mut self.state.lock(), error, Vec::new());
    }

    /// Fails it for those members that need the changes just after `time`. Returns whether there are any.
    pub fn lose_history_after(&self, time: SourceTime, error: &Error) -> bool {
        let mut state = self.state.lock();
        let needs = |member: &Member| member.start.whole_through.max(state.cutter.position().whole_through) <= time;
        let lost: Vec<_> = (0..self.members.len()).filter(|index| needs(&self.members[*index])).collect();
        let any = !lost.is_empty();
        if any {
            self.fail_locked(&mut state, error.clone(), lost);
        }
        any
    }

    fn fail_locked(&self, state: &mut State, error: Error, members: Vec<usize>) {
        state.failure.get_or_insert((error, members));
        // A page with no moment does not count as a recovery.
        state.whole_as_of = None;
        state.ready_since.get_or_insert_with(Instant::now);
        self.has_news.notify_one();
    }

    /// Takes it out of its lane if the feed has left rows waiting for that long, so that it holds nobody up.
    pub fn park_if_stalled(&self, patience: Duration, whole_through: SourceTime) -> bool {
        let mut state = self.state.lock();
        let is_stalled = !state.memory.is_empty() && state.ready_since.is_some_and(|since| since.elapsed() > patience);
        if is_stalled {
            state.advance(whole_through);
            (state.is_parked, state.memory) = (true, Vec::new());
        }
        is_stalled
    }

    /// Whether it was parked and its page has been taken, so that it needs a lane again.
    pub fn unpark(&self) -> bool {
        let mut state = self.state.lock();
        state.ready_since.is_none() && std::mem::take(&mut state.is_parked)
    }
}

impl State {
    fn is_live(&self) -> bool {
        !self.is_closed && !self.is_parked && self.failure.is_none()
    }

    fn push(&mut self, member: &Member, tag: Option<u32>, event: &Event<'_>, through_router: bool) -> Result<()> {
        let collection = &member.collection;
        if let Some(how) = event.ending() {
            return Err(collection_gone(how));
        }
        // A deployment that was set up anew has no event for that. Resharding changes the UUID and nothing else.
        if !through_router && event.token.is_of_another(collection.uuid.as_deref()) {
            return Err(collection_gone("replaced"));
        }
        let whole_events = collection.tuning.whole_events;
        let value = match event.operation {
            b"insert" | b"update" | b"replace" | b"delete" if whole_events => Some(event.whole.bytes),
            b"insert" | b"update" | b"replace" => Some(event.document.ok_or_else(|| image_missing(collection))?.bytes),
            b"delete" => None,
            _ => return Err(malformed("operation type")),
        };
        let key = event.key.ok_or_else(|| malformed("document key"))?;
        if key.fields().nth(1).is_some() && !whole_events {
            return Err(foreign_shard_key(&collection.namespace()));
        }
        self.key.clear();
        self.key.extend(tag.into_iter().flat_map(u32::to_be_bytes));
        key.get("_id").and_then(|id| write_key(id, &mut self.key).ok()).ok_or_else(|| malformed("_id"))?;
        self.cutter.push(Row { key: &self.key, value });
        event.token.data.clone_into(&mut self.last_token);
        // On a sharded source, other shards' events can fall between a transaction's.
        if event.in_transaction || self.open_at.is_some() {
            self.open_at = Some(event.token.time);
        } else {
            self.cutter.end_transaction(|position| {
                position.token.get_or_insert_default().clone_from(&self.last_token);
                position.whole_through = just_before(event.token.time);
            });
        }
        Ok(())
    }

    fn advance(&mut self, whole_through: SourceTime) {
        let is_later = whole_through > self.cutter.position().whole_through;
        if self.is_live() && is_later && self.open_at.is_none_or(|time| time <= whole_through) {
            self.end_transaction(whole_through);
        }
    }

    /// No event that has been taken is later than `whole_through`.
    fn end_transaction(&mut self, whole_through: SourceTime) {
        self.open_at = None;
        self.cutter.end_transaction(|position| *position = SourcePosition { token: None, whole_through });
    }
}

fn image_missing(collection: &Collection) -> Error {
    let message = "history lost, an update has no post-image: images were off at the time, or have expired";
    let enable = collection.enable_images_command();
    Error::new(ErrorKind::HistoryLost, message).with_hint(format!("Turn them on with {enable}. {RELOAD}"))
}
