//! One JSON object a message, by key.

use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tailwater_model::{Column, ColumnType, Result};

use super::{Decoder, Scratch, misfit, write_null};

/// For each column, where the message has its value.
pub(super) type Members = Vec<Option<Member>>;

#[derive(Clone)]
pub(super) struct Member {
    value: Range<usize>,
    /// Whether the key has the column's letter case.
    exact: bool,
    /// Whether a key that matches as well has another value.
    contested: bool,
}

/// Drops the five bytes that a schema registry's serializer puts first.
pub(super) fn without_framing(payload: &[u8]) -> Result<&[u8]> {
    match payload {
        [0, _, _, _, _, json @ ..] if json.trim_ascii_start().starts_with(b"{") => Ok(json),
        [0, ..] => Err(misfit("it is not JSON, and begins as Avro or Protobuf from a schema registry does")),
        _ => Ok(payload),
    }
}

impl Decoder {
    pub(super) fn write_json(&self, text: &str, scratch: &mut Scratch) -> Result<()> {
        let Scratch { declared: row, members, unescaped } = scratch;
        // A producer in C may send its string's terminator.
        let text = text.trim_end_matches('\0');
        match text.trim_ascii_start().as_bytes().first() {
            Some(b'{') => {}
            Some(b'[') => return Err(misfit("it is an array, not one JSON object")),
            Some(_) => return Err(misfit("it is not a JSON object")),
            None => return Err(misfit("it is empty, not a JSON object")),
        }
        members.clear();
        members.resize(self.columns.len(), None);
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.deserialize_map(Object { text, columns: &self.columns, members }).map_err(malformed)?;
        parser.end().map_err(|_| misfit("it has more after its JSON object").with_hint("A message is one object"))?;

        for (column, member) in self.columns.iter().zip(members.iter()) {
            let value = match member {
                Some(Member { contested: true, .. }) => {
                    return Err(misfit(format!("column {} is ambiguous: two keys match it and differ", column.name)));
                }
                Some(member) => &text[member.value.clone()],
                None => "null",
            };
            match value.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')) {
                None if value == "null" => write_null(column, row)?,
                _ if column.column_type == ColumnType::Json => {
                    row.json_text(value).map_err(|error| error.context(format_args!("column {}", column.name)))?;
                }
                Some(escaped) if escaped.contains('\\') => {
                    serde_json::Deserializer::from_str(value)
                        .deserialize_str(Unescape(unescaped))
                        .map_err(malformed)?;
                    self.write_value(column, unescaped, row)?;
                }
                string => self.write_value(column, string.unwrap_or(value), row)?,
            }
        }
        Ok(())
    }
}

/// A syntax error names a place and no content.
fn malformed(cause: serde_json::Error) -> tailwater_model::Error {
    misfit(format!("it is not valid JSON: {cause}"))
}

struct Object<'a> {
    text: &'a str,
    columns: &'a [Column],
    members: &'a mut Members,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut likely = 0;
        while let Some(key) = map.next_key_seed(Key { columns: self.columns, likely })? {
            let raw = map.next_value::<&RawValue>()?.get();
            let Some((index, exact)) = key else { continue };
            likely = index + 1;
            match &mut self.members[index] {
                Some(known) if known.exact == exact => known.contested |= self.text[known.value.clone()] != *raw,
                Some(known) if known.exact => {}
                member => {
                    let start = raw.as_ptr().addr() - self.text.as_ptr().addr();
                    *member = Some(Member { value: start..start + raw.len(), exact, contested: false });
                }
            }
        }
        Ok(())
    }
}

/// Finds a key's column, and whether the letter case is the same.
struct Key<'a> {
    columns: &'a [Column],
    /// Keys mostly come in the order of the columns.
    likely: usize,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        if self.columns.get(self.likely).is_some_and(|column| column.name == key) {
            return Ok(Some((self.likely, true)));
        }
        let find = |matches: &dyn Fn(&str) -> bool| self.columns.iter().position(|column| matches(&column.name));
        if let Some(index) = find(&|name| name == key) {
            return Ok(Some((index, true)));
        }
        let index = if key.is_ascii() {
            find(&|name| name.eq_ignore_ascii_case(key))
        } else {
            find(&|name| name.chars().flat_map(char::to_lowercase).eq(key.chars().flat_map(char::to_lowercase)))
        };
        Ok(index.map(|index| (index, false)))
    }
}

struct Unescape<'a>(&'a mut String);

impl Visitor<'_> for Unescape<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        text.clone_into(self.0);
        Ok(())
    }
}
