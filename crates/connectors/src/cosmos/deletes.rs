//! Cosmos DB reports no deletes, so a stream has to say what stands in for them.

use tailwater_document::{Value, write_scalar_text};
use tailwater_model::{Error, ErrorKind, Options, Result};

const FIELD: &str = "soft_delete_field";
const VALUE: &str = "soft_delete_value";
const IGNORE: &str = "ignore_deletes";

#[derive(Clone)]
pub enum Deletes {
    Ignored,
    /// The value is in lower case.
    Soft {
        field: String,
        value: String,
    },
}

impl Deletes {
    pub fn new(options: &Options) -> Result<Self> {
        let all = "besides the location and the collections SOFT_DELETE_FIELD, SOFT_DELETE_VALUE and IGNORE_DELETES";
        options.allow_only(&[FIELD, VALUE, IGNORE], all)?;
        let problem = match (options.get(FIELD), options.get(VALUE), options.flag(IGNORE)? == Some(true)) {
            (None, None, true) => return Ok(Self::Ignored),
            (Some(field), Some(value), false) if !field.is_empty() => {
                return Ok(Self::Soft { field: field.to_owned(), value: value.to_lowercase() });
            }
            (None, None, false) => "Cosmos DB reports no deletes, so a deleted document would stay in the copy",
            (_, _, true) => "deletes cannot be both soft and ignored",
            _ => "a soft delete needs both a field and a value",
        };
        Err(Error::new(ErrorKind::Invalid, problem).with_hint(
            "Give SOFT_DELETE_FIELD = 'IsDeleted' SOFT_DELETE_VALUE = 'true' and mark documents in place of deleting \
             them, or else IGNORE_DELETES = TRUE",
        ))
    }

    /// `text` is scratch space.
    pub fn marks(&self, document: Value<'_>, text: &mut String) -> bool {
        let Self::Soft { field, value } = self else { return false };
        text.clear();
        let found = document.get(field).or_else(|| at_path(document, field));
        found.is_some_and(|found| write_scalar_text(found, text) == Ok(true))
            && (text.eq_ignore_ascii_case(value) || !text.is_ascii() && text.to_lowercase() == *value)
    }
}

pub(super) fn at_path<'a>(document: Value<'a>, path: &str) -> Option<Value<'a>> {
    path.split('.').try_fold(document, Value::get)
}
