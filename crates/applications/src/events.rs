//! From the rows of a scan or a feed to events.

use tailwater_connectors::targets::{Event, Operation};
use tailwater_document::{Value, tag};
use tailwater_model::{Error, ErrorKind, Result, Row, RowBatch, UnixMillis};

fn malformed() -> Error {
    Error::new(ErrorKind::SourceFailed, "the source sent a document or a change that is not valid")
}

pub(crate) fn scanned(rows: &RowBatch, operation: Operation) -> Result<Vec<Event<'_>>> {
    let (millis, mut events) = (UnixMillis::now().0, Vec::with_capacity(rows.len()));
    for Row { key, value } in rows.iter() {
        let document = value.map(Value::document);
        let id = document.and_then(|document| document.get("_id")).ok_or_else(malformed)?;
        events.push(Event { operation, key, id, document_key: None, document, millis });
    }
    Ok(events)
}

pub(crate) fn changed<'a>(batches: &[&'a RowBatch]) -> Result<Vec<Event<'a>>> {
    let (now, mut events) = (UnixMillis::now().0, Vec::with_capacity(batches.iter().map(|rows| rows.len()).sum()));
    for Row { key, value } in batches.iter().flat_map(|rows| rows.iter()) {
        let (mut operation, mut document_key, mut document, mut millis) = (Operation::Insert, None, None, now);
        for field in Value::document(value.ok_or_else(malformed)?).fields() {
            match field.map_err(|_| malformed())? {
                (b"operationType", kind) => match kind.as_str_bytes() {
                    Some(b"update" | b"replace") => operation = Operation::Update,
                    Some(b"delete") => operation = Operation::Delete,
                    _ => {}
                },
                (b"documentKey", value) => document_key = Some(value),
                (b"fullDocument", value) if value.tag == tag::DOCUMENT => document = Some(value),
                (b"wallTime", value) => millis = value.as_date_millis().unwrap_or(now),
                _ => {}
            }
        }
        let id = document_key.and_then(|key| key.get("_id")).or_else(|| document?.get("_id")).ok_or_else(malformed)?;
        events.push(Event { operation, key, id, document_key, document, millis });
    }
    Ok(events)
}
