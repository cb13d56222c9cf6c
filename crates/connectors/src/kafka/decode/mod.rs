//! Messages as typed rows.
//!
//! Every declared column is decoded, whichever a statement selects, so that all statements agree on what fits.

mod csv;
mod format;
mod json;
mod text;

use std::borrow::Cow;

use tailwater_model::events::{EventPage, Exception};
use tailwater_model::{Column, ColumnType, Error, ErrorKind, Origin, Result, RowBatchBuilder, UnixMillis};
use tailwater_row::{RowWriter, cells};

pub(super) use self::format::Format;
use self::format::Kind;
use super::chunk::{Chunk, Record};

/// How much of a skipped message is kept.
const EXCEPTION_BYTES: usize = 16 << 10;

pub(super) struct Decoder {
    topic: String,
    format: Format,
    columns: Vec<Column>,
    outputs: Vec<Output>,
    /// Whether the outputs are the declared columns in order, then only pseudo-columns.
    whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Column(usize),
    Offset,
    Partition,
    Timestamp,
}

/// Buffers that the messages of a chunk share.
#[derive(Default)]
struct Scratch {
    declared: RowWriter,
    members: json::Members,
    unescaped: String,
}

impl Decoder {
    pub fn new(origin: &Origin, requested: &[Column]) -> Result<Self> {
        let output = |wanted: &Column| match wanted.name.as_str() {
            "$offset" => Ok(Output::Offset),
            "$partition_id" => Ok(Output::Partition),
            "$timestamp" => Ok(Output::Timestamp),
            name => (origin.columns.iter().position(|column| column.name == name).map(Output::Column))
                .ok_or_else(|| Error::new(ErrorKind::Internal, format!("the stream has no column {name}"))),
        };
        let outputs = requested.iter().map(output).collect::<Result<Vec<_>>>()?;
        let whole = outputs.split_at_checked(origin.columns.len()).is_some_and(|(declared, rest)| {
            declared.iter().enumerate().all(|(index, output)| *output == Output::Column(index))
                && !rest.iter().any(|output| matches!(output, Output::Column(_)))
        });
        let (topic, columns) = (origin.object.clone(), origin.columns.clone());
        Ok(Self { topic, format: Format::of(&origin.options)?, columns, outputs, whole })
    }

    pub fn decode(&self, chunk: &Chunk) -> Result<EventPage> {
        let (mut rows, mut skipped) = (RowBatchBuilder::default(), Vec::new());
        let (mut scratch, mut projected) = (Scratch::default(), RowWriter::default());
        rows.reserve(chunk.size_bytes());
        for (record, payload) in chunk.iter() {
            scratch.declared.clear();
            if let Err(error) = self.write_declared(payload, &mut scratch) {
                skipped.push(self.skip(record, payload, error)?);
            } else if self.whole {
                let pseudo_columns = &self.outputs[self.columns.len()..];
                pseudo_columns.iter().for_each(|output| output.write(record, &[], &mut scratch.declared));
                scratch.declared.finish_into(&mut rows, &[]);
            } else {
                self.outputs.iter().for_each(|output| output.write(record, scratch.declared.bytes(), &mut projected));
                projected.finish_into(&mut rows, &[]);
            }
        }
        Ok(EventPage { rows: rows.take(), skipped, end: None })
    }

    fn write_declared(&self, payload: Option<&[u8]>, scratch: &mut Scratch) -> Result<()> {
        let Some(payload) = payload else {
            let nulls = self.columns.iter().try_for_each(|column| write_null(column, &mut scratch.declared));
            return nulls.map_err(|error| error.context("it is a tombstone"));
        };
        match self.format.kind {
            Kind::Binary => scratch.declared.bytea(payload),
            Kind::RawText => scratch.declared.text(text::without_line_end(&text::of(payload)?)),
            Kind::Csv => self.write_csv(text::of(payload)?.trim_matches(['\r', '\n']), scratch)?,
            Kind::Json => self.write_json(&text::of(json::without_framing(payload)?)?, scratch)?,
        }
        Ok(())
    }

    /// Writes a value that a message gives as text. Only text can be blank: for other types that is NULL.
    fn write_value(&self, column: &Column, value: &str, row: &mut RowWriter) -> Result<()> {
        let is_time = matches!(column.column_type, ColumnType::Timestamp | ColumnType::TimestampTz);
        let written = match &column.column_type {
            ColumnType::Text => {
                row.text(value);
                Ok(())
            }
            ColumnType::Bytea => row.parse(&ColumnType::Bytea, value),
            _ if value.trim_ascii().is_empty() => return write_null(column, row),
            _ if is_time && format::is_count(value) => {
                self.format.micros(value).map(|micros| row.timestamp_micros(micros))
            }
            other => row.parse(other, value),
        };
        written.map_err(|error| error.context(format_args!("column {}", column.name)))
    }

    /// The record of a message that does not fit, or else the error that ends the read.
    fn skip(&self, record: &Record, payload: Option<&[u8]>, error: Error) -> Result<Exception> {
        let Record { partition, offset, .. } = record;
        if !self.format.skips {
            let ways = format!(
                "To pass over it, run ALTER STREAM … SET PARTITION {partition} OFFSET {} once those before it are \
                 read, or use a stream with ON_ERROR = 'skip'",
                offset + 1
            );
            let hint = error.hint.as_ref().map_or_else(|| ways.clone(), |hint| format!("{hint}. {ways}"));
            let place = format!("the message at partition {partition}, offset {offset} of topic {}", self.topic);
            return Err(Error { kind: ErrorKind::BadValue, ..error }.context(place).with_hint(hint));
        }
        let kept =
            |payload: &[u8]| Cow::into_owned(String::from_utf8_lossy(&payload[..payload.len().min(EXCEPTION_BYTES)]));
        Ok(Exception {
            origin: String::new(),
            at: UnixMillis::now(),
            object: self.topic.clone(),
            position: format!("partition {partition}, offset {offset}"),
            error: error.to_string(),
            data: payload.map(kept),
        })
    }
}

impl Output {
    fn write(self, record: &Record, declared: &[u8], row: &mut RowWriter) {
        match self {
            Self::Column(index) => cells(declared).nth(index).into_iter().for_each(|cell| row.cell(cell)),
            Self::Offset => row.integer(record.offset),
            Self::Partition => row.integer(record.partition.into()),
            Self::Timestamp => {
                match record.timestamp_millis.and_then(|millis| format::in_range(millis.checked_mul(1000)?)) {
                    Some(micros) => row.timestamp_micros(micros),
                    None => row.null(),
                }
            }
        }
    }
}

fn write_null(column: &Column, row: &mut RowWriter) -> Result<()> {
    if column.not_null {
        return Err(misfit(format!("column {} is NOT NULL and has no value", column.name)));
    }
    row.null();
    Ok(())
}

fn misfit(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::BadValue, message)
}
