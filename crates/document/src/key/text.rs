//! A key as the text of the `_id` column, and back.

use super::{read_key, with_buffer, write_key};
use crate::json::{parse_json, write_lossless_json};
use crate::{Malformed, Value};

/// Appends the `_id` text of a key: relaxed Extended JSON, canonical by value. No two keys have the same text.
pub fn write_key_text(key: &[u8], out: &mut String) -> Result<(), Malformed> {
    with_buffer(|bson| write_lossless_json(read_key(key, bson)?, out))
}

/// Appends the text that the `_id` column would have for this value, as a join by key needs.
pub fn write_id_text(id: Value<'_>, out: &mut String) -> Result<(), Malformed> {
    with_buffer(|key| write_key(id, key).and_then(|()| write_key_text(key, out)))
}

/// The key that prints as exactly this text, if there is one.
pub fn key_from_text(text: &str) -> Option<Vec<u8>> {
    parse_id(text).and_then(|(key, canonical)| (canonical == text).then_some(key))
}

/// How the `_id` column spells the value of any Extended JSON text: `7` for `7.0`. `None` if the text is not JSON.
pub fn canonical_id_text(text: &str) -> Option<String> {
    parse_id(text).map(|(_, canonical)| canonical)
}

fn parse_id(text: &str) -> Option<(Vec<u8>, String)> {
    let (mut key, mut canonical) = (Vec::new(), String::new());
    with_buffer(|bson| write_key(parse_json(text, bson).ok()?, &mut key).ok())?;
    write_key_text(&key, &mut canonical).ok()?;
    Some((key, canonical))
}
