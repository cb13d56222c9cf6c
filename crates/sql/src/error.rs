//! Errors into DataFusion and back out of it.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use tailwater_model::{Error, ErrorKind, codec};

use crate::json;
use crate::plain::reads::READ_SEQ;

/// Between nodes DataFusion keeps only an error's text, so ours travel encoded behind this.
const CARRIED: &str = "tailwater-error:";
const MAX_MESSAGE_CHARS: usize = 600;

/// Wraps an error so that [`from_datafusion`] gives it back whole.
pub(crate) fn carry(error: Error) -> DataFusionError {
    DataFusionError::Execution(format!("{CARRIED}{}", BASE64_STANDARD_NO_PAD.encode(codec::encode(&error))))
}

pub(crate) fn refuse<T>(message: impl Into<String>, hint: impl Into<String>) -> Result<T, DataFusionError> {
    Err(carry(Error::new(ErrorKind::Invalid, message).with_hint(hint)))
}

pub(crate) fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

pub(crate) fn from_datafusion(error: DataFusionError) -> Error {
    translate(&error)
}

fn translate(error: &DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::Collection(errors) if !errors.is_empty() => translate(&errors[0]),
        DataFusionError::Execution(text) => carried(text).unwrap_or_else(|| plain(ErrorKind::BadValue, text)),
        DataFusionError::Plan(text) | DataFusionError::Configuration(text) => plain(ErrorKind::Invalid, text),
        DataFusionError::NotImplemented(text) => not_implemented(text),
        DataFusionError::SQL(cause, _) => plain(ErrorKind::Syntax, &cause.to_string()),
        DataFusionError::SchemaError(cause, _) => schema(cause),
        DataFusionError::ArrowError(cause, _) => arrow(cause),
        DataFusionError::ResourcesExhausted(_) => out_of_memory(),
        DataFusionError::IoError(cause) => Error::new(ErrorKind::Storage, format!("cannot spill a query: {cause}")),
        DataFusionError::External(cause) => match cause.downcast_ref::<tonic::Status>() {
            Some(status) => tailwater_proto::from_status(status.clone()),
            None => plain(ErrorKind::BadValue, &cause.to_string()),
        },
        // DataFusion reports some mismatches between a function and its arguments so.
        DataFusionError::Internal(text) if text.contains("received") => plain(ErrorKind::Invalid, text),
        DataFusionError::Internal(text) => plain(ErrorKind::Internal, text),
        other => plain(ErrorKind::Internal, &other.message()),
    }
}

fn carried(text: &str) -> Option<Error> {
    codec::decode(&BASE64_STANDARD_NO_PAD.decode(text.strip_prefix(CARRIED)?).ok()?).ok()
}

pub(crate) fn out_of_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "the query needs more memory than this node has for queries")
        .with_hint("Filter or select less, or raise --memory")
}

fn not_implemented(text: &str) -> Error {
    // These go on to print a whole syntax tree or plan.
    let text = if text.starts_with("Physical plan does not support") {
        "a subquery of this form is not supported in this place; write it as a join"
    } else if text.starts_with("Unsupported ast node") {
        "an expression of this form is not supported"
    } else {
        text
    };
    plain(ErrorKind::Unsupported, text)
}

fn schema(cause: &SchemaError) -> Error {
    let SchemaError::FieldNotFound { field, valid_fields } = cause else {
        return plain(ErrorKind::Invalid, &cause.to_string());
    };
    if field.name == READ_SEQ {
        return Error::new(ErrorKind::Invalid, format!("only a consuming read has the column \"{READ_SEQ}\""))
            .with_hint("Leave it out of a read with consume => false");
    }
    let error = Error::new(ErrorKind::Invalid, format!("column {} does not exist", field.quoted_flat_name()));
    let has = |wanted: &str| valid_fields.iter().find(|valid| valid.name.eq_ignore_ascii_case(wanted));
    match (has(&field.name), has("doc")) {
        (Some(similar), _) => error.with_hint(format!("Did you mean {}?", similar.quoted_flat_name())),
        (None, Some(_)) => error.with_hint(format!("A document's field is read as doc.{}", field.name)),
        (None, None) => error,
    }
}

fn arrow(cause: &ArrowError) -> Error {
    match cause {
        ArrowError::CastError(text) | ArrowError::ParseError(text) => {
            plain(ErrorKind::BadValue, text).with_hint("TRY_CAST gives NULL for a value that does not fit")
        }
        ArrowError::DivideByZero => Error::new(ErrorKind::BadValue, "division by zero"),
        other => plain(ErrorKind::BadValue, &other.to_string()),
    }
}

/// The first line of DataFusion's message, with SQL's names for types.
fn plain(kind: ErrorKind, text: &str) -> Error {
    let line = text.lines().next().unwrap_or_default();
    // A function's own complaint comes first and is internal. The summary that follows it is the useful part.
    let line = line.find("No function matches").map_or(line, |start| &line[start..]);
    // This one ends with the plan's own spelling of every group.
    let line = line
        .split_once(", currently only")
        .map_or(line, |(start, _)| start.rsplit("wildcard, ").next().unwrap_or(start));
    let mut message: String = line.trim_end_matches(['.', ' ']).chars().take(MAX_MESSAGE_CHARS).collect();
    let about_json = message.contains("LargeBinary") || message.starts_with("Unary operator");
    for (arrow, sql) in SQL_TYPE_NAMES {
        message = message.replace(arrow, sql);
    }
    if about_json {
        Error::new(ErrorKind::Invalid, message).with_hint(json::SCALAR_HINT)
    } else {
        Error::new(kind, message)
    }
}

const SQL_TYPE_NAMES: [(&str, &str); 9] = [
    ("LargeBinary", "JSON"),
    ("LargeUtf8", "TEXT"),
    ("Utf8View", "TEXT"),
    ("Utf8", "TEXT"),
    ("Float64", "DOUBLE PRECISION"),
    ("UInt64", "BIGINT UNSIGNED"),
    ("Int64", "BIGINT"),
    ("Int32", "INTEGER"),
    ("Decimal128", "NUMERIC"),
];
