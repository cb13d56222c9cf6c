//! Arrays as Postgres writes them, `{1,NULL,"a b"}`, and as JSON does.

use std::borrow::Cow;

use serde_json::value::RawValue;
use tailwater_model::{ColumnType, Error, Result};

use crate::cell::VERBATIM;
use crate::{RowWriter, bad_value};

/// As in Postgres.
const MAX_DIMENSIONS: usize = 6;

pub(super) fn parse(row: &mut RowWriter, element_type: &ColumnType, word: &str) -> Result<()> {
    let (bounds, braces) = match word.split_once('=') {
        Some((bounds, braces))
            if bounds.ends_with(']') && bounds.bytes().all(|byte| b"[]:-0123456789".contains(&byte)) =>
        {
            (bounds, braces)
        }
        _ if word.starts_with('[') => return json(row, element_type, word),
        _ => ("", word),
    };
    let start = row.bytes().len();
    let mut parser = Parser { rest: braces, row, fits_type: bounds.is_empty() };
    parser.array(element_type, 1)?;
    if !parser.rest.is_empty() {
        return Err(malformed());
    }
    if !parser.fits_type {
        row.truncate(start);
        row.tagged(VERBATIM, word.as_bytes());
    }
    Ok(())
}

fn malformed() -> Error {
    bad_value("not a valid array").with_hint("Write it as {1,2,3} or [1,2,3]")
}

fn json(row: &mut RowWriter, element_type: &ColumnType, text: &str) -> Result<()> {
    row.begin_array();
    for element in serde_json::from_str::<Vec<&RawValue>>(text).map_err(|_| malformed())? {
        match element.get() {
            "null" => row.null(),
            string if string.starts_with('"') && *element_type != ColumnType::Json => {
                row.parse(element_type, &serde_json::from_str::<String>(string).map_err(|_| malformed())?)?;
            }
            other => row.parse(element_type, other)?,
        }
    }
    row.end_array();
    Ok(())
}

struct Parser<'a> {
    rest: &'a str,
    row: &'a mut RowWriter,
    /// Whether it counts from 1, and has as many dimensions as its type.
    fits_type: bool,
}

impl<'a> Parser<'a> {
    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn array(&mut self, element_type: &ColumnType, dimension: usize) -> Result<()> {
        if dimension > MAX_DIMENSIONS || !self.take('{') {
            return Err(malformed());
        }
        self.row.begin_array();
        let mut more = !self.take('}');
        while more {
            self.element(element_type, dimension)?;
            more = self.take(',');
            if !more && !self.take('}') {
                return Err(malformed());
            }
        }
        self.row.end_array();
        Ok(())
    }

    fn element(&mut self, element_type: &ColumnType, dimension: usize) -> Result<()> {
        let is_quoted = self.take('"');
        if !is_quoted && self.rest.starts_with('{') {
            let ColumnType::Array(inner) = element_type else {
                self.fits_type = false;
                return self.array(element_type, dimension + 1);
            };
            return self.array(inner, dimension + 1);
        }
        let text = if is_quoted { self.quoted() } else { self.bare() }.ok_or_else(malformed)?;
        if !is_quoted && text.eq_ignore_ascii_case("null") {
            self.row.null();
            return Ok(());
        }
        let mut scalar_type = element_type;
        while let ColumnType::Array(inner) = scalar_type {
            (scalar_type, self.fits_type) = (inner, false);
        }
        self.row.parse(scalar_type, &text)
    }

    fn bare(&mut self) -> Option<Cow<'a, str>> {
        let text;
        (text, self.rest) = self.rest.split_at(self.rest.find([',', '}', '{', '"', '\\'])?);
        (!text.is_empty()).then(|| text.trim_ascii_end().into())
    }

    fn quoted(&mut self) -> Option<Cow<'a, str>> {
        let mut text = Cow::Borrowed("");
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find(['"', '\\'])?);
            text += plain;
            let mut characters = rest.chars();
            let is_end = characters.next()? == '"';
            if !is_end {
                text.to_mut().push(characters.next()?);
            }
            self.rest = characters.as_str();
            if is_end {
                return Some(text);
            }
        }
    }
}
