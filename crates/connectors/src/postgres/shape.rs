//! What a position remembers of the table's definition.
//!
//! Some statements change rows and leave no change in the WAL: retyping a column, renaming an enum's label, attaching or
//! dropping a partition, editing the publication. They show as a difference between the catalog and the shape that the
//! last position had.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use tailwater_model::{Column, Identifier, Origin, Result, SourcePosition, SourceTime};

use super::errors::{history_lost, malformed};
use super::login::Purpose;
use super::server::Server;
use super::table::{Leaf, SourceColumn, SourceTable};
use super::values::{TEXT, VARCHAR};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// The table's entry in the publication.
    membership: Option<u32>,
    partitioned: bool,
    /// In the order of the stream's columns.
    columns: Vec<Option<Definition>>,
    /// In the order in which they appeared, which numbers them.
    leaves: Vec<KnownLeaf>,
}

/// A column's number, type and modifier, the last transaction to alter it, whether it had a fast default, and how many
/// labels its enum had, with their digest.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Definition(i16, u32, i32, u32, bool, usize, u32);

/// A leaf's oid; its file and the transaction that attached it, once the catalog has shown it; and whether we may
/// have rows from it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct KnownLeaf(u32, Option<(u32, u32)>, bool);

impl Definition {
    fn of(column: &SourceColumn) -> Self {
        let SourceColumn { number, type_oid, modifier, changed_by, has_fast_default, ref labels, .. } = *column;
        Self(number, type_oid, modifier, changed_by, has_fast_default, labels.len(), digest(labels))
    }

    /// New labels come last, and change no row.
    fn lost_a_label(self, now: &SourceColumn) -> bool {
        now.labels.get(..self.5).is_none_or(|known| digest(known) != self.6)
    }

    /// Whether the column's values may have changed along with it.
    fn changed_values(self, now: Self, rewritten: bool) -> bool {
        let (Self(number, type_oid, modifier, changed_by, had_fast_default, ..), Self(number_now, type_now, ..)) =
            (self, now);
        let is_same_text = type_oid == type_now || [type_oid, type_now].iter().all(|oid| [TEXT, VARCHAR].contains(oid));
        // Any rewrite, such as VACUUM FULL, alters the columns that have a fast default.
        let altered = changed_by != now.3 && !had_fast_default || (type_oid, modifier) != (type_now, now.2);
        number != number_now || !is_same_text || altered && rewritten
    }
}

impl Shape {
    /// For a fresh start, at which any leaf may have rows.
    pub fn new(origin: &Origin, table: &SourceTable) -> Self {
        let leaves = table.leaves.iter().map(|leaf| KnownLeaf(leaf.oid, Some((leaf.file, leaf.attached_by)), true));
        let (membership, partitioned) = (table.membership, table.is_partitioned());
        Self { membership, partitioned, columns: definitions(origin, table), leaves: leaves.collect() }
    }

    pub fn at(position: &SourcePosition) -> Result<Self> {
        serde_json::from_str(position.token.as_deref().unwrap_or_default()).map_err(|_| malformed("position"))
    }

    pub fn token(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    pub fn position(&self, whole_through: SourceTime) -> SourcePosition {
        SourcePosition { token: self.token(), whole_through }
    }

    fn place(&mut self, oid: u32) -> usize {
        self.leaves.iter().position(|leaf| leaf.0 == oid).unwrap_or_else(|| {
            self.leaves.push(KnownLeaf(oid, None, false));
            self.leaves.len() - 1
        })
    }

    /// Counts from 1, and is 0 for a table that has no partitions.
    pub fn ordinal(&mut self, leaf: u32) -> i64 {
        if self.partitioned { self.place(leaf) as i64 + 1 } else { 0 }
    }

    pub fn note_rows_of(&mut self, leaf: u32) {
        let place = self.place(leaf);
        self.leaves[place].2 = true;
    }

    /// Whether truncating these leaves empties the table.
    pub fn is_emptied_by(&self, truncated: &[u32]) -> bool {
        self.leaves.iter().all(|KnownLeaf(oid, _, has_rows)| !has_rows || truncated.contains(oid))
    }

    pub fn check_publication(&self, table: &SourceTable) -> Result<()> {
        if table.membership.is_some() && table.membership == self.membership {
            return Ok(());
        }
        Err(history_lost("the stream's publication was dropped or altered"))
    }

    /// Numbers new leaves, and forgets the rows of those that are gone.
    pub fn adopt_leaves(&mut self, table: &SourceTable) {
        self.leaves.iter_mut().for_each(|known| known.2 &= table.leaves.iter().any(|leaf| leaf.oid == known.0));
        table.leaves.iter().for_each(|leaf| _ = self.place(leaf.oid));
    }

    /// For a snapshot, which has the rows of every leaf. The leaves keep their numbers.
    pub fn start_afresh(&mut self, table: &SourceTable) {
        self.membership = table.membership;
        table.leaves.iter().for_each(|leaf| self.note_rows_of(leaf.oid));
    }

    /// Becomes the table's present shape, unless rows with these columns have changed on the way there.
    pub async fn follow(
        &mut self,
        server: &Server,
        origin: &Origin,
        table: &SourceTable,
        columns: &[Column],
    ) -> Result<()> {
        self.check_publication(table)?;
        let mut rewritten = false;
        for KnownLeaf(oid, seen, has_rows) in &self.leaves {
            let now = table.leaves.iter().find(|leaf| leaf.oid == *oid);
            rewritten |= now.zip(*seen).is_some_and(|(leaf, (file, _))| leaf.file != file);
            if *has_rows && now.is_none_or(|leaf| seen.is_some_and(|(_, attached_by)| leaf.attached_by != attached_by))
            {
                return Err(history_lost(
                    "a partition was detached or dropped, and Postgres sends no deletes for that",
                ));
            }
        }
        let now = definitions(origin, table);
        for ((Column { name, .. }, before), now) in origin.columns.iter().zip(&self.columns).zip(&now) {
            if columns.iter().all(|column| column.name != *name) {
                continue;
            }
            let (source, name) = (table.column(name), Identifier(name));
            if before.zip(*now).is_none_or(|(before, now)| before.changed_values(now, rewritten)) {
                return Err(history_lost(format!("column {name} was retyped or replaced, which sends no changes")));
            }
            if before.zip(source).is_some_and(|(before, now)| before.lost_a_label(now)) {
                return Err(history_lost(format!(
                    "a label of column {name}'s enum was renamed, which sends no changes"
                )));
            }
        }
        self.columns = now;
        for leaf in &table.leaves {
            let place = self.place(leaf.oid);
            let is_new = self.leaves[place].1.is_none_or(|(_, attached_by)| attached_by != leaf.attached_by);
            if is_new && came_with_rows(server, leaf).await? {
                let name = &leaf.name;
                return Err(history_lost(format!(
                    "{name} was attached with rows, and Postgres sends no inserts for that"
                )));
            }
            self.leaves[place].1 = Some((leaf.file, leaf.attached_by));
        }
        Ok(())
    }
}

fn digest(labels: &[String]) -> u32 {
    let digest = Md5::digest(labels.join("\0"));
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
}

fn definitions(origin: &Origin, table: &SourceTable) -> Vec<Option<Definition>> {
    origin.columns.iter().map(|column| table.column(&column.name).map(Definition::of)).collect()
}

/// Whether a partition has rows from before the statement that attached it, or a partition above it. If the same
/// transaction created it, as the entry of a system column shows, no other can have written any. An age below zero
/// has wrapped around.
async fn came_with_rows(server: &Server, Leaf { oid, name, .. }: &Leaf) -> Result<bool> {
    let query = format!(
        "SELECT 1 FROM pg_partition_ancestors({oid}) a JOIN pg_inherits i ON inhrelid = a.relid, pg_attribute made
        WHERE attrelid = {oid} AND attnum = -1 AND (inhrelid = {oid} OR age(made.xmin) NOT BETWEEN 0 AND age(i.xmin) - 1)
            AND EXISTS (SELECT FROM ONLY {name} r WHERE CASE WHEN r.xmin = i.xmin
                THEN r.cmin::text::int8 < i.cmin::text::int8
                ELSE made.xmin <> i.xmin AND age(r.xmin) NOT BETWEEN 0 AND age(i.xmin) END)"
    );
    // It may read all of the partition, which can take too long for a shared connection.
    Ok(!server.open(Purpose::Queries).await?.rows(&query).await?.is_empty())
}
