//! Building BSON from values that lie in other BSON.

use bson::RawDocumentBuf;
use tailwater_document::{Value, tag};

/// Replaces `out` with a document of these fields. No name may hold a zero byte.
pub(super) fn write_document<'a>(fields: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(&[0; 4]);
    for (name, value) in fields {
        for part in [&[value.tag][..], name.as_ref().as_bytes(), &[0], value.bytes] {
            out.extend_from_slice(part);
        }
    }
    out.push(0);
    let length = out.len() as i32;
    out[..4].copy_from_slice(&length.to_le_bytes());
}

pub(super) fn document<'a>(fields: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>) -> RawDocumentBuf {
    let mut bytes = Vec::new();
    write_document(fields, &mut bytes);
    RawDocumentBuf::from_bytes(bytes).expect("the length and the end are right")
}

/// `{operator: [values]}`.
pub(super) fn list<'a>(operator: &str, values: impl IntoIterator<Item = Value<'a>>) -> RawDocumentBuf {
    let array = document(values.into_iter().enumerate().map(|(index, value)| (index.to_string(), value)));
    document([(operator, Value { tag: tag::ARRAY, bytes: array.as_bytes() })])
}

/// The items of an array, up to any that is malformed.
pub(super) fn items(array: Option<Value<'_>>) -> impl Iterator<Item = Value<'_>> {
    array.into_iter().flat_map(Value::fields).flatten().map(|(_, item)| item)
}
