//! BSON as compact relaxed Extended JSON, with fields in stored order.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::scalar::write_hex;
use super::{string, wrapper};
use crate::value::{Parts, binary_data, deeper};
use crate::{Malformed, Number, Value, date, tag};

/// Dates from 1970 to the end of 9999 are written as text, and others as milliseconds.
const ISO_DATES: std::ops::Range<i64> = 0..253_402_300_800_000;

/// Appends the value's JSON. Invalid UTF-8 becomes U+FFFD.
pub fn write_json(value: Value<'_>, out: &mut String) -> Result<(), Malformed> {
    Writer { out, lossless: false }.write(value)
}

/// As [`write_json`], except where that prints two values alike: invalid bytes are escaped, so is the `$` of a field
/// that is named like a wrapper, and regular expression flags stay in stored order.
pub(crate) fn write_lossless_json(value: Value<'_>, out: &mut String) -> Result<(), Malformed> {
    Writer { out, lossless: true }.write(value)
}

struct Writer<'a> {
    out: &'a mut String,
    lossless: bool,
}

impl Writer<'_> {
    fn write(mut self, value: Value<'_>) -> Result<(), Malformed> {
        let start = self.out.len();
        self.value(value, 0).inspect_err(|_| self.out.truncate(start))
    }

    #[inline]
    fn value(&mut self, value: Value<'_>, depth: usize) -> Result<(), Malformed> {
        match value.parts()? {
            Parts::Document | Parts::Array => self.container(value, depth)?,
            Parts::CodeWithScope { code, scope } => {
                self.wrapped_string(r#"{"$code":"#, code, r#","$scope":"#);
                self.container(scope, depth)?;
                self.out.push('}');
            }
            Parts::String(text) => self.string(text),
            Parts::Number(number) => self.number(value.tag, number),
            Parts::Boolean(truth) => self.out.push_str(if truth { "true" } else { "false" }),
            Parts::Null => self.out.push_str("null"),
            Parts::ObjectId(id) => self.object_id(id),
            Parts::Date(millis) => self.date(millis),
            Parts::Binary { subtype, payload } => self.binary(subtype, payload),
            Parts::Timestamp(timestamp) => self.timestamp(timestamp),
            Parts::Regex { pattern, flags } => self.regex(pattern, flags),
            Parts::DbPointer { namespace, id } => {
                self.wrapped_string(r#"{"$dbPointer":{"$ref":"#, namespace, r#","$id":"#);
                self.object_id(id);
                self.out.push_str("}}");
            }
            Parts::Symbol(text) => self.wrapped_string(r#"{"$symbol":"#, text, "}"),
            Parts::Code(text) => self.wrapped_string(r#"{"$code":"#, text, "}"),
            Parts::Undefined => self.out.push_str(r#"{"$undefined":true}"#),
            Parts::MinKey => self.out.push_str(r#"{"$minKey":1}"#),
            Parts::MaxKey => self.out.push_str(r#"{"$maxKey":1}"#),
        }
        Ok(())
    }

    fn container(&mut self, container: Value<'_>, depth: usize) -> Result<(), Malformed> {
        let depth = deeper(depth)?;
        let named = container.tag == tag::DOCUMENT;
        self.out.push(if named { '{' } else { '[' });
        for (index, field) in container.fields().enumerate() {
            let (name, value) = field?;
            if index > 0 {
                self.out.push(',');
            }
            if named {
                self.name(name);
            }
            self.value(value, depth)?;
        }
        self.out.push(if named { '}' } else { ']' });
        Ok(())
    }

    #[inline]
    fn name(&mut self, mut name: &[u8]) {
        self.out.push('"');
        if self.lossless && wrapper::is_reserved(name) {
            self.out.push_str("\\u0024");
            name = &name[1..];
        }
        string::escape(name, self.lossless, self.out);
        self.out.push_str("\":");
    }

    #[inline]
    fn string(&mut self, text: &[u8]) {
        self.out.push('"');
        string::escape(text, self.lossless, self.out);
        self.out.push('"');
    }

    fn wrapped_string(&mut self, before: &str, text: &[u8], after: &str) {
        self.out.push_str(before);
        self.string(text);
        self.out.push_str(after);
    }

    #[inline]
    fn number(&mut self, tag: u8, number: Number) {
        let wrapper = match number {
            _ if tag == tag::DECIMAL => r#"{"$numberDecimal":""#,
            Number::Double(double) if !double.is_finite() => r#"{"$numberDouble":""#,
            _ => return number.write(self.out),
        };
        self.out.push_str(wrapper);
        number.write(self.out);
        self.out.push_str("\"}");
    }

    fn object_id(&mut self, id: &[u8; 12]) {
        self.out.push_str(r#"{"$oid":""#);
        write_hex(id, self.out);
        self.out.push_str("\"}");
    }

    fn date(&mut self, millis: i64) {
        if ISO_DATES.contains(&millis) {
            self.out.push_str(r#"{"$date":""#);
            date::write_iso(millis, self.out);
            self.out.push_str("\"}");
        } else {
            self.out.extend([r#"{"$date":{"$numberLong":""#, itoa::Buffer::new().format(millis), "\"}}"]);
        }
    }

    fn binary(&mut self, subtype: u8, payload: &[u8]) {
        let data = binary_data(subtype, payload);
        self.out.push_str(r#"{"$binary":{"base64":""#);
        BASE64_STANDARD.encode_string(data.unwrap_or(payload), self.out);
        self.out.push_str(r#"","subType":""#);
        if self.lossless && data.is_none() {
            self.out.push_str(wrapper::UNFRAMED_OLD_BINARY);
        } else {
            write_hex(&[subtype], self.out);
        }
        self.out.push_str("\"}}");
    }

    fn timestamp(&mut self, timestamp: u64) {
        self.out.extend([r#"{"$timestamp":{"t":"#, itoa::Buffer::new().format(timestamp >> 32)]);
        self.out.extend([r#","i":"#, itoa::Buffer::new().format(timestamp as u32), "}}"]);
    }

    fn regex(&mut self, pattern: &[u8], flags: &[u8]) {
        self.wrapped_string(r#"{"$regularExpression":{"pattern":"#, pattern, r#","options":"#);
        if self.lossless || flags.is_sorted() || !flags.is_ascii() {
            self.string(flags);
        } else {
            let mut sorted = flags.to_vec();
            sorted.sort_unstable();
            self.string(&sorted);
        }
        self.out.push_str("}}");
    }
}
