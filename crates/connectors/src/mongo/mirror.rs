//! Finding a mirror's collections, and making them ready.

use bson::{Bson, doc, rawdoc};
use futures::{StreamExt, stream};
use tailwater_model::{ErrorKind, MirrorSpec, Origin, Result, SourcePosition};

use super::Collection;
use super::change_cursor::{ChangeCursor, Watch};
use super::connector::Mongo;
use super::deployment::PRIMARY;
use super::errors::foreign_shard_key;
use super::listing::{self, Kind};
use crate::{Fitness, Listed, Tuning};

/// Each waits for a majority, so several at once are much faster than one.
const CHANGES_AT_ONCE: usize = 8;

impl Mongo {
    fn member(&self, mirror: &MirrorSpec, name: &str) -> Result<Collection> {
        let origin = Origin::of_documents(format!("{}.{name}", mirror.database), None, Default::default());
        self.collection(&origin, Tuning::default())
    }

    pub(super) async fn list_collections(&self, mirror: &MirrorSpec) -> Result<Vec<Listed>> {
        mirror.options.allow_only(&[], "LOCATION, COLLECTIONS, EXCLUDE, ENABLE_IMAGES and CONSISTENT")?;
        let database = &mirror.database;
        let foreign_keys = match self.deployment.check_kind().await? {
            true => {
                let namespaces = doc! { "$gte": format!("{database}."), "$lt": format!("{database}/") };
                self.deployment.with_foreign_shard_keys(Bson::Document(namespaces)).await?
            }
            false => Default::default(),
        };
        let mut entries = listing::visible_entries(&self.deployment.client.database(database), doc! {}).await?;
        // The server's own: definitions of views, buckets of time series, the profile.
        entries
            .retain(|entry| !entry.name.starts_with("system.") && mirror.collections.contains(database, &entry.name));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let listed = entries.into_iter().map(|entry| {
            let namespace = format!("{database}.{}", entry.name);
            let fitness = match entry.kind {
                Kind::View { .. } => Fitness::Skipped("it is a view, and views have no change stream".to_owned()),
                Kind::TimeSeries => {
                    Fitness::Skipped("it is a time-series collection, and those have no change stream".to_owned())
                }
                _ if foreign_keys.contains(&namespace) => Fitness::Unfit(foreign_shard_key(&namespace)),
                _ if entry.has_images != Some(false) => Fitness::Sound,
                _ if mirror.enable_images => Fitness::Mendable,
                _ => {
                    let mut error = self.member(mirror, &entry.name)?.keeps_no_images();
                    error.hint.iter_mut().for_each(|hint| hint.push_str(", or give the mirror ENABLE_IMAGES = TRUE"));
                    Fitness::Unfit(error)
                }
            };
            Ok(Listed { name: entry.name, identity: entry.uuid, fitness })
        });
        listed.collect()
    }

    pub(super) async fn prepare_collections(
        &self,
        mirror: &MirrorSpec,
        collections: &[Listed],
    ) -> Result<Vec<Result<SourcePosition>>> {
        let preparing: Vec<_> = collections.iter().map(|listed| self.prepare(mirror, listed)).collect();
        let outcomes: Vec<_> = stream::iter(preparing).buffered(CHANGES_AT_ONCE).collect().await;
        // An outage is no fault of a collection.
        match outcomes
            .iter()
            .find_map(|outcome| outcome.as_ref().err().filter(|it| it.kind == ErrorKind::SourceUnreachable))
        {
            Some(outage) => Err(outage.clone()),
            None => Ok(outcomes),
        }
    }

    async fn prepare(&self, mirror: &MirrorSpec, listed: &Listed) -> Result<SourcePosition> {
        let collection = self.member(mirror, &listed.name)?;
        // A role that cannot see whether images are on may still be able to turn them on.
        let is_unseen = mirror.enable_images && listed.identity.is_none();
        if matches!(listed.fitness, Fitness::Mendable) || is_unseen {
            let enable = rawdoc! {
                "collMod": listed.name.as_str(),
                "changeStreamPreAndPostImages": { "enabled": true },
                "writeConcern": { "w": "majority" },
            };
            match collection.run(enable, PRIMARY).await {
                Err(error) if error.kind == ErrorKind::SourceDenied && is_unseen => {}
                Err(error) => {
                    let hint = format!("Give the role collMod, or run {}", collection.enable_images_command());
                    return Err(error
                        .context(format!("cannot turn images on for {}", collection.namespace()))
                        .with_hint(hint));
                }
                Ok(_) => {}
            }
        }
        let whole_through = collection.time_at("local").await.map_err(|error| collection.lacks("find", error))?;
        Ok(SourcePosition { token: None, whole_through })
    }

    /// One position for many collections takes a cursor on their database.
    pub(super) async fn check_database_stream(&self, mirror: &MirrorSpec) -> Result<()> {
        let any = self.member(mirror, "any")?;
        let watch = Watch { collection: None, ..Watch::of(&any, Vec::new()) };
        let opened = async { ChangeCursor::open_after(&watch, any.time_at("local").await?).await };
        opened.await.map(drop).map_err(|error| match error.kind {
            ErrorKind::SourceDenied => {
                error.with_hint("A CONSISTENT mirror needs find and changeStream on the whole database")
            }
            _ => error,
        })
    }
}
