use tailwater_document::{Value, tag};
use tailwater_model::Result;

use crate::mongo::errors::malformed;
use crate::mongo::reply::{Token, ending};

/// The fields of a change event that feeds use.
pub(super) struct Event<'a> {
    pub whole: Value<'a>,
    pub token: Token<'a>,
    pub operation: &'a [u8],
    /// Only on a database's cursor.
    pub collection: Option<&'a [u8]>,
    /// Where a collection was renamed to.
    pub to: Option<Value<'a>>,
    pub key: Option<Value<'a>>,
    pub document: Option<Value<'a>>,
    pub in_transaction: bool,
}

impl<'a> Event<'a> {
    pub fn parse(whole: Value<'a>, token: Token<'a>) -> Result<Self> {
        let (collection, to, key, document) = Default::default();
        let mut event = Self { whole, token, operation: b"", collection, to, key, document, in_transaction: false };
        for field in whole.fields() {
            let (name, value) = field.map_err(|_| malformed("event"))?;
            match name {
                b"operationType" => event.operation = value.as_str_bytes().unwrap_or_default(),
                b"ns" => event.collection = value.get("coll").and_then(Value::as_str_bytes),
                b"to" => event.to = Some(value),
                b"documentKey" => event.key = Some(value),
                b"fullDocument" if value.tag == tag::DOCUMENT => event.document = Some(value),
                b"txnNumber" => event.in_transaction = true,
                _ => {}
            }
        }
        Ok(event)
    }

    /// What the event did to its collection, if it ended it.
    pub fn ending(&self) -> Option<&'static str> {
        ending(self.operation)
    }
}
