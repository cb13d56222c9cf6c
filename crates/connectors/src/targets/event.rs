//! An application's events, and their form as JSONNodeEvent.

use std::fmt::{self, Write};

use tailwater_document::{Malformed, Value, write_json};
use tailwater_model::Result;

use crate::mongo::errors::malformed;

#[derive(Clone, Debug)]
pub struct Namespace {
    pub database: String,
    pub name: String,
    /// The paths of its fields. There are none if the collection is unsharded.
    pub shard_key: Vec<String>,
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Select,
    Insert,
    Update,
    Delete,
}

impl Operation {
    fn as_str(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

/// It borrows from the page that it was read in.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub operation: Operation,
    /// The canonical key of `id`.
    pub key: &'a [u8],
    pub id: Value<'a>,
    /// As the change stream gave it.
    pub document_key: Option<Value<'a>>,
    /// A real delete has none, nor has an update whose document was gone when it was looked up.
    pub document: Option<Value<'a>>,
    pub millis: i64,
}

impl<'a> Event<'a> {
    /// A field of a shard key.
    pub(super) fn field(&self, path: &str) -> Option<Value<'a>> {
        let in_document = || path.split('.').try_fold(self.document?, Value::get);
        self.document_key.and_then(|key| key.get(path)).or_else(in_document)
    }
}

/// Events of one collection, in order.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub collection: &'a Namespace,
    pub events: &'a [Event<'a>],
    /// Whether the target may have had some of them, or later versions of their documents.
    pub may_repeat: bool,
}

/// Writes the events of one collection.
pub(super) struct Renderer<'a> {
    collection: &'a Namespace,
    /// What comes between the data and the operation's name.
    middle: String,
    partition: String,
}

impl<'a> Renderer<'a> {
    pub fn new(collection: &'a Namespace) -> Self {
        let middle = format!(
            r#","userdata":null,"removedfields":null,"metadata":{{"CollectionName":{},"DatabaseName":{},"NameSpace":{},"OperationName":""#,
            quoted(&collection.name),
            quoted(&collection.database),
            quoted(&collection.to_string()),
        );
        Self { collection, middle, partition: String::new() }
    }

    pub fn write(&mut self, event: &Event<'_>, out: &mut String) -> Result<()> {
        self.write_event(event, out).map_err(|Malformed| malformed("document"))
    }

    fn write_event(&mut self, event: &Event<'_>, out: &mut String) -> Result<(), Malformed> {
        self.write_partition(event)?;
        out.push_str(r#"{"data":"#);
        match event.document {
            Some(document) => write_json(document, out)?,
            None => self.write_key(event, out)?,
        }
        out.extend([self.middle.as_str(), event.operation.as_str(), r#"","DocumentKey":"#]);
        self.write_key(event, out)?;
        let _ = write!(out, r#","TimeStamp":{}"#, event.millis);
        let id_is_key = self.collection.shard_key.iter().any(|path| path == "_id");
        let is_partitioned = id_is_key || !self.partition.is_empty();
        let truth = |is_true| if is_true { "true" } else { "false" };
        out.extend([r#","FullDocumentReceived":"#, truth(event.document.is_some())]);
        out.extend([r#","Partitioned":"#, truth(is_partitioned), r#","PartitionKeys":"#]);
        if id_is_key {
            self.write_key(event, out)?;
        } else {
            out.extend(["{", self.partition.get(1..).unwrap_or_default(), "}"]);
        }
        out.push_str("}}");
        Ok(())
    }

    fn write_key(&self, event: &Event<'_>, out: &mut String) -> Result<(), Malformed> {
        out.push_str(r#"{"_id":"#);
        write_json(event.id, out)?;
        out.extend([self.partition.as_str(), "}"]);
        Ok(())
    }

    /// The shard key's fields but `_id`, each after a comma. Where the role cannot see the shard key, a change's own
    /// key shows it.
    fn write_partition(&mut self, event: &Event<'_>) -> Result<(), Malformed> {
        self.partition.clear();
        let declared = self.collection.shard_key.iter().map(|path| (path.as_bytes(), event.field(path)));
        let shown = event.document_key.filter(|_| self.collection.shard_key.is_empty());
        let shown = shown.into_iter().flat_map(Value::fields).flatten().map(|(name, value)| (name, Some(value)));
        for (name, value) in declared.chain(shown).filter(|(name, _)| *name != b"_id") {
            self.partition.extend([",", &quoted(&String::from_utf8_lossy(name)), ":"]);
            write_json(value.unwrap_or(Value::NULL), &mut self.partition)?;
        }
        Ok(())
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
