//! A change stream's cursor, driven by hand: the driver's own cannot vary how long each `getMore` waits.
//!
//! No event says that a cluster time is over. A post-batch token proves it for all earlier times. On a replica set an
//! empty batch proves it for the token's own time too, provided that the time had come when the batch was asked for:
//! a new stream's token is one tick ahead.
//!
//! A cursor is opened by cluster time, never by token: a token is valid only on a stream that emits its event, and
//! cursors are shared. So it may repeat the events of its first cluster time, which [`Token::is_within`] tells.

use std::sync::Arc;
use std::time::Duration;

use bson::{Bson, Document, RawDocumentBuf, doc, rawdoc};
use mongodb::{ClientSession, Database};
use tailwater_document::Value;
use tailwater_model::{Error, ErrorKind, Result, SourcePosition, SourceTime, UnixMillis};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::deployment::Member;
use super::errors::{classify, malformed};
use super::pace::Density;
use super::reply::{Reply, Token, just_before, timestamp};
use super::{Collection, Deployment};
use crate::sources::FeedLimits;

/// A large page's reply, the driver's copy of it, and its rows.
pub(crate) const LARGE_PAGE_MEMORY_BYTES: usize = 3 * LARGE_PAGE_BYTES;
const LARGE_PAGE_BYTES: usize = 8 << 20;
/// A feed that keeps up asks for no more than this, and needs no share of the node's memory.
const SMALL_PAGE_EVENTS: usize = 256;
const SMALL_PAGE_BYTES: usize = 512 << 10;
/// An event ends the wait at once. Its length is how long `SYNC` may take to learn that there is none.
const IDLE_WAIT: Duration = Duration::from_millis(200);
const BRIEF_WAIT: Duration = Duration::from_millis(1);

/// What a change stream is opened on.
#[derive(Clone)]
pub(super) struct Watch {
    pub deployment: Arc<Deployment>,
    pub database: Database,
    /// `None` is the whole database.
    pub collection: Option<String>,
    /// Those of the `$changeStream` stage.
    pub options: Document,
    pub stages: Vec<Document>,
    pub limits: Arc<FeedLimits>,
}

impl Watch {
    pub fn of(collection: &Collection, stages: Vec<Document>) -> Self {
        Self {
            deployment: collection.deployment.clone(),
            database: collection.database.clone(),
            collection: Some(collection.name.clone()),
            // With `required`, one missing image would also cost the events before it in the batch.
            options: doc! { "fullDocument": "whenAvailable" },
            stages,
            limits: collection.limits.clone(),
        }
    }
}

pub(super) struct ChangeCursor {
    database: Database,
    collection: String,
    member: Member,
    session: ClientSession,
    id: i64,
    large_pages: Arc<Semaphore>,
    /// The end of the slice that this cursor reads, if it reads one.
    last_time: Option<SourceTime>,
    density: Density,
    /// The majority commit point in the last reply.
    committed: SourceTime,
    wait: Duration,
    /// The mean size of the latest events. Until there are any they are taken to be large.
    event_bytes: usize,
    last_reply_bytes: usize,
    is_behind: bool,
}

pub(super) struct Batch {
    pub reply: RawDocumentBuf,
    pub is_empty: bool,
    /// This and the earlier batches hold every event up to this time.
    pub whole_through: SourceTime,
    pub through_router: bool,
    /// Whether the source has more to send at once.
    pub is_behind: bool,
    /// Whether `whole_through` is the end of a slice. Events past it belong to the next one.
    pub(super) ends_slice: bool,
    /// Where the server's scan stands, which may be past that end.
    pub(super) token_time: SourceTime,
    /// When the source stood at `whole_through`, by this node's clock, or earlier.
    pub whole_as_of: UnixMillis,
    pub memory: Option<OwnedSemaphorePermit>,
}

impl Batch {
    /// The events in order, each with its token.
    pub fn events(&self) -> Result<impl Iterator<Item = Result<(Value<'_>, Token<'_>)>>> {
        let events = Reply::new(&self.reply).documents()?;
        let events = events.map(|event| event.and_then(|event| Ok((event, Token::new(event.get("_id"))?))));
        Ok(events
            .take_while(|event| !matches!(event, Ok((_, token)) if self.ends_slice && token.time > self.whole_through)))
    }
}

impl ChangeCursor {
    pub async fn open(collection: &Collection, from: &SourcePosition, stages: Vec<Document>) -> Result<Self> {
        Self::open_after(&Watch::of(collection, stages), from.whole_through).await
    }

    pub async fn open_after(watch: &Watch, time: SourceTime) -> Result<Self> {
        let mut options = watch.options.clone();
        options.insert("startAtOperationTime", timestamp(SourceTime(time.0 + 1)));
        let pipeline = std::iter::once(doc! { "$changeStream": options }).chain(watch.stages.iter().cloned());
        let command = doc! {
            "aggregate": watch.collection.clone().map_or(Bson::Int32(1), Bson::String),
            "pipeline": pipeline.collect::<Vec<_>>(),
            "cursor": { "batchSize": 0 },
            "readConcern": { "level": "majority" },
        };
        let mut cursor = Self {
            database: watch.database.clone(),
            collection: watch.collection.clone().unwrap_or_else(|| "$cmd.aggregate".to_owned()),
            member: watch.deployment.choose_member().await?,
            session: watch.deployment.client.start_session().await.map_err(classify)?,
            id: 0,
            large_pages: watch.limits.large_pages.clone(),
            last_time: None,
            density: Density::default(),
            committed: SourceTime::default(),
            wait: BRIEF_WAIT,
            event_bytes: SMALL_PAGE_BYTES,
            last_reply_bytes: 0,
            is_behind: false,
        };
        let command = RawDocumentBuf::try_from(&command).map_err(|_| malformed("name"))?;
        // Only the reply says which cursor to kill, so it is awaited even if the caller has gone.
        let opening = tokio::spawn(async move { cursor.run(command).await.map(|_| cursor) });
        opening.await.map_err(|cause| Error::new(ErrorKind::Internal, format!("cannot open a cursor: {cause}")))?
    }

    async fn run(&mut self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let command = self.database.run_raw_command(command).selection_criteria(self.member.criteria.clone());
        let reply = command.session(&mut self.session).as_raw().await.map_err(classify)?;
        self.id = Reply::new(&reply).cursor_id()?;
        self.committed = Reply::new(&reply).operation_time()?;
        Ok(reply)
    }

    pub fn committed(&self) -> SourceTime {
        self.committed
    }

    pub fn event_bytes(&self) -> usize {
        self.event_bytes
    }

    /// Whether the source is past `time`. Through a router a slice is known to have ended only after every shard's.
    pub fn can_be_sliced_after(&self, time: SourceTime) -> bool {
        self.is_behind && !self.member.is_router && time < self.committed
    }

    /// Makes this the cursor of a slice. It then asks for little at a time, since what is past the end is wasted.
    pub fn stop_after(&mut self, time: SourceTime, event_bytes: usize) {
        (self.last_time, self.event_bytes) = (Some(time), event_bytes);
    }

    fn small_page_events(&self) -> usize {
        (SMALL_PAGE_BYTES / self.event_bytes).clamp(1, SMALL_PAGE_EVENTS)
    }

    pub async fn next_batch(&mut self) -> Result<Batch> {
        if self.id == 0 {
            return Err(Error::new(ErrorKind::SourceUnreachable, "MongoDB closed the change stream"));
        }
        let (limit, memory) = match self.last_time {
            Some(end) => {
                let events_left = self.density.events_through(end).unwrap_or(usize::MAX);
                (SMALL_PAGE_BYTES.div_ceil(self.event_bytes).min(events_left), None)
            }
            None if self.is_behind => {
                // One cursor reads the first of these alone, before the backlog can be cut into slices.
                let bytes = (8 * self.last_reply_bytes).clamp(2 * SMALL_PAGE_BYTES, LARGE_PAGE_BYTES);
                (bytes.div_ceil(self.event_bytes), self.large_pages.clone().acquire_owned().await.ok())
            }
            None => (self.small_page_events(), None),
        };
        let (asked_at, committed_before) = (UnixMillis::now(), self.committed);
        let get_more = rawdoc! {
            "getMore": self.id,
            "collection": self.collection.as_str(),
            "batchSize": limit as i64,
            "maxTimeMS": self.wait.as_millis() as i64,
        };
        let raw = self.run(get_more).await?;
        let reply = Reply::new(&raw);
        let events = reply.documents()?.count();
        self.last_reply_bytes = raw.as_bytes().len();
        self.event_bytes = self.last_reply_bytes.checked_div(events).unwrap_or(self.event_bytes);
        self.is_behind = events >= limit.min(self.small_page_events());

        let token_time = reply.post_batch_token()?.time;
        self.density.note(events, token_time);
        let ends_transaction = events == 0 && !self.member.is_router;
        let proven = if ends_transaction { token_time.min(committed_before) } else { SourceTime::default() };
        let whole_through = just_before(token_time).max(proven);
        let slice_end = self.last_time.filter(|end| whole_through >= *end);
        let (whole_through, ends_slice) = (slice_end.unwrap_or(whole_through), slice_end.is_some());
        let unproven = whole_through < token_time.min(self.committed);
        self.wait = if events > 0 || unproven && self.wait == IDLE_WAIT { BRIEF_WAIT } else { IDLE_WAIT };

        // A secondary's own commit point says nothing of how far it lags.
        let source_now = if self.member.is_secondary { reply.cluster_time()? } else { committed_before };
        let whole_as_of =
            if whole_through >= source_now { asked_at } else { moment(whole_through, source_now, asked_at) };
        Ok(Batch {
            reply: raw,
            is_empty: events == 0,
            whole_through,
            through_router: self.member.is_router,
            is_behind: self.is_behind || self.last_time.is_some(),
            ends_slice,
            token_time,
            whole_as_of,
            memory,
        })
    }
}

/// A cluster time begins with the source's clock in seconds. A clock that is ahead of ours must not hide a lag.
fn moment(time: SourceTime, source_now: SourceTime, now: UnixMillis) -> UnixMillis {
    let millis = |time| i64::from(timestamp(time).time) * 1000;
    UnixMillis(millis(time).min(now.0 - (millis(source_now) - millis(time))))
}

impl Drop for ChangeCursor {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if self.id != 0 {
            let kill = doc! { "killCursors": &self.collection, "cursors": [self.id] };
            let (database, criteria) = (self.database.clone(), self.member.criteria.clone());
            // The driver refuses this command a session. If it fails, the server times the cursor out.
            runtime.spawn(async move { database.run_command(kill).selection_criteria(criteria).await });
        }
    }
}
