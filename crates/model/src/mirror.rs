use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, LocationId, MirrorId, Options, Pattern, Result, Selection, ShardId};

/// What `CREATE MIRROR` asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorSpec {
    pub database: String,
    pub collections: Selection,
    pub enable_images: bool,
    pub consistent: bool,
    /// Given to each of its streams.
    pub options: Options,
}

/// What `ALTER MIRROR … SET` gives. The rest stays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorChanges {
    pub include: Option<Vec<Pattern>>,
    pub exclude: Option<Vec<Pattern>>,
    pub enable_images: Option<bool>,
}

impl MirrorSpec {
    pub fn change(&mut self, MirrorChanges { include, exclude, enable_images }: MirrorChanges) -> Result<()> {
        include.into_iter().for_each(|include| self.collections.include = include);
        exclude.into_iter().for_each(|exclude| self.collections.exclude = exclude);
        self.enable_images = enable_images.unwrap_or(self.enable_images);
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        let (Selection { include, exclude }, database) = (&self.collections, &self.database);
        match include.iter().chain(exclude).find(|pattern| pattern.database != *database) {
            _ if include.is_empty() => Err(Error::new(ErrorKind::Invalid, "COLLECTIONS is empty")),
            None => Ok(()),
            Some(other) => Err(Error::new(
                ErrorKind::Invalid,
                format!("a mirror is of one database, and {other} is not in {database}"),
            )
            .with_hint("Create a mirror for each database")),
        }
    }
}

/// A schema with a CDC table for each matching collection of one database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub id: MirrorId,
    pub name: String,
    pub location: LocationId,
    pub spec: MirrorSpec,
    pub state: MirrorState,
    /// Where all the tables of a consistent mirror are, once it has had one.
    pub shard: Option<ShardId>,
    /// The collections that can have no table, and why.
    pub skipped: BTreeMap<String, String>,
    /// Counts the changes to its tables, so that one look at the source cannot undo a later one.
    pub revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MirrorState {
    Running,
    Paused,
    /// It goes with its last table.
    Dropping,
}

/// A table's part in a mirror.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub mirror: MirrorId,
    pub condition: Condition,
}

/// A collection when its mirror last looked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Sound,
    /// It does not meet a prerequisite. Its table starts by itself once it does.
    Unfit(Error),
    /// It is gone, or the mirror no longer selects it.
    Dropped,
}
