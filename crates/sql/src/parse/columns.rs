//! Lists of column definitions.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::{Column, ColumnType, Error, ErrorKind, Identifier, Result};

use super::Tokens;
use crate::error::unsupported;

/// These three are Postgres' limits.
const MAX_COLUMNS: usize = 1600;
const MAX_DIMENSIONS: usize = 6;
const MAX_PRECISION: i64 = 1000;
/// Bits of a `FLOAT(n)` that a real holds.
const REAL_BITS: i64 = 24;

/// A name that starts with another comes before it.
const TYPE_NAMES: [(&[&str], ColumnType); 16] = [
    (&["BOOLEAN", "BOOL"], ColumnType::Boolean),
    (&["SMALLINT", "INT2"], ColumnType::SmallInt),
    (&["INTEGER", "INT", "INT4"], ColumnType::Integer),
    (&["BIGINT", "INT8", "LONG"], ColumnType::BigInt),
    (&["REAL", "FLOAT4"], ColumnType::Real),
    (&["DOUBLE PRECISION", "DOUBLE", "FLOAT8", "FLOAT"], ColumnType::Double),
    (&["NUMERIC", "DECIMAL", "DEC"], ColumnType::Numeric(None)),
    (
        &["TEXT", "VARCHAR", "CHARACTER VARYING", "CHAR VARYING", "CHARACTER", "CHAR", "BPCHAR", "STRING"],
        ColumnType::Text,
    ),
    (&["BYTEA", "BYTES", "VARBINARY", "BINARY", "BLOB"], ColumnType::Bytea),
    (&["DATE"], ColumnType::Date),
    (&["TIME"], ColumnType::Time),
    (&["TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"], ColumnType::Timestamp),
    (&["TIMESTAMPTZ"], ColumnType::TimestampTz),
    (&["INTERVAL"], ColumnType::Interval),
    (&["UUID"], ColumnType::Uuid),
    (&["JSON", "JSONB"], ColumnType::Json),
];

const CONSTRAINTS: [&str; 7] = ["DEFAULT", "UNIQUE", "CHECK", "REFERENCES", "FOREIGN KEY", "GENERATED", "COLLATE"];

/// Reads from after the opening parenthesis to past the closing one. Returns the columns and the primary key.
pub(crate) fn column_list(tokens: &mut Tokens) -> Result<(Vec<Column>, Vec<String>)> {
    let (mut columns, mut keys) = (Vec::new(), Vec::new());
    loop {
        let is_named = tokens.take("CONSTRAINT") && tokens.name().map(|_| true)?;
        if tokens.take("PRIMARY KEY") {
            keys.push(names(tokens)?);
            tokens.take("NOT ENFORCED");
        } else if is_named || *tokens.peek(1) == Token::LParen || tokens.peek_word().as_deref() == Some("FOREIGN") {
            refuse_constraint(tokens)?;
            return Err(tokens.expected(if is_named { "PRIMARY KEY" } else { "a column's name and type" }));
        } else {
            columns.push(column(tokens, &mut keys)?);
        }
        if !tokens.take_sign(&Token::Comma) {
            tokens.expect_sign(&Token::RParen)?;
            return checked(columns, keys);
        }
    }
}

fn column(tokens: &mut Tokens, keys: &mut Vec<Vec<String>>) -> Result<Column> {
    let mut column = Column::new(tokens.name()?, column_type(tokens, 0)?);
    while let Some(constraint) = tokens.take_any(&["NOT NULL", "NULL", "PRIMARY KEY"]) {
        column.not_null |= constraint == "NOT NULL";
        if constraint == "PRIMARY KEY" {
            keys.push(vec![column.name.clone()]);
            tokens.take("NOT ENFORCED");
        }
    }
    refuse_constraint(tokens).map(|()| column)
}

fn refuse_constraint(tokens: &mut Tokens) -> Result<()> {
    let refusal = |name| unsupported(name).with_hint("A column takes only NOT NULL and PRIMARY KEY");
    tokens.take_any(&CONSTRAINTS).map(refusal).map_or(Ok(()), Err)
}

fn names(tokens: &mut Tokens) -> Result<Vec<String>> {
    tokens.expect_sign(&Token::LParen)?;
    let mut names = vec![tokens.name()?];
    while tokens.take_sign(&Token::Comma) {
        names.push(tokens.name()?);
    }
    tokens.expect_sign(&Token::RParen).map(|()| names)
}

/// `outer` is how many arrays it is written inside.
fn column_type(tokens: &mut Tokens, outer: usize) -> Result<ColumnType> {
    let too_deep = || Error::new(ErrorKind::LimitExceeded, format!("an array has at most {MAX_DIMENSIONS} dimensions"));
    if tokens.take("ARRAY") {
        tokens.expect_sign(&Token::LParen)?;
        let element = if outer < MAX_DIMENSIONS { column_type(tokens, outer + 1)? } else { return Err(too_deep()) };
        return tokens.expect_sign(&Token::RParen).map(|()| ColumnType::Array(Box::new(element)));
    }
    let (mut found, mut dimensions) = (scalar_type(tokens)?, outer);
    loop {
        let is_worded = tokens.take("ARRAY");
        if tokens.take_sign(&Token::LBracket) {
            // As in Postgres, a length is only a remark.
            if matches!(tokens.peek(0), Token::Number(..)) {
                tokens.value()?;
            }
            tokens.expect_sign(&Token::RBracket)?;
        } else if !is_worded {
            return Ok(found);
        }
        (found, dimensions) = (ColumnType::Array(Box::new(found)), dimensions + 1);
        if dimensions > MAX_DIMENSIONS {
            return Err(too_deep());
        }
    }
}

fn scalar_type(tokens: &mut Tokens) -> Result<ColumnType> {
    let Some((_, named)) = TYPE_NAMES.iter().find(|(names, _)| tokens.take_any(names).is_some()) else {
        let hint = "The types are BOOLEAN, SMALLINT, INTEGER, BIGINT, REAL, DOUBLE PRECISION, NUMERIC, TEXT, BYTEA, \
                    DATE, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL, UUID, JSON, and arrays of those";
        return Err(tokens.expected("a type").with_hint(hint));
    };
    let mut found = named.clone();
    if tokens.take_sign(&Token::LParen) {
        match named {
            ColumnType::Numeric(_) => {
                let precision = number(tokens, "a precision", 1..=MAX_PRECISION)?;
                let has_scale = tokens.take_sign(&Token::Comma);
                let scale = if has_scale { number(tokens, "a scale", -MAX_PRECISION..=MAX_PRECISION)? } else { 0 };
                found = ColumnType::Numeric(Some((precision as u16, scale as i16)));
            }
            ColumnType::Double => {
                let is_real = number(tokens, "a precision", 1..=53)? <= REAL_BITS;
                found = if is_real { ColumnType::Real } else { ColumnType::Double };
            }
            // A value is kept whole, whatever length or precision is declared.
            _ => _ = number(tokens, "a length", 0..=i32::MAX.into())?,
        }
        tokens.expect_sign(&Token::RParen)?;
    }
    let has_clock = matches!(found, ColumnType::Time | ColumnType::Timestamp);
    match has_clock && !tokens.take("WITHOUT TIME ZONE") && tokens.take("WITH TIME ZONE") {
        true if found == ColumnType::Time => Err(unsupported("TIME WITH TIME ZONE").with_hint("Declare it as TEXT")),
        true => Ok(ColumnType::TimestampTz),
        false => Ok(found),
    }
}

fn number(tokens: &mut Tokens, what: &str, range: RangeInclusive<i64>) -> Result<i64> {
    let wrong = tokens.expected(&format!("{what} from {} to {}", range.start(), range.end()));
    tokens.value().ok().and_then(|text| text.parse().ok()).filter(|number| range.contains(number)).ok_or(wrong)
}

fn checked(columns: Vec<Column>, mut keys: Vec<Vec<String>>) -> Result<(Vec<Column>, Vec<String>)> {
    if columns.len() > MAX_COLUMNS {
        return Err(Error::new(ErrorKind::LimitExceeded, format!("a table has at most {MAX_COLUMNS} columns")));
    }
    let invalid = |message: String| Err(Error::new(ErrorKind::Invalid, message));
    let mut unused = HashSet::new();
    if let Some(repeated) = columns.iter().find(|column| !unused.insert(&column.name)) {
        return invalid(format!("column {} is declared twice", Identifier(&repeated.name)));
    }
    let key = keys.pop().unwrap_or_default();
    if !keys.is_empty() {
        return invalid("there is more than one primary key: write a compound one as PRIMARY KEY (a, b)".to_owned());
    }
    if let Some(name) = key.iter().find(|name| !unused.remove(name)) {
        let is_declared = columns.iter().any(|column| column.name == *name);
        let fault = if is_declared { " twice" } else { ", which is not a column" };
        return invalid(format!("the primary key names {}{fault}", Identifier(name)));
    }
    Ok((columns, key))
}
