//! The feed of a consistent mirror. Its tables load one by one, and then follow together.
//!
//! One commit holds the rows of whole transactions for all the tables, and is applied whole or not at all. Nothing is
//! committed unless every streaming table has a seat, and a table that cannot go on is marked as needing a load before
//! the others do. A new copy is swapped in by such a commit too, once it has reached the table that is furthest on. So
//! the streaming tables always show one moment of the source.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ractor::ActorRef;
use tailwater_connectors::{Feed, Piece};
use tailwater_model::{Error, ErrorKind, MirrorId, Result, Row, RowBatch, RowBatchBuilder, SourceTime, TableId};
use tailwater_store::{Activity, Command, Write};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::committer::Committer;
use crate::feed::{Cut, Follower};
use crate::{Replica, writer};

/// How long the feed goes on after a table has come, so that it is not opened again for each of many.
const BOARDING: Duration = Duration::from_millis(100);

/// A table and its generation.
type Passenger = (TableId, u64);

/// Ends with its last table.
pub(crate) struct Convoy {
    seats: Arc<Seats>,
    _driver: JoinSet<Infallible>,
}

#[derive(Default)]
struct Seats {
    taken: Mutex<BTreeMap<TableId, Seat>>,
    changed: Notify,
}

struct Seat {
    generation: u64,
    writer: ActorRef<writer::Message>,
    expel: oneshot::Sender<Error>,
}

impl Convoy {
    /// Follows a scanned table with the rest of its mirror, until it has to leave.
    pub async fn travel(
        replica: &Arc<Replica>,
        mirror: MirrorId,
        (table, generation): Passenger,
        writer: ActorRef<writer::Message>,
    ) -> Error {
        let convoy = Self::of(replica, mirror);
        let (expel, expelled) = oneshot::channel();
        convoy.seats.taken.lock().insert(table, Seat { generation, writer, expel });
        convoy.seats.changed.notify_one();
        expelled.await.unwrap_or_else(|_| Error::new(ErrorKind::Fenced, "the table was told to do something else"))
    }

    fn of(replica: &Arc<Replica>, mirror: MirrorId) -> Arc<Self> {
        let mut convoys = replica.convoys.lock();
        convoys.retain(|_, convoy| convoy.strong_count() > 0);
        convoys.get(&mirror).and_then(std::sync::Weak::upgrade).unwrap_or_else(|| {
            let (seats, mut driver) = (Arc::<Seats>::default(), JoinSet::new());
            driver.spawn(Driver { replica: replica.clone(), mirror, seats: seats.clone() }.run());
            let convoy = Arc::new(Self { seats, _driver: driver });
            convoys.insert(mirror, Arc::downgrade(&convoy));
            convoy
        })
    }
}

struct Driver {
    replica: Arc<Replica>,
    mirror: MirrorId,
    seats: Arc<Seats>,
}

impl Driver {
    async fn run(self) -> Infallible {
        loop {
            let _ = timeout(BOARDING, self.seats.changed.notified()).await;
            let Some((tables, writer)) = self.passengers() else { continue };
            let someone_came = async {
                self.seats.changed.notified().await;
                sleep(BOARDING).await;
                self.seats.changed.notify_one();
            };
            tokio::select! {
                () = someone_came => {}
                Err(error) = self.follow(&tables, writer) => if error.kind != ErrorKind::Fenced {
                    self.expel(&tables, &error);
                }
            }
        }
    }

    /// The seated tables, if no streaming one is missing.
    fn passengers(&self) -> Option<(Vec<Passenger>, ActorRef<writer::Message>)> {
        let (catalog, states, mut seats) =
            (self.replica.context.catalog(), self.replica.shard.tables(), self.seats.taken.lock());
        seats.retain(|table, seat| {
            !seat.expel.is_closed()
                && states.get(table).is_some_and(|state| state.position.generation == seat.generation)
        });
        let mut streaming =
            states.iter().filter(|(_, state)| state.activity == Activity::Running && !state.is_loading());
        // A table that this node's catalog lacks may be the mirror's.
        let is_elsewhere = |table| {
            catalog
                .table_by_id(table)
                .is_some_and(|table| table.membership.as_ref().is_none_or(|it| it.mirror != self.mirror))
        };
        if !streaming.all(|(table, _)| seats.contains_key(table) || is_elsewhere(*table)) {
            return None;
        }
        let writer = seats.values().next()?.writer.clone();
        Some((seats.iter().map(|(table, seat)| (*table, seat.generation)).collect(), writer))
    }

    fn expel(&self, tables: &[Passenger], error: &Error) {
        let mut seats = self.seats.taken.lock();
        for (table, generation) in tables {
            if seats.get(table).is_some_and(|seat| seat.generation == *generation)
                && let Some(seat) = seats.remove(table)
            {
                let _ = seat.expel.send(error.clone());
            }
        }
    }

    async fn follow(&self, tables: &[Passenger], writer: ActorRef<writer::Message>) -> Result<Infallible> {
        let (replica, fenced) = (&self.replica, |why| Error::new(ErrorKind::Fenced, why));
        let mut joint = Committer::new(replica.clone(), writer.clone(), TableId::default(), Default::default());
        // What the feed before this one sent is then applied or refused.
        joint.send_command(Command::together(Vec::new())).await?;
        joint.confirm().await?;
        if self.passengers().is_none() {
            return Err(fenced("a table is not seated"));
        }
        let catalog = replica.context.catalog();
        let unknown = || Error::new(ErrorKind::Unavailable, "this node's catalog does not have the mirror yet");
        let (mut followers, mut members) = (Vec::new(), Vec::new());
        for &(table, generation) in tables {
            let state = replica.shard.table(table);
            if state.position.generation != generation {
                return Err(fenced("a table was told to do something else"));
            }
            let stream = state.stream.and_then(|stream| catalog.stream_by_id(stream)).ok_or_else(unknown)?;
            members.push((stream.origin.clone(), state.position.source.clone()));
            let mut committer = Committer::new(replica.clone(), writer.clone(), table, state.position.clone());
            if !state.staged.is_empty() {
                committer.send(Write::Abandon).await?;
            }
            followers.push(Follower::new(&replica.context, committer, replica.progress_of(table)));
        }
        let location = catalog.mirror_by_id(self.mirror).and_then(|mirror| catalog.location_by_id(mirror.location));
        let mut feed = replica.context.connector(location.ok_or_else(unknown)?).await?.feed_together(members).await?;

        let Err(error) = commit_pages(&mut *feed, &mut followers, &mut joint).await;
        let failed = feed.failed_members();
        if failed.is_empty() {
            return Err(error);
        }
        for &member in &failed {
            joint.send_command(followers[member].committer.command(Write::NeedLoad)).await?;
        }
        // They must not keep their seats if this is cancelled, and the others wait for the writes above.
        self.expel(&failed.iter().map(|member| tables[*member]).collect::<Vec<_>>(), &error);
        Err(fenced("a table has left"))
    }
}

async fn commit_pages(feed: &mut dyn Feed, followers: &mut [Follower], joint: &mut Committer) -> Result<Infallible> {
    let first_time_after = |follower: &Follower| {
        let position = &follower.committer.position().source;
        SourceTime(position.whole_through.0 + u64::from(position.token.is_some()))
    };
    let settles_at = followers.iter().map(first_time_after).max().unwrap_or_default();
    followers.iter().filter_map(|follower| follower.catch_up_to).for_each(|time| feed.must_reach(time.max(settles_at)));
    loop {
        let page = feed.next_page().await?;
        for piece in page.pieces {
            let (rows, cut) = match piece {
                Piece::Part(rows) => {
                    for (member, mut rows) in by_member(&rows) {
                        followers[member].stage(&rows.take()).await?;
                    }
                    continue;
                }
                Piece::Commit { rows, to, whole_as_of } => {
                    (rows, Cut { to, whole_as_of, settles_at, at: Instant::now() })
                }
            };
            let (mut rows, mut visible, mut idle) = (by_member(&rows), Vec::new(), Vec::new());
            for (member, follower) in followers.iter_mut().enumerate() {
                let rows = rows.remove(&member).map(|mut rows| rows.take());
                let has_rows = rows.is_some() || follower.has_staged();
                let is_visible = has_rows || follower.catch_up_to.is_some();
                let is_ahead = !has_rows && first_time_after(follower) > cut.to.whole_through;
                if !is_ahead && let Some(write) = follower.write_for(rows.unwrap_or_default(), &cut) {
                    if is_visible { &mut visible } else { &mut idle }.push(follower.committer.command(write));
                }
            }
            if !visible.is_empty() {
                // If the commit before is refused, this one must not apply, though it may be for other tables.
                joint.confirm().await?;
                joint.send_command(Command::together(visible)).await?;
            }
            for command in idle {
                joint.send_command(command).await?;
            }
        }
        joint.confirm().await?;
        for follower in followers.iter_mut() {
            follower.committer.confirm().await?;
            follower.publish();
        }
        drop(page.memory);
    }
}

fn by_member(rows: &RowBatch) -> BTreeMap<usize, RowBatchBuilder> {
    let mut members = BTreeMap::<_, RowBatchBuilder>::new();
    for row in rows.iter() {
        let (member, key) = row.key.split_first_chunk().expect("a feed of several objects tags every key");
        members.entry(u32::from_be_bytes(*member) as usize).or_default().push(Row { key, value: row.value });
    }
    members
}
