use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// A statement's options that only its connector understands, by their names in lower case. None is a secret.
///
/// Errors repeat neither names nor values, since a stray quote can put a password in both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Options(pub BTreeMap<String, String>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value: &str| match value.trim().to_ascii_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            _ => Err(Error::new(ErrorKind::Invalid, format!("{} must be TRUE or FALSE", name.to_ascii_uppercase()))),
        };
        self.get(name).map(parse).transpose()
    }

    /// Refuses any option but the `known` ones. `all` lists everything that the statement takes, for the hint.
    pub fn allow_only(&self, known: &[&str], all: &str) -> Result<()> {
        if self.0.keys().all(|name| known.contains(&name.as_str())) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Invalid, "the statement has an unknown option").with_hint(format!("It takes {all}")))
    }
}
