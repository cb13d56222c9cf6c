//! How a source's collections differ from a mirror's tables. There is no I/O here.

use std::collections::{BTreeMap, HashMap, HashSet};

use tailwater_catalog::Catalog;
use tailwater_catalog::mirrors::Finding;
use tailwater_connectors::{Fitness, Listed};
use tailwater_model::{Condition, Error, Mirror, Table, TableId, TableName};

pub(super) fn is_known_unfit(catalog: &Catalog, mirror: &Mirror, collection: &str, error: &Error) -> bool {
    let table = catalog.table(&TableName { schema: mirror.name.clone(), name: collection.to_owned() });
    table.is_some_and(|table| matches!(table.condition(), Condition::Unfit(known) if known == error))
}

pub(super) struct Differences {
    /// The collections that need a new stream.
    pub fresh: Vec<Listed>,
    pub others: Vec<(String, Finding)>,
    pub skipped: BTreeMap<String, String>,
}

impl Differences {
    pub fn between(catalog: &Catalog, mirror: &Mirror, listed: Vec<Listed>, ended: &HashSet<TableId>) -> Self {
        let mut unlisted: HashMap<_, _> =
            catalog.tables_in(&mirror.name).map(|table| (&table.name.name, table)).collect();
        let (mut fresh, mut others, mut skipped) = (Vec::new(), Vec::new(), BTreeMap::new());
        for listed in listed {
            let is_followed = |table: &Table| {
                let stream = table.stream.and_then(|stream| catalog.stream_by_id(stream));
                let is_same = stream.is_some_and(|stream| match (&stream.origin.identity, &listed.identity) {
                    (Some(known), Some(found)) => known == found,
                    _ => !ended.contains(&table.id),
                });
                is_same && table.condition() == &Condition::Sound
            };
            match &listed.fitness {
                // A table that has the name keeps its row in `cdc_ingests`, as that of a dropped collection.
                Fitness::Skipped(_) if unlisted.contains_key(&listed.name) => {}
                Fitness::Skipped(why) => drop(skipped.insert(listed.name, why.clone())),
                Fitness::Unfit(error) => {
                    unlisted.remove(&listed.name);
                    if !is_known_unfit(catalog, mirror, &listed.name, error) {
                        others.push((listed.name, Finding::Unfit(error.clone())));
                    }
                }
                Fitness::Sound | Fitness::Mendable => {
                    let table = unlisted.remove(&listed.name);
                    if matches!(listed.fitness, Fitness::Mendable) || !table.is_some_and(is_followed) {
                        fresh.push(listed);
                    }
                }
            }
        }
        let gone = unlisted.into_iter().filter(|(_, table)| table.condition() != &Condition::Dropped);
        others.extend(gone.map(|(name, _)| {
            let is_selected = mirror.spec.collections.contains(&mirror.spec.database, name);
            (name.clone(), if is_selected { Finding::Dropped } else { Finding::LeftOut })
        }));
        Self { fresh, others, skipped }
    }
}
