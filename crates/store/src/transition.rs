//! How a command changes a table's state, and what must then be written. There is no I/O here.
//!
//! A load and the feed share one position. The feed stands still while chunks are scanned and committed, and the
//! scan starts later in source time than that position. So a chunk never overwrites a newer row, and the feed, going
//! on from before the scan, replays everything that the chunks may have missed.

use bytes::Bytes;
use tailwater_model::{Control, Error, ErrorKind, Intent, KeyRange, Position, Result, RowBatch, StageId, UnixMillis};

use crate::{Activity, Changes, Chunk, ChunkRows, CopyId, Load, NewLoad, Operation, Staged, TableState, Write};

#[derive(Debug)]
pub(crate) enum Effect {
    WriteRows(CopyId, RowBatch),
    WriteStagedRows(CopyId, Staged),
    IngestStagedFile(Staged),
    Stage { id: StageId, part: u32, data: Bytes },
    DeleteStaged(Staged),
    DeleteCopy(CopyId),
    DeleteRange(CopyId, KeyRange),
}

impl TableState {
    /// The state after `operation` and the writes that go with it, or why nothing changes.
    pub(crate) fn after(&self, operation: Operation, at: UnixMillis) -> Result<(Self, Vec<Effect>)> {
        let mut change = Transition { state: self.clone(), effects: Vec::new() };
        match operation {
            Operation::Control(intent) => change.control(intent),
            Operation::Write { from, write } => change.write(&from, write, at)?,
            Operation::Checkpoint { from, rows } => change.checkpoint(&from, rows, at)?,
            Operation::Plain(operation) => change.plain(operation, at)?,
            Operation::Together(_) => return Err(Error::new(ErrorKind::Internal, "commands are nested too deeply")),
        }
        Ok((change.state, change.effects))
    }
}

pub(crate) struct Transition {
    pub state: TableState,
    pub effects: Vec<Effect>,
}

pub(crate) fn fenced(why: &str) -> Error {
    Error::new(ErrorKind::Fenced, format!("a commit was refused: {why}"))
}

impl Transition {
    fn control(&mut self, Intent { number, control }: Intent) {
        let state = &mut self.state;
        if number <= state.last_intent {
            return;
        }
        state.last_intent = number;
        state.activity = match control {
            Control::Resume if state.activity == Activity::Running => return,
            Control::Resume => Activity::Running,
            Control::Pause => Activity::Paused,
            Control::Detach => Activity::Detached,
            Control::Reload => {
                state.needs_load = true;
                Activity::Running
            }
            Control::Attach { stream, position } => {
                state.needs_load |= state.stream != Some(stream) || state.position.source != position;
                (state.stream, state.position.source) = (Some(stream), position);
                Activity::Paused
            }
            Control::Follow { stream, position, paused } => {
                (state.stream, state.position.source, state.needs_load) = (Some(stream), position, true);
                if paused { Activity::Paused } else { Activity::Running }
            }
            Control::Fail(error) => Activity::Failed(error),
            Control::Drop => {
                let copies = state.serving.take().into_iter().chain(state.load.take().map(|load| load.copy));
                self.effects.extend(copies.map(Effect::DeleteCopy));
                Activity::Dropped
            }
        };
        self.raise_generation();
    }

    pub(crate) fn raise_generation(&mut self) {
        self.state.position.generation += 1;
        self.abandon();
    }

    pub(crate) fn abandon(&mut self) {
        let staged = std::mem::take(&mut self.state.staged);
        self.effects.extend(staged.into_iter().map(|(id, parts)| Effect::DeleteStaged(Staged { id, parts })));
    }

    fn write(&mut self, from: &Position, write: Write, at: UnixMillis) -> Result<()> {
        if self.state.activity != Activity::Running || self.state.position != *from {
            return Err(fenced("the table is not where the commit starts from"));
        }
        match write {
            Write::BeginLoad(load) => self.begin_load(load),
            Write::Abandon => self.abandon(),
            Write::NeedLoad => self.state.needs_load = true,
            Write::Fail(error) => {
                self.state.activity = Activity::Failed(error);
                self.raise_generation();
            }
            _ if self.state.needs_load => return Err(fenced("the table must be loaded first")),
            Write::Stage { id, part, data } => self.stage(id, part, data)?,
            Write::Chunk(chunk) => self.chunk(chunk, at)?,
            Write::Changes(changes) => self.changes(changes, at)?,
        }
        Ok(())
    }

    fn checkpoint(&mut self, from: &Position, rows: RowBatch, at: UnixMillis) -> Result<()> {
        let state = &mut self.state;
        if state.activity == Activity::Dropped || state.position != *from {
            return Err(fenced("another checkpoint came first"));
        }
        state.position.commits += 1;
        state.last_commit_at = Some(at);
        self.effects.push(Effect::WriteRows(*state.serving.get_or_insert_default(), rows));
        Ok(())
    }

    fn begin_load(&mut self, NewLoad { position, ranges, rows_estimated }: NewLoad) {
        self.abandon();
        let state = &mut self.state;
        self.effects.extend(state.loading_copy().map(Effect::DeleteCopy));
        let same_source = state.serving_through.filter(|(stream, _)| Some(*stream) == state.stream);
        let catch_up_to = position.whole_through.max(same_source.unwrap_or_default().1);
        state.last_copy.0 += 1;
        state.load = Some(Load { copy: state.last_copy, ranges: ranges.into_iter().map(Some).collect(), catch_up_to });
        state.position = state.position.advanced_to(position);
        (state.needs_load, state.rows_loaded, state.rows_estimated) = (false, 0, rows_estimated);
    }

    pub(crate) fn stage(&mut self, id: StageId, part: u32, data: Bytes) -> Result<()> {
        let parts = self.state.staged.entry(id).or_default();
        if *parts != part {
            return Err(fenced("a staged part is out of order"));
        }
        *parts += 1;
        self.effects.push(Effect::Stage { id, part, data });
        Ok(())
    }

    pub(crate) fn publish(&mut self, staged: Staged, effect: Effect) -> Result<()> {
        if self.state.staged.remove(&staged.id) != Some(staged.parts) {
            return Err(fenced("a staged part is missing"));
        }
        self.effects.extend([effect, Effect::DeleteStaged(staged)]);
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk, at: UnixMillis) -> Result<()> {
        let load = self.state.load.as_mut().ok_or_else(|| fenced("the load is over"))?;
        let unread = load.ranges.get_mut(chunk.range).filter(|unread| unread.as_ref() == Some(&chunk.unread_before));
        *unread.ok_or_else(|| fenced("the load is not where the chunk starts from"))? = chunk.unread_after;
        load.catch_up_to = load.catch_up_to.max(chunk.scanned_at);
        match chunk.rows {
            ChunkRows::Inline(rows) => self.effects.push(Effect::WriteRows(load.copy, rows)),
            ChunkRows::Sst(staged) => self.publish(staged, Effect::IngestStagedFile(staged))?,
        }
        self.state.rows_loaded += chunk.row_count;
        self.state.last_commit_at = Some(at);
        Ok(())
    }

    fn changes(&mut self, changes: Changes, at: UnixMillis) -> Result<()> {
        let copy = self.state.loading_copy().or(self.state.serving).ok_or_else(|| fenced("the table has no copy"))?;
        if let Some(staged) = changes.staged {
            self.publish(staged, Effect::WriteStagedRows(copy, staged))?;
        }
        self.effects.push(Effect::WriteRows(copy, changes.rows));
        let (state, reached) = (&mut self.state, changes.to.whole_through);
        state.position = state.position.advanced_to(changes.to);
        state.changes_applied += changes.row_count;
        state.last_commit_at = Some(at);
        state.load.iter_mut().for_each(|load| load.catch_up_to = load.catch_up_to.max(changes.settles_at));
        if state.load.take_if(|load| load.is_scanned() && reached >= load.catch_up_to).is_some() {
            self.effects.extend(state.serving.replace(copy).map(Effect::DeleteCopy));
            state.whole_as_of = None;
        }
        if state.load.is_none() {
            state.serving_through = state.stream.zip(Some(reached));
            state.whole_as_of = state.whole_as_of.max(changes.whole_as_of);
        }
        Ok(())
    }
}
