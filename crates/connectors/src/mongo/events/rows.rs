//! Events on documents as typed rows of the requested columns.

use tailwater_document::{Value, write_id_text};
use tailwater_model::events::{EventPage, ReadRequest};
use tailwater_model::{Error, ErrorKind, Result, RowBatchBuilder, SourceTime};
use tailwater_row::RowWriter;

use crate::mongo::errors::malformed;
use crate::mongo::sorted_rows::id_document;

/// A page becomes one batch of a query.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ROWS: usize = 4096;

/// What is `None` is NULL.
#[derive(Clone, Copy, Default)]
pub(crate) struct Event<'a> {
    pub op: &'a str,
    /// The document key. Without one, it is that of `document`.
    pub key: Option<Value<'a>>,
    pub document: Option<Value<'a>>,
    pub before: Option<Value<'a>>,
    pub update_description: Option<Value<'a>>,
    pub token: Option<&'a str>,
    pub cluster_time: Option<SourceTime>,
    pub wall_millis: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Id,
    Document,
    Op,
    Before,
    UpdateDescription,
    Key,
    Token,
    ClusterTime,
    WallTime,
    Namespace,
}

pub(crate) struct EventRows {
    columns: Vec<Content>,
    namespace: String,
    row: RowWriter,
    id: String,
    page: RowBatchBuilder,
    page_rows: usize,
    full_pages: Vec<EventPage>,
}

impl EventRows {
    pub fn new(request: &ReadRequest, namespace: String) -> Result<Self> {
        let content = |name: &str| {
            Ok(match name {
                "_id" => Content::Id,
                "doc" | "$doc" => Content::Document,
                "$op" => Content::Op,
                "$before" => Content::Before,
                "$update_desc" => Content::UpdateDescription,
                "$key" => Content::Key,
                "$resume_token" => Content::Token,
                "$cluster_time" => Content::ClusterTime,
                "$wall_time" => Content::WallTime,
                "$ns" => Content::Namespace,
                _ => {
                    return Err(Error::new(ErrorKind::Internal, format!("a stream of documents has no column {name}")));
                }
            })
        };
        let columns = request.columns.iter().map(|column| content(&column.name)).collect::<Result<_>>()?;
        Ok(Self::of(columns, namespace))
    }

    fn of(columns: Vec<Content>, namespace: String) -> Self {
        let (row, id, page, page_rows, full_pages) = Default::default();
        Self { columns, namespace, row, id, page, page_rows, full_pages }
    }

    /// Another for the same columns, with no rows.
    pub(super) fn fork(&self) -> Self {
        Self::of(self.columns.clone(), self.namespace.clone())
    }

    pub(super) fn wants(&self, content: Content) -> bool {
        self.columns.contains(&content)
    }

    pub fn push(&mut self, event: &Event<'_>) -> Result<()> {
        fn cell<T>(row: &mut RowWriter, value: Option<T>, write: impl FnOnce(&mut RowWriter, T)) {
            match value {
                Some(value) => write(row, value),
                None => row.null(),
            }
        }
        let id = || event.key.or(event.document).and_then(|holder| holder.get("_id"));
        let row = &mut self.row;
        for column in &self.columns {
            match column {
                Content::Id => {
                    self.id.clear();
                    let written = id().map(|id| write_id_text(id, &mut self.id)).transpose();
                    cell(row, written.map_err(|_| malformed("_id"))?.map(|()| self.id.as_str()), RowWriter::text);
                }
                Content::Key if event.key.is_none() => {
                    cell(row, id().map(id_document).as_deref().map(Value::document), RowWriter::json);
                }
                Content::Key => cell(row, event.key, RowWriter::json),
                Content::Document => cell(row, event.document, RowWriter::json),
                Content::Before => cell(row, event.before, RowWriter::json),
                Content::UpdateDescription => cell(row, event.update_description, RowWriter::json),
                Content::Op => row.text(event.op),
                Content::Token => cell(row, event.token, RowWriter::text),
                Content::ClusterTime => cell(row, event.cluster_time.map(|time| time.0 as i64), RowWriter::integer),
                Content::WallTime => {
                    cell(row, event.wall_millis.map(|millis| millis.saturating_mul(1000)), RowWriter::timestamp_micros);
                }
                Content::Namespace => row.text(&self.namespace),
            }
        }
        row.finish_into(&mut self.page, &[]);
        self.page_rows += 1;
        if self.page_rows == PAGE_ROWS || self.page.size_bytes() >= PAGE_BYTES {
            let bytes = self.page.size_bytes();
            self.end_page();
            self.page.reserve(bytes.min(PAGE_BYTES) + PAGE_BYTES / 16);
        }
        Ok(())
    }

    fn end_page(&mut self) {
        self.page_rows = 0;
        self.full_pages.push(EventPage { rows: self.page.take(), ..EventPage::default() });
    }

    /// The rows since the last call, in pages that have no `end`.
    pub fn take(&mut self) -> Vec<EventPage> {
        if !self.page.is_empty() {
            self.end_page();
        }
        std::mem::take(&mut self.full_pages)
    }
}
