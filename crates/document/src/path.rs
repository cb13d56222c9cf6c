//! Following a path through a value as its Extended JSON shows it.

use crate::json::{parse_plain_json, write_json};
use crate::{Value, tag};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(String),
    /// Counted from 0.
    Index(usize),
}

/// Room for values that exist only in Extended JSON, such as the string under `$oid`. Keep one for many rows.
#[derive(Debug, Default)]
pub struct Scratch {
    json: String,
    bson: Vec<u8>,
}

impl<'a> Value<'a> {
    /// The value at the end of a path, which may lead into a wrapper such as `$numberDecimal`, `$oid` or `$date`.
    #[inline]
    pub fn lookup(self, path: &[Step], scratch: &'a mut Scratch) -> Option<Value<'a>> {
        let mut value = self;
        for (taken, step) in path.iter().enumerate() {
            value = match step {
                Step::Field(name) if value.tag != tag::DOCUMENT && name.starts_with('$') => {
                    return path[taken..].iter().try_fold(value.wrapper(scratch)?, Value::step);
                }
                _ => value.step(step)?,
            };
        }
        Some(value)
    }

    #[inline]
    fn step(self, step: &Step) -> Option<Value<'a>> {
        match step {
            Step::Field(name) => self.get(name),
            Step::Index(index) => self.index(*index),
        }
    }

    /// The object that this value prints as, read back as an ordinary document.
    fn wrapper(self, scratch: &mut Scratch) -> Option<Value<'_>> {
        if matches!(self.tag, tag::ARRAY | tag::STRING) {
            return None;
        }
        scratch.json.clear();
        scratch.bson.clear();
        write_json(self, &mut scratch.json).ok()?;
        parse_plain_json(&scratch.json, &mut scratch.bson).ok()
    }
}
