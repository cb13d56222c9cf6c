//! One reply of a change stream. Its events share a token, so it is taken whole or not at all.

use bson::RawDocumentBuf;
use tailwater_document::{Value, tag};
use tailwater_model::Result;

use super::errors::malformed;
use crate::mongo::reply::Reply;

/// Every position holds the tokens of all partitions.
const MAX_TOKEN_BYTES: usize = 256 << 10;

pub struct ChangePage {
    reply: RawDocumentBuf,
    events: usize,
    token: Option<RawDocumentBuf>,
}

/// An insert, an update or a replacement: the service does not say which.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    token: Value<'a>,
    pub id: Value<'a>,
    /// The `_id` and the shard key.
    pub key: Value<'a>,
    /// Missing if it has been deleted since.
    pub document: Option<Value<'a>>,
}

impl<'a> Change<'a> {
    fn parse(event: Value<'a>) -> Option<Self> {
        let (mut token, mut key, mut document) = (None, None, None);
        for field in event.fields() {
            let (name, value) = field.ok()?;
            let slot = match name {
                b"_id" => &mut token,
                b"documentKey" => &mut key,
                b"fullDocument" => &mut document,
                _ => continue,
            };
            *slot = Some(value).filter(|value| value.tag == tag::DOCUMENT);
        }
        let id = document.and_then(|document| document.get("_id")).or_else(|| key?.get("_id"))?;
        Some(Self { token: token?, id, key: key?, document })
    }
}

impl ChangePage {
    pub fn parse(reply: RawDocumentBuf) -> Result<Self> {
        let cursor = Value::document(reply.as_bytes()).get("cursor");
        let (mut events, mut token) = (0, cursor.and_then(|cursor| cursor.get("postBatchResumeToken")));
        token.take_if(|token| token.tag != tag::DOCUMENT);
        for event in Reply::new(&reply).documents()? {
            token = Some(Change::parse(event?).ok_or_else(|| malformed("change event"))?.token);
            events += 1;
        }
        let token = token.map(owned_token).transpose()?;
        Ok(Self { reply, events, token })
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        Reply::new(&self.reply).documents().into_iter().flatten().filter_map(|event| Change::parse(event.ok()?))
    }

    pub fn len(&self) -> usize {
        self.events
    }

    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.reply.as_bytes().len()
    }

    /// Where the stream stands after the page. An empty one need not say.
    pub fn token(&self) -> Option<&RawDocumentBuf> {
        self.token.as_ref()
    }
}

pub(super) fn owned_token(token: Value<'_>) -> Result<RawDocumentBuf> {
    let token = Some(token).filter(|token| token.tag == tag::DOCUMENT && token.bytes.len() <= MAX_TOKEN_BYTES);
    token.and_then(|token| RawDocumentBuf::from_bytes(token.bytes.to_vec()).ok()).ok_or_else(|| malformed("token"))
}
