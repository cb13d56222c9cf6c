mod compare;
mod json;
mod keys;
mod oracle;
mod paths;
mod robustness;
mod sample;

use tailwater_document::{Value, parse_json, write_json, write_key, write_key_text};

/// A value with its own bytes.
#[derive(Clone, Debug, PartialEq)]
struct Owned {
    tag: u8,
    bytes: Vec<u8>,
}

impl Owned {
    fn parse(json: &str) -> Self {
        let mut bytes = Vec::new();
        let tag = parse_json(json, &mut bytes).unwrap_or_else(|error| panic!("{json}: {error}")).tag;
        Self { tag, bytes }
    }

    fn value(&self) -> Value<'_> {
        Value { tag: self.tag, bytes: &self.bytes }
    }

    fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        write_key(self.value(), &mut key).unwrap();
        key
    }

    fn id_text(&self) -> String {
        let mut text = String::new();
        write_key_text(&self.key(), &mut text).unwrap();
        text
    }

    fn json(&self) -> String {
        json_of(self.value())
    }
}

fn json_of(value: Value<'_>) -> String {
    let mut json = String::new();
    write_json(value, &mut json).unwrap();
    json
}
