//! One CSV record a message, by position.
//!
//! The `csv` crates guess at an unclosed quote, and do not tell `""`, which is empty text, from nothing, which is NULL.

use tailwater_model::{Error, Result};

use super::{Decoder, Scratch, misfit, write_null};

impl Decoder {
    pub(super) fn write_csv(&self, record: &str, scratch: &mut Scratch) -> Result<()> {
        let Scratch { declared: row, unescaped, .. } = scratch;
        let mut fields = Fields { rest: Some(record), delimiter: self.format.delimiter };
        let mut outcome = Ok(());
        let mut count = 0;
        while let Some(field) = fields.next(unescaped)? {
            match (self.columns.get(count), field) {
                // Some producers end a record with a delimiter.
                (None, None) if fields.rest.is_none() && count == self.columns.len() => break,
                (Some(column), None) if outcome.is_ok() => outcome = write_null(column, row),
                (Some(column), Some(value)) if outcome.is_ok() => outcome = self.write_value(column, value, row),
                _ => {}
            }
            count += 1;
        }
        // A wrong count is the likelier cause of a value that does not fit.
        if count == self.columns.len() { outcome } else { Err(self.wrong_count(record, count)) }
    }

    fn wrong_count(&self, record: &str, count: usize) -> Error {
        let (fields, columns) = (if count == 1 { "field" } else { "fields" }, self.columns.len());
        let error = misfit(format!("it has {count} {fields}, and the stream has {columns} columns"));
        let fits = |sign: &char| *sign != self.format.delimiter && record.split(*sign).count() == columns;
        match [';', '\t', '|', ','].into_iter().find(fits).filter(|_| columns > 1) {
            Some(sign) => error.with_hint(format!("The stream may need DELIMITER = {sign:?}")),
            None => error,
        }
    }
}

struct Fields<'a> {
    /// `None` after the last field.
    rest: Option<&'a str>,
    delimiter: char,
}

impl<'a> Fields<'a> {
    /// The next field, which is `None` if it is empty and has no quotes.
    fn next<'b>(&mut self, unescaped: &'b mut String) -> Result<Option<Option<&'b str>>>
    where
        'a: 'b,
    {
        let Some(rest) = self.rest else { return Ok(None) };
        let delimiter = self.delimiter;
        let is_padding = |c: char| c == ' ' && delimiter != ' ';
        let (field, after) = match rest.trim_start_matches(is_padding).strip_prefix('"') {
            Some(quoted) => {
                let (field, after) = unquote(quoted, unescaped)?;
                (Some(field), after.trim_start_matches(is_padding))
            }
            None => {
                let (field, after) = rest.split_at(rest.find([delimiter, '\r', '\n']).unwrap_or(rest.len()));
                (Some(field).filter(|field| !field.is_empty()), after)
            }
        };
        self.rest = match after.strip_prefix(delimiter) {
            None if after.starts_with(['\r', '\n']) => {
                return Err(
                    misfit("it has more than one line").with_hint("A message is one CSV record, with no header")
                );
            }
            None if !after.is_empty() => {
                return Err(misfit("a quoted field has text after its closing quote")
                    .with_hint("A quote inside a field is written twice, and fields end at the stream's DELIMITER"));
            }
            rest => rest,
        };
        Ok(Some(field))
    }
}

/// A field's text from after its opening quote, and what follows its closing one.
fn unquote<'a, 'b>(mut rest: &'a str, unescaped: &'b mut String) -> Result<(&'b str, &'a str)> {
    unescaped.clear();
    loop {
        let (text, after) = rest.split_once('"').ok_or_else(|| misfit("a quoted field has no closing quote"))?;
        unescaped.push_str(text);
        let Some(more) = after.strip_prefix('"') else { return Ok((unescaped, after)) };
        unescaped.push('"');
        rest = more;
    }
}
