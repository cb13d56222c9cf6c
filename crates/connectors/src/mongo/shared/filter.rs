//! The stages that keep a cursor from sending what nobody wants.

use std::collections::BTreeSet;

use bson::{Bson, Document, doc};
use tailwater_model::{Error, ErrorKind, Result};

use crate::mongo::Collection;

/// The server tries each name of a list on each oplog entry, so a longer list costs more than it saves.
pub(super) const MAX_NAMES: usize = 32;

/// For a database's cursor: the wanted collections if they are few, and otherwise all but the noisy others.
pub(super) fn collections(wanted: &BTreeSet<&str>, noisy: &BTreeSet<String>) -> Option<Document> {
    let names = if wanted.len() <= MAX_NAMES {
        doc! { "$in": wanted.iter().copied().collect::<Vec<_>>() }
    } else {
        let unwanted: Vec<_> = noisy.iter().filter(|name| !wanted.contains(name.as_str())).collect();
        (!unwanted.is_empty()).then(|| doc! { "$nin": unwanted })?
    };
    // A rename is in the name of the collection that it takes the place from.
    let endings = doc! { "operationType": { "$in": ["rename", "dropDatabase"] } };
    Some(doc! { "$match": { "$or": [{ "ns.coll": names }, endings] } })
}

/// With its description, a large update would not fit into a reply.
pub(super) fn fields(of_database: bool, whole_events: bool) -> Document {
    let mut fields = doc! { "operationType": 1, "documentKey": 1, "fullDocument": 1, "txnNumber": 1 };
    if of_database {
        fields.extend(doc! { "ns": 1, "to": 1 });
    }
    if whole_events {
        fields.insert("wallTime", 1);
    }
    doc! { "$project": fields }
}

/// Fails if an application's query cannot select changes.
pub fn check_query(query: &[u8]) -> Result<()> {
    on_inserted(query).map(drop)
}

/// The stage for an application's query, which inserted documents must match.
pub(super) fn inserts(collection: &Collection) -> Result<Option<Document>> {
    let Some(query) = &collection.tuning.filter else { return Ok(None) };
    let query = on_inserted(query)?;
    Ok(Some(doc! { "$match": { "$or": [{ "operationType": { "$ne": "insert" } }, query] } }))
}

fn on_inserted(query: &[u8]) -> Result<Document> {
    on_full_document(Document::from_reader(query).map_err(|_| unusable("is not a document"))?)
}

fn on_full_document(query: Document) -> Result<Document> {
    let branch = |branch| match branch {
        Bson::Document(branch) => on_full_document(branch).map(Bson::Document),
        _ => Err(unusable("has a branch that is not a document")),
    };
    let clause = |(name, condition): (String, Bson)| match (name.as_str(), condition) {
        ("$and" | "$or" | "$nor", Bson::Array(branches)) => {
            Ok((name, Bson::Array(branches.into_iter().map(branch).collect::<Result<_>>()?)))
        }
        (operator, _) if operator.starts_with('$') => Err(unusable(&format!("uses {operator}"))),
        (field, condition) => Ok((format!("fullDocument.{field}"), condition)),
    };
    query.into_iter().map(clause).collect()
}

fn unusable(why: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("the query cannot select changes, since it {why}"))
        .with_hint("Write conditions on fields, joined by $and, $or and $nor")
}
