//! JSON text as BSON, with field order and repeated names kept.

use super::{string, wrapper};
use crate::build::{Length, begin_array_element};
use crate::value::deeper;
use crate::{Decimal, Number, Value, tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid JSON: expected {expected} at byte {offset}")]
pub struct InvalidJson {
    pub expected: &'static str,
    pub offset: usize,
}

/// Appends the value of relaxed or canonical Extended JSON, and returns it. An object that only resembles a wrapper,
/// such as `{"$oid": 1}`, stays an object, as does one whose `$` is written as an escape.
pub fn parse_json<'a>(text: &str, out: &'a mut Vec<u8>) -> Result<Value<'a>, InvalidJson> {
    parse(text, Dialect::Extended, out)
}

/// As [`parse_json`], but every object stays an object.
pub(crate) fn parse_plain_json<'a>(text: &str, out: &'a mut Vec<u8>) -> Result<Value<'a>, InvalidJson> {
    parse(text, Dialect::Plain, out)
}

/// For JSON that has nothing to do with BSON: every object stays an object, and no number is rounded. One that no
/// double prints as becomes a decimal, and one that no decimal holds is an error.
pub fn parse_exact_json<'a>(text: &str, out: &'a mut Vec<u8>) -> Result<Value<'a>, InvalidJson> {
    parse(text, Dialect::Exact, out)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Extended,
    Plain,
    Exact,
}

fn parse<'a>(text: &str, dialect: Dialect, out: &'a mut Vec<u8>) -> Result<Value<'a>, InvalidJson> {
    let start = out.len();
    let rest = text.strip_prefix('\u{FEFF}').unwrap_or(text).as_bytes();
    let mut parser = Parser { rest, out, dialect, unwrapped: Vec::new() };
    match parser.whole_text() {
        Ok(tag) => Ok(Value { tag, bytes: &out[start..] }),
        Err(expected) => {
            let offset = text.len() - parser.rest.len();
            out.truncate(start);
            Err(InvalidJson { expected, offset })
        }
    }
}

/// The type of the payload that was appended, or what was expected at the place where the parser stands.
type Parsed = Result<u8, &'static str>;

struct Parser<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    dialect: Dialect,
    unwrapped: Vec<u8>,
}

impl Parser<'_> {
    fn whole_text(&mut self) -> Parsed {
        let tag = self.value(0)?;
        self.skip_space();
        if self.rest.is_empty() { Ok(tag) } else { Err("the end of the text") }
    }

    fn value(&mut self, depth: usize) -> Parsed {
        let inside = deeper(depth).map_err(|_| "no more than 256 levels of nesting");
        if self.take(b"{") {
            self.object(inside?)
        } else if self.take(b"[") {
            self.array(inside?)
        } else {
            self.scalar()
        }
    }

    fn object(&mut self, depth: usize) -> Parsed {
        let start = self.out.len();
        let length = Length::reserve(self.out);
        let mut may_be_wrapper = self.dialect == Dialect::Extended;
        let mut more = !self.take(b"}");
        while more {
            if !self.take(b"\"") {
                return Err("a field name in double quotes");
            }
            may_be_wrapper &= self.rest.starts_with(b"$");
            let tag_at = self.name()?;
            self.out[tag_at] = self.value(depth)?;
            more = self.more(b"}").ok_or("',' or '}'")?;
        }
        length.end_document(self.out);
        Ok(may_be_wrapper.then(|| self.unwrap(start)).flatten().unwrap_or(tag::DOCUMENT))
    }

    /// Starts an element, and returns the position of its type byte.
    fn name(&mut self) -> Result<usize, &'static str> {
        let tag_at = self.out.len();
        self.out.push(0);
        string::unescape(&mut self.rest, self.out)?;
        if self.out[tag_at + 1..].contains(&0) {
            return Err("a field name without \\u0000");
        }
        self.out.push(0);
        if self.take(b":") { Ok(tag_at) } else { Err("':'") }
    }

    /// Replaces the object at `start` with the value that it wraps, if it is a wrapper.
    fn unwrap(&mut self, start: usize) -> Option<u8> {
        self.unwrapped.clear();
        let tag = wrapper::unwrap(Value::document(&self.out[start..]), &mut self.unwrapped)?;
        self.out.truncate(start);
        self.out.extend_from_slice(&self.unwrapped);
        Some(tag)
    }

    fn array(&mut self, depth: usize) -> Parsed {
        let length = Length::reserve(self.out);
        let mut index = 0;
        let mut more = !self.take(b"]");
        while more {
            let tag_at = begin_array_element(index, self.out);
            self.out[tag_at] = self.value(depth)?;
            index += 1;
            more = self.more(b"]").ok_or("',' or ']'")?;
        }
        length.end_document(self.out);
        Ok(tag::ARRAY)
    }

    fn scalar(&mut self) -> Parsed {
        if self.take(b"\"") {
            let length = Length::reserve(self.out);
            string::unescape(&mut self.rest, self.out)?;
            length.end_string(self.out);
            Ok(tag::STRING)
        } else if self.take(b"true") {
            self.emit(tag::BOOLEAN, &[1])
        } else if self.take(b"false") {
            self.emit(tag::BOOLEAN, &[0])
        } else if self.take(b"null") {
            Ok(tag::NULL)
        } else {
            self.number()
        }
    }

    /// The smallest integer type that holds a number with no point or exponent, and otherwise a double.
    fn number(&mut self) -> Parsed {
        let rest = skip_number(self.rest).ok_or("a value")?;
        let text = str::from_utf8(&self.rest[..self.rest.len() - rest.len()]).unwrap_or_default();
        let parsed = if let Ok(int) = text.parse::<i32>() {
            self.emit(tag::INT32, &int.to_le_bytes())
        } else if let Ok(long) = text.parse::<i64>() {
            self.emit(tag::INT64, &long.to_le_bytes())
        } else {
            let double = text.parse::<f64>().ok().filter(|double| double.is_finite());
            if self.dialect == Dialect::Exact && !double.is_some_and(|double| prints_as(double, text)) {
                let bits = Decimal::parse(text).and_then(Decimal::to_bits);
                self.emit(tag::DECIMAL, &bits.ok_or("a number of at most 34 digits")?.to_le_bytes())
            } else {
                self.emit(tag::DOUBLE, &double.ok_or("a number within the range of a double")?.to_le_bytes())
            }
        };
        self.rest = rest;
        parsed
    }

    fn emit(&mut self, tag: u8, payload: &[u8]) -> Parsed {
        self.out.extend_from_slice(payload);
        Ok(tag)
    }

    /// True after a comma, and false after `close`.
    fn more(&mut self, close: &[u8]) -> Option<bool> {
        if self.take(b",") { Some(true) } else { self.take(close).then_some(false) }
    }

    fn take(&mut self, token: &[u8]) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn skip_space(&mut self) {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }
}

/// Whether the double that was read from this text prints as the same number.
fn prints_as(double: f64, text: &str) -> bool {
    let printed = || Number::Double(double).to_decimal().zip(Decimal::parse(text));
    text.len() <= f64::DIGITS as usize && double.is_normal()
        || printed().is_some_and(|(printed, written)| printed.compare(written).is_eq())
}

/// What follows the JSON number that the text starts with.
fn skip_number(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = text.strip_prefix(b"0").or_else(|| skip_digits(text))?;
    if let [b'.', fraction @ ..] = rest {
        rest = skip_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => skip_digits(exponent),
        _ => Some(rest),
    }
}

fn skip_digits(text: &[u8]) -> Option<&[u8]> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (digits > 0).then(|| &text[digits..])
}
