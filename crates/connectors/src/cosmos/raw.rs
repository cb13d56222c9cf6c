//! Short forms for the BSON of commands and replies.

use std::fmt::Display;

use bson::RawDocumentBuf;
use tailwater_document::Value;

use crate::bson_builder::Builder;

const WHOLE: &str = "all that was opened has been closed";

/// No name may hold a zero byte.
pub(super) fn document<'a>(fields: impl IntoIterator<Item = (impl Display, Value<'a>)>) -> RawDocumentBuf {
    let mut document = Builder::default();
    fields.into_iter().for_each(|(name, value)| _ = document.value(name, value));
    document.finish().expect(WHOLE)
}

/// `{operator: [values]}`.
pub(super) fn list<'a>(operator: &str, values: impl IntoIterator<Item = Value<'a>>) -> RawDocumentBuf {
    let mut document = Builder::default();
    document.list(operator, values.into_iter());
    document.finish().expect(WHOLE)
}

/// The items of an array, up to any that is malformed.
pub(super) fn items(array: Option<Value<'_>>) -> impl Iterator<Item = Value<'_>> {
    array.into_iter().flat_map(Value::fields).flatten().map(|(_, item)| item)
}
