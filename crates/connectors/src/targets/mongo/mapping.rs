//! Which collection of the target each collection of the source goes to.

use tailwater_model::{Error, ErrorKind, Pattern, Result};

use crate::targets::Namespace;

/// The first pair that matches counts.
pub(super) struct Mapping(Vec<(Pattern, Pattern)>);

impl Mapping {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Error::new(ErrorKind::Invalid, "it is not a list of pairs")
                .with_hint("Write 'source.a,target.a; source.b$,target.$'")
        };
        let pair = |pair: &str| {
            let [from, to] = <[Pattern; 2]>::try_from(Pattern::parse_list(pair)?).map_err(|_| wrong())?;
            Ok((from, to))
        };
        let pairs = text.split(';').filter(|pair| !pair.trim().is_empty()).map(pair).collect::<Result<Vec<_>>>()?;
        if pairs.is_empty() { Err(wrong()) } else { Ok(Self(pairs)) }
    }

    /// A `$` in the target stands for the source collection's whole name.
    pub fn target_of(&self, source: &Namespace) -> Result<Namespace> {
        let (_, to) =
            self.0.iter().find(|(from, _)| from.matches(&source.database, &source.name)).ok_or_else(|| {
                Error::new(ErrorKind::Invalid, format!("no mapping in Collections covers the collection {source}"))
                    .with_hint("Create the application again with a pair for it, or with it in ExcludeCollections")
            })?;
        let name = format!("{}{}", to.collection, if to.wildcard { source.name.as_str() } else { "" });
        Ok(Namespace { database: to.database.clone(), name, shard_key: Vec::new() })
    }
}
