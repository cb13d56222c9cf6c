//! Writes one entry's effects to RocksDB.
//!
//! Most entries are one atomic write. Publishing takes several, as do patches, which read what was written before
//! them, and a crash can keep the first of these. So table states, deletions of staged parts and the progress all go
//! into the last one. Replay then decides as before and finds every part, and no read comes before replay has ended.
//! A patch must not meet its own results, so each earlier write records how many of the entry's steps it completes,
//! and replay leaves those out.

use std::collections::HashSet;
use std::io::Write as _;
use std::ops::Range;
use std::sync::Arc;

use rocksdb::{DBPinnableSlice, WriteBatch};
use tailwater_model::{Change, Error, ErrorKind, KeyRange, Result, RowBatch, TableId, codec, failpoint};

use crate::database::Family;
use crate::keys::{self, RowKeys};
use crate::transition::Effect;
use crate::{CopyId, Staged, TableState};

/// A deleted copy this large is compacted away at once. Smaller ones go with ordinary compactions.
const RECLAIM_BYTES: u64 = 4 << 20;
/// Small patches can stand for very large rows, so they are written whenever this much has gathered.
const PATCHED_BYTES: usize = 4 << 20;

pub(crate) struct EntryWriter<'a> {
    family: &'a Arc<Family>,
    batch: WriteBatch,
    states: Vec<(TableId, Vec<u8>)>,
    spent_parts: Vec<Vec<u8>>,
    deleted_copies: Vec<Range<Vec<u8>>>,
    has_staged: bool,
    /// Counted alike by every attempt at an entry.
    steps: u64,
    /// The steps that an attempt before a crash has written.
    steps_kept: u64,
}

impl<'a> EntryWriter<'a> {
    pub fn new(family: &'a Arc<Family>, size_bytes: usize) -> Self {
        let batch = WriteBatch::with_capacity_bytes(size_bytes + size_bytes / 8 + 1024);
        let (states, spent_parts, deleted_copies) = Default::default();
        Self { family, batch, states, spent_parts, deleted_copies, has_staged: false, steps: 0, steps_kept: 0 }
    }

    pub fn carry_out(&mut self, table: TableId, state: &TableState, effects: Vec<Effect>) -> Result<()> {
        for effect in effects {
            match effect {
                Effect::WriteRows(copy, rows) => self.add_rows(table, copy, &rows)?,
                Effect::WriteStagedRows(copy, staged) => self.write_staged_rows(table, copy, staged)?,
                Effect::IngestStagedFile(staged) => self.ingest_staged_file(table, staged)?,
                Effect::Stage { id, part, data } => {
                    self.batch.put_cf(self.family.handle(), keys::staged_part(table, id, part), data);
                    self.has_staged = true;
                }
                Effect::DeleteStaged(Staged { id, parts }) => {
                    self.spent_parts.extend((0..parts).map(|part| keys::staged_part(table, id, part)));
                }
                Effect::DeleteRange(copy, range) => self.deleted_copies.push(keys::rows(table, copy, &range)),
                Effect::DeleteCopy(copy) => self.deleted_copies.push(keys::rows(table, copy, &KeyRange::default())),
            }
        }
        self.states.push((table, codec::encode(state)));
        Ok(())
    }

    pub fn finish(mut self, progress: &[u8]) -> Result<()> {
        let handle = self.family.handle();
        self.states.iter().for_each(|(table, state)| self.batch.put_cf(handle, keys::table_state(*table), state));
        self.spent_parts.iter().for_each(|key| self.batch.delete_cf(handle, key));
        self.deleted_copies.iter().for_each(|rows| self.batch.delete_range_cf(handle, &rows.start, &rows.end));
        if self.steps > 0 {
            self.batch.delete_cf(handle, keys::STEPS_WRITTEN);
        }
        self.batch.put_cf(handle, keys::PROGRESS, progress);
        self.family.write(self.batch)?;
        if self.has_staged {
            failpoint::pass("store.after_stage");
        }
        for rows in self.deleted_copies.into_iter().filter(|rows| self.family.file_bytes(rows) >= RECLAIM_BYTES) {
            let family = self.family.clone();
            let compact = move || family.db().compact_range_cf(family.handle(), Some(rows.start), Some(rows.end));
            std::thread::Builder::new().name("reclaim".into()).spawn(compact)?;
        }
        Ok(())
    }

    fn add_rows(&mut self, table: TableId, copy: CopyId, rows: &RowBatch) -> Result<()> {
        if rows.has_edits() {
            return self.add_edits(table, copy, rows);
        }
        let (handle, mut keys) = (self.family.handle(), RowKeys::new(table, copy));
        for row in rows.iter() {
            match row.value {
                Some(value) => self.batch.put_cf(handle, keys.of(row.key), value),
                None => self.batch.delete_cf(handle, keys.of(row.key)),
            }
        }
        Ok(())
    }

    fn add_edits(&mut self, table: TableId, copy: CopyId, rows: &RowBatch) -> Result<()> {
        self.end_step()?;
        let (family, mut keys) = (self.family, RowKeys::new(table, copy));
        let (mut unwritten, mut filled) = (HashSet::new(), Vec::new());
        let mut truncated = false;
        for change in rows.changes() {
            let reads_unwritten = matches!(change, Change::Patch { base, .. } if truncated || unwritten.contains(base));
            if reads_unwritten || self.batch.size_in_bytes() >= PATCHED_BYTES {
                self.write_so_far()?;
                unwritten.clear();
                truncated = false;
            }
            self.steps += 1;
            if self.steps <= self.steps_kept {
                continue;
            }
            let (key, value) = match change {
                Change::Row(row) => (row.key, row.value),
                Change::Patch { key, value, base } => {
                    // Only a copy that is loading lacks the row, and a scan or a later change then settles it.
                    let Some(older) = family.get(keys.of(base))? else { continue };
                    filled.clear();
                    tailwater_row::fill_unchanged(value, &older, &mut filled);
                    (key, Some(&filled[..]))
                }
                Change::Truncate => {
                    let all = keys::rows(table, copy, &KeyRange::default());
                    self.batch.delete_range_cf(family.handle(), all.start, all.end);
                    truncated = true;
                    continue;
                }
            };
            match value {
                Some(value) => self.batch.put_cf(family.handle(), keys.of(key), value),
                None => self.batch.delete_cf(family.handle(), keys.of(key)),
            }
            unwritten.insert(key);
        }
        Ok(())
    }

    /// Writes all that has been added, as one step.
    fn end_step(&mut self) -> Result<()> {
        if self.steps == 0 {
            let kept = self.family.get(&keys::STEPS_WRITTEN)?;
            self.steps_kept = kept.map_or(Ok(0), |steps| codec::decode(&steps))?;
        }
        self.steps += 1;
        self.write_so_far()
    }

    fn write_so_far(&mut self) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        if self.steps <= self.steps_kept {
            return Ok(());
        }
        batch.put_cf(self.family.handle(), keys::STEPS_WRITTEN, codec::encode(&self.steps));
        self.family.write(batch)
    }

    fn staged_part(&self, table: TableId, staged: Staged, part: u32) -> Result<DBPinnableSlice<'a>> {
        let lost = || Error::new(ErrorKind::Storage, format!("part {part} of staged write {} is lost", staged.id));
        self.family.get(&keys::staged_part(table, staged.id, part))?.ok_or_else(lost)
    }

    fn write_staged_rows(&mut self, table: TableId, copy: CopyId, staged: Staged) -> Result<()> {
        self.end_step()?;
        for part in 0..staged.parts {
            self.add_rows(table, copy, &codec::decode(&self.staged_part(table, staged, part)?)?)?;
            self.end_step()?;
            failpoint::pass("store.mid_publish");
        }
        Ok(())
    }

    fn ingest_staged_file(&mut self, table: TableId, staged: Staged) -> Result<()> {
        self.end_step()?;
        if self.steps < self.steps_kept {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.family.database().scratch_dir)?;
        for part in 0..staged.parts {
            file.write_all(&self.staged_part(table, staged, part)?)?;
        }
        failpoint::pass("store.before_ingest");
        // RocksDB stops all writes while it syncs the file, so that is better done beforehand.
        file.as_file().sync_all()?;
        self.family.ingest(file.path())?;
        failpoint::pass("store.after_ingest");
        Ok(())
    }
}
