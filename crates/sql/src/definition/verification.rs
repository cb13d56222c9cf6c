//! The one row that `VERIFY` returns.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, Int64Array, ListBuilder, RecordBatch, StringBuilder};
use tailwater_document::write_key_text;
use tailwater_model::{Error, ErrorKind, Result, Table, TableKind, Verification};
use tailwater_row::KeyCodec;

use crate::error::from_datafusion;

pub(super) fn row(found: &Verification, table: Option<&Table>) -> Result<RecordBatch> {
    let typed = table.filter(|table| table.kind == TableKind::Typed);
    let codec = typed.map(|table| KeyCodec::new(&table.columns, &table.key)).transpose()?;
    let ids = |keys| texts(keys, codec.as_ref());
    let count = |rows: u64| Arc::new(Int64Array::from(vec![rows as i64])) as ArrayRef;
    let columns = [
        ("source_rows", count(found.source_rows)),
        ("table_rows", count(found.table_rows)),
        ("missing", count(found.missing.rows)),
        ("extra", count(found.extra.rows)),
        ("different", count(found.different.rows)),
        ("missing_keys", ids(&found.missing.sample_keys)?),
        ("extra_keys", ids(&found.extra.sample_keys)?),
        ("different_keys", ids(&found.different.sample_keys)?),
    ];
    RecordBatch::try_from_iter(columns).map_err(|cause| from_datafusion(cause.into()))
}

fn texts(keys: &[Bytes], typed: Option<&KeyCodec>) -> Result<ArrayRef> {
    let mut list = ListBuilder::new(StringBuilder::new());
    for key in keys {
        let mut text = String::new();
        match typed {
            Some(codec) => text = codec.text(key),
            None => {
                write_key_text(key, &mut text).map_err(|cause| Error::new(ErrorKind::Storage, cause.to_string()))?
            }
        }
        list.values().append_value(text);
    }
    list.append(true);
    Ok(Arc::new(list.finish()))
}
