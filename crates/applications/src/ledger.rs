//! An application's checkpoints, as rows on its shard.
//!
//! A run begins by writing its own number there. From then on it commits one checkpoint at a time, each from the
//! position of its last, and none after one has failed. So once another run has begun, no checkpoint of this one applies.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tailwater_connectors::targets::Fence;
use tailwater_ingest::Replica;
use tailwater_model::application::{Application, Checkpoint, HISTORY_LENGTH};
use tailwater_model::events::Exception;
use tailwater_model::plain::KEPT_EXCEPTIONS;
use tailwater_model::{
    Error, ErrorKind, KeyRange, Position, Result, Row, RowBatchBuilder, ScanRange, SourcePosition, TableId, UnixMillis,
    codec,
};
use tailwater_store::{Command, Operation, ShardView};

// The first byte of each kind of row. These are stored.
const SUMMARY: u8 = b's';
pub(crate) const HISTORY: u8 = b'h';
pub(crate) const EXCEPTION: u8 = b'e';
const PROGRESS: u8 = b'p';

/// The history names the collections that a checkpoint moved, and others up to this many in all.
const TOKENS_SHOWN: usize = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The number of the order that the last run began under.
    pub order: u64,
    pub ending: Option<Ending>,
    pub events: u64,
    run: u64,
    /// Whether the last run is known to have delivered nothing past its last checkpoint.
    is_clean: bool,
    checkpoints: u64,
    exceptions: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Ending {
    Stopped,
    Quiesced,
    Failed(Error),
}

/// How far one collection of one source has been delivered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub source: String,
    pub namespace: String,
    pub identity: Option<Bytes>,
    pub position: SourcePosition,
    /// What is unread of each range of its load.
    pub ranges: Vec<Option<ScanRange>>,
    /// Whether the targets may hold more than this says, after a crash or from a scan that is ahead of the feed.
    pub may_repeat: bool,
}

impl Progress {
    pub fn is_loading(&self) -> bool {
        self.ranges.iter().any(Option::is_some)
    }

    pub fn token(&self) -> String {
        let SourcePosition { token, whole_through } = &self.position;
        let token = token.clone().unwrap_or_else(|| format!("cluster time {}", whole_through.0));
        if self.is_loading() { format!("{token} (loading)") } else { token }
    }

    fn key(&self) -> Vec<u8> {
        [&[PROGRESS][..], self.source.as_bytes(), &[0], self.namespace.as_bytes()].concat()
    }
}

pub(crate) fn at_creation(application: &Application) -> impl Iterator<Item = Progress> {
    application.starts.iter().cloned().map(|start| Progress {
        source: start.source,
        namespace: start.namespace,
        identity: start.identity,
        position: start.position,
        ..Progress::default()
    })
}

pub(crate) fn read<T: DeserializeOwned>(view: &ShardView, table: TableId, kind: u8) -> Result<Vec<T>> {
    let (mut rows, range) = (Vec::new(), KeyRange { start: vec![kind].into(), end: Some(vec![kind + 1].into()) });
    view.scan(table, &range, &mut |_, value| {
        rows.push(codec::decode(value));
        ControlFlow::Continue(())
    })?;
    rows.into_iter().collect()
}

pub(crate) fn read_summary(view: &ShardView, table: TableId) -> Result<Option<Summary>> {
    let mut summary = None;
    view.get(table, &[SUMMARY], &mut |_, value| {
        summary = Some(codec::decode(value));
        ControlFlow::Break(())
    })?;
    summary.transpose()
}

pub(crate) struct Ledger {
    replica: Arc<Replica>,
    table: TableId,
    run: u64,
    pending: Mutex<Pending>,
    /// Held during a commit. What is recorded meanwhile shares the next one.
    position: tokio::sync::Mutex<Result<Position>>,
}

#[derive(Default)]
struct Pending {
    summary: Summary,
    /// `None` deletes the row.
    rows: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    moved: BTreeMap<String, String>,
    tokens: BTreeMap<String, String>,
}

impl Ledger {
    /// Takes over from every earlier run. `None` if this order has come to its end, or a later one has been given.
    pub async fn claim(replica: &Arc<Replica>, application: &Application) -> Result<Option<(Self, Vec<Progress>)>> {
        replica.group.read_barrier().await?;
        let (view, table, order) = (replica.shard.view().await?, application.id, application.order.number);
        let position = view.table(table).position.clone();
        let (summary, mut collections, rewrite) = match read_summary(&view, table)? {
            Some(last) if last.order > order || last.order == order && last.ending.is_some() => return Ok(None),
            Some(last) => (last.clone(), read::<Progress>(&view, table, PROGRESS)?, !last.is_clean),
            None => (Summary { is_clean: true, ..Summary::default() }, at_creation(application).collect(), true),
        };
        drop(view);
        let (run, mut pending) = (position.commits + 1, Pending::default());
        for progress in &mut collections {
            progress.may_repeat |= !summary.is_clean;
            pending.tokens.insert(progress.namespace.clone(), progress.token());
            pending.rows.extend(rewrite.then(|| (progress.key(), Some(codec::encode(progress)))));
        }
        pending.summary = Summary { order, run, ending: None, is_clean: false, ..summary };
        pending.keep_summary();
        let ledger =
            Self { replica: replica.clone(), table, run, pending: pending.into(), position: Ok(position).into() };
        ledger.commit().await?;
        Ok(Some((ledger, collections)))
    }

    /// Adds to the next checkpoint. Every target must hold the events by now.
    pub fn record(&self, progress: &Progress, events: usize, exceptions: &[Exception]) {
        let mut pending = self.pending.lock();
        pending.summary.events += events as u64;
        pending.rows.insert(progress.key(), Some(codec::encode(progress)));
        pending.moved.insert(progress.namespace.clone(), progress.token());
        exceptions.iter().for_each(|exception| pending.keep_exception(exception));
    }

    pub fn forget(&self, progress: &Progress, why: &Exception) {
        let mut pending = self.pending.lock();
        pending.rows.insert(progress.key(), None);
        pending.tokens.remove(&progress.namespace);
        pending.keep_exception(why);
    }

    pub async fn close(&self, ending: Option<Ending>, is_clean: bool) -> Result<()> {
        {
            let mut pending = self.pending.lock();
            (pending.summary.ending, pending.summary.is_clean) = (ending, is_clean);
            pending.keep_summary();
        }
        self.commit().await
    }

    /// Returns once all that was recorded before the call is durable.
    pub async fn commit(&self) -> Result<()> {
        let mut position = self.position.lock().await;
        let from = position.clone()?;
        let Some(mut rows) = self.pending.lock().take_rows() else { return Ok(()) };
        let command = Command::new(self.table, Operation::Checkpoint { from, rows: rows.take() });
        *position = async { self.replica.submit(command).await?.await }.await;
        position.clone().map(drop)
    }
}

#[async_trait]
impl Fence for Ledger {
    async fn confirm(&self) -> Result<()> {
        self.replica.group.read_barrier().await?;
        match read_summary(&self.replica.shard.view().await?, self.table) {
            Ok(Some(summary)) if summary.run == self.run => Ok(()),
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Err(Error::new(ErrorKind::Fenced, "another run of the application has taken over")),
        }
    }
}

impl Pending {
    fn keep_summary(&mut self) {
        self.rows.insert(vec![SUMMARY], Some(codec::encode(&self.summary)));
    }

    fn keep_exception(&mut self, exception: &Exception) {
        let slot = (self.summary.exceptions % KEPT_EXCEPTIONS as u64) as u16;
        self.summary.exceptions += 1;
        self.rows.insert([&[EXCEPTION][..], &slot.to_be_bytes()].concat(), Some(codec::encode(exception)));
    }

    fn take_rows(&mut self) -> Option<RowBatchBuilder> {
        if self.rows.is_empty() {
            return None;
        }
        if !self.moved.is_empty() {
            let mut tokens = std::mem::take(&mut self.moved);
            self.tokens.extend(tokens.clone());
            let others = self.tokens.iter().filter(|(name, _)| !tokens.contains_key(*name));
            let others = others.take(TOKENS_SHOWN.saturating_sub(tokens.len()));
            let others: Vec<_> = others.map(|(name, token)| (name.clone(), token.clone())).collect();
            tokens.extend(others);
            self.summary.checkpoints += 1;
            let Summary { checkpoints: number, events, .. } = self.summary;
            let checkpoint = Checkpoint { number, at: UnixMillis::now(), events, tokens };
            self.rows.insert(vec![HISTORY, (number % HISTORY_LENGTH) as u8], Some(codec::encode(&checkpoint)));
        }
        self.keep_summary();
        let mut rows = RowBatchBuilder::default();
        std::mem::take(&mut self.rows).iter().for_each(|(key, value)| rows.push(Row { key, value: value.as_deref() }));
        Some(rows)
    }
}
