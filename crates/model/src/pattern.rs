//! Lists of collections, with `$` as a wildcard at the end of a name.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// `database.collection`, or `database.prefix$`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    pub database: String,
    /// The whole name, or with a wildcard its beginning.
    pub collection: String,
    pub wildcard: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let invalid = |why: &str| {
            Error::new(ErrorKind::Invalid, format!("{text:?} {why}"))
                .with_hint("Write 'database.collection', 'database.prefix$' or 'database.$', with commas between them")
        };
        let parts = text.split_once('.').filter(|(database, name)| !database.is_empty() && !name.is_empty());
        let (database, name) = parts.ok_or_else(|| invalid("does not name a database and a collection"))?;
        let collection = name.strip_suffix('$').unwrap_or(name);
        if database.contains(['$', '*', '\0']) || collection.contains(['$', '\0']) {
            return Err(invalid("has a wildcard before its end"));
        }
        if collection.ends_with('*') && collection.len() == name.len() {
            return Err(invalid("ends in *, and the wildcard is $"));
        }
        Ok(Self { database: database.to_owned(), collection: collection.to_owned(), wildcard: collection != name })
    }

    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        text.split(',').filter(|item| !item.trim().is_empty()).map(Self::parse).collect()
    }

    pub fn matches(&self, database: &str, collection: &str) -> bool {
        self.database == database
            && if self.wildcard { collection.starts_with(&self.collection) } else { collection == self.collection }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{}", self.database, self.collection, if self.wildcard { "$" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl Selection {
    pub fn contains(&self, database: &str, collection: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(database, collection));
        any(&self.include) && !any(&self.exclude)
    }
}
