//! One event of a change stream: what the server is asked to put in it, and how it is read.

use bson::doc;
use tailwater_document::{Value, tag};
use tailwater_model::Result;

use super::rows::{Content, Event, EventRows};
use crate::mongo::Collection;
use crate::mongo::change_cursor::Watch;
use crate::mongo::errors::malformed;
use crate::mongo::reply::Token;

/// Each of these can fill a reply by itself.
const LARGE_FIELDS: [(Content, &str); 3] = [
    (Content::Document, "fullDocument"),
    (Content::Before, "fullDocumentBeforeChange"),
    (Content::UpdateDescription, "updateDescription"),
];

/// A change stream with no more than the rows need. Each image that is left out saves the server a lookup.
pub(super) fn watch(collection: &Collection, rows: &EventRows) -> Watch {
    let large: Vec<_> = LARGE_FIELDS.into_iter().filter(|(content, _)| rows.wants(*content)).collect();
    let mut fields = doc! { "operationType": 1, "documentKey": 1, "txnNumber": 1 };
    let wall_time = rows.wants(Content::WallTime).then_some("wallTime");
    fields.extend(large.iter().map(|(_, name)| *name).chain(wall_time).map(|name| (name.to_owned(), 1.into())));
    let split = (large.len() > 1).then(|| doc! { "$changeStreamSplitLargeEvent": {} });
    let mut watch = Watch::of(collection, [doc! { "$project": fields }].into_iter().chain(split).collect());
    let images = large.iter().filter(|(content, _)| *content != Content::UpdateDescription);
    watch.options = images.map(|(_, name)| ((*name).to_owned(), "whenAvailable".into())).collect();
    watch
}

#[derive(Default)]
pub(super) struct Change<'a> {
    pub operation: &'a [u8],
    pub in_transaction: bool,
    /// All but its `op`.
    pub event: Event<'a>,
    /// In a fragment of a large event, which of how many it is.
    pub split: Option<Value<'a>>,
}

impl<'a> Change<'a> {
    pub fn parse(whole: Value<'a>, token: Token<'a>) -> Result<Self> {
        let mut change = Self::default();
        (change.event.token, change.event.cluster_time) = (Some(token.data), Some(token.time));
        for field in whole.fields() {
            let (name, value) = field.map_err(|_| malformed("event"))?;
            let document = (value.tag == tag::DOCUMENT).then_some(value);
            match name {
                b"operationType" => change.operation = value.as_str_bytes().unwrap_or_default(),
                b"txnNumber" => change.in_transaction = true,
                b"splitEvent" => change.split = document,
                b"documentKey" => change.event.key = document,
                b"fullDocument" => change.event.document = document,
                b"fullDocumentBeforeChange" => change.event.before = document,
                b"updateDescription" => change.event.update_description = document,
                b"wallTime" => change.event.wall_millis = value.as_date_millis(),
                _ => {}
            }
        }
        Ok(change)
    }
}

/// Puts together an event that the server has split between its fields.
#[derive(Default)]
pub(super) struct Fragments {
    /// A document with the fields of all so far.
    fields: Vec<u8>,
    token: String,
}

impl Fragments {
    /// After the last fragment, returns the event and the token that it has where it is not split. One read may split
    /// an event that the next does not, and a position must mean the same to both.
    pub fn add(
        &mut self,
        fragment: Value<'_>,
        split: Value<'_>,
        token: Token<'_>,
    ) -> Result<Option<(Vec<u8>, String)>> {
        /// A token ends with `04`. A fragment's has its number before that, and this is 0.
        const END_OF_FIRST: &str = "2904";
        let count = |name| split.get(name).and_then(Value::as_i64).ok_or_else(|| malformed("fragment"));
        if count("fragment")? == 1 {
            self.fields = vec![0; 4];
            self.token =
                token.data.strip_suffix(END_OF_FIRST).ok_or_else(|| malformed("resume token"))?.to_owned() + "04";
        }
        let (false, [_, _, _, _, fields @ .., 0]) = (self.fields.is_empty(), fragment.bytes) else {
            return Err(malformed("fragment"));
        };
        self.fields.extend_from_slice(fields);
        if count("fragment")? < count("of")? {
            return Ok(None);
        }
        let Self { mut fields, token } = std::mem::take(self);
        fields.push(0);
        let length = fields.len() as u32;
        fields[..4].copy_from_slice(&length.to_le_bytes());
        Ok(Some((fields, token)))
    }
}
