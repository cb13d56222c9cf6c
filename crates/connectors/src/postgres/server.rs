//! One location's server, and the few connections that all its streams share for short queries.

use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use postgres_protocol::escape::escape_literal;
use serde::de::DeserializeOwned;
use tailwater_model::{Result, SourceTime, UnixMillis};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::errors::{malformed, unreachable};
use super::login::{Login, Purpose};
use super::wire::Wire;

pub(super) const MARKER_PREFIX: &str = "tailwater";
const SHARED_CONNECTIONS: usize = 4;
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
/// Feeds that ask within this time share one answer.
const FLUSH_REUSE: Duration = Duration::from_millis(150);
pub(super) const POLL: Duration = Duration::from_millis(5);

pub(super) struct Server {
    login: Login,
    idle: Mutex<Vec<Wire>>,
    turns: Semaphore,
    flushed: tokio::sync::Mutex<Option<(Instant, Flushed)>>,
}

/// All that was durable at `at` lies before `through`.
#[derive(Clone, Copy)]
pub(super) struct Flushed {
    pub at: UnixMillis,
    pub through: SourceTime,
}

/// Which committed transactions a query sees.
pub(super) struct Snapshot {
    next: u32,
    running: Vec<u32>,
}

impl Snapshot {
    /// It reads `xmin:xmax:running,running`, in ids of 64 bits.
    pub fn parse(text: &str) -> Result<Self> {
        let mut ids = text.split([':', ',']).skip(1).filter_map(|id| Some(id.parse::<u64>().ok()? as u32));
        Ok(Self { next: ids.next().ok_or_else(|| malformed("snapshot"))?, running: ids.collect() })
    }

    pub fn sees(&self, committed: u32) -> bool {
        (committed.wrapping_sub(self.next) as i32) < 0 && !self.running.contains(&committed)
    }
}

impl Server {
    pub fn new(login: Login) -> Self {
        Self { login, idle: Mutex::default(), turns: Semaphore::new(SHARED_CONNECTIONS), flushed: Default::default() }
    }

    /// A connection that nothing else uses.
    pub async fn open(&self, purpose: Purpose) -> Result<Wire> {
        self.login.open(purpose).await
    }

    async fn borrow(&self) -> Result<(Wire, SemaphorePermit<'_>)> {
        let turn = self.turns.acquire().await.map_err(unreachable)?;
        while let Some(mut wire) = { self.idle.lock().pop() } {
            if wire.is_quiet() {
                return Ok((wire, turn));
            }
        }
        Ok((self.open(Purpose::Queries).await?, turn))
    }

    pub async fn rows(&self, statements: &str) -> Result<Vec<BytesMut>> {
        let (mut wire, _turn) = self.borrow().await?;
        let rows = in_time(wire.rows(statements)).await?;
        self.idle.lock().push(wire);
        Ok(rows)
    }

    /// The first row of a query, with its columns as the fields.
    pub async fn record<T: DeserializeOwned>(&self, query: &str) -> Result<Option<T>> {
        let rows = self.rows(&format!("SELECT to_json(r) FROM ({query}) r LIMIT 1")).await?;
        let parse = |json: String| serde_json::from_str(&json).map_err(|cause| malformed(&format!("answer: {cause}")));
        rows.first().map(|row| parse(first_text(row)?)).transpose()
    }

    pub async fn text(&self, query: &str) -> Result<String> {
        first_text(self.rows(query).await?.first().ok_or_else(|| malformed("answer"))?)
    }

    /// Writes a marker for one slot's feed into the WAL, after every commit so far, and returns its end. Taking a
    /// transaction id makes the commit flush it, so a feed reaches it at once, also with `synchronous_commit` off.
    pub async fn mark(&self, slot: &str) -> Result<SourceTime> {
        let slot = escape_literal(slot);
        let query =
            format!("SELECT pg_logical_emit_message(false, '{MARKER_PREFIX}', {slot}::text), pg_current_xact_id()");
        parse_lsn(&self.text(&query).await?)
    }

    pub async fn flushed(&self) -> Result<Flushed> {
        in_time(async {
            let mut last = self.flushed.lock().await;
            if let Some((_, flushed)) = last.filter(|(asked, _)| asked.elapsed() < FLUSH_REUSE) {
                return Ok(flushed);
            }
            let at = UnixMillis::now();
            let through = parse_lsn(&self.text("SELECT pg_current_wal_flush_lsn()").await?)?;
            Ok(last.insert((Instant::now(), Flushed { at, through })).1)
        })
        .await
    }

    /// A commit reaches the feed before queries see it: by a moment, or until a synchronous standby has it.
    pub async fn wait_until_visible(&self, committed: &[u32]) -> Result<()> {
        let mut delay = POLL;
        loop {
            let snapshot = Snapshot::parse(&self.text("SELECT pg_current_snapshot()").await?)?;
            if committed.iter().all(|id| snapshot.sees(*id)) {
                return Ok(());
            }
            sleep(delay).await;
            delay = (delay * 2).min(POLL * 40);
        }
    }
}

fn first_text(row: &[u8]) -> Result<String> {
    super::values::data_row(row).next().ok_or_else(|| malformed("answer"))?.to_text()
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(QUERY_TIMEOUT, call).await.map_err(|_| unreachable("it does not answer"))?
}

pub(super) fn parse_lsn(text: &str) -> Result<SourceTime> {
    let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
    let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    lsn.map(SourceTime).ok_or_else(|| malformed("WAL position"))
}

pub(super) fn lsn_text(SourceTime(lsn): SourceTime) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}
