//! The bare text of a scalar, as `JSON_VALUE` gives it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::value::{Parts, UUID, binary_data};
use crate::{Malformed, Value, date};

/// Appends a scalar's text with no quotes or wrapper. Returns false, and appends nothing, for null, documents, arrays
/// and the BSON types that have several parts or none: regular expressions, timestamps, MinKey and the like.
pub fn write_scalar_text(value: Value<'_>, out: &mut String) -> Result<bool, Malformed> {
    match value.parts()? {
        Parts::String(text) | Parts::Symbol(text) | Parts::Code(text) => match str::from_utf8(text) {
            // The lossy conversion is several times slower, on valid text too.
            Ok(text) => out.push_str(text),
            Err(_) => out.push_str(&String::from_utf8_lossy(text)),
        },
        Parts::Number(number) => number.write(out),
        Parts::Boolean(truth) => out.push_str(if truth { "true" } else { "false" }),
        Parts::ObjectId(id) => write_hex(id, out),
        Parts::Date(millis) => date::write_iso(millis, out),
        Parts::Binary { subtype, payload } => match (subtype, payload.try_into()) {
            (UUID, Ok(uuid)) => out.extend(uuid_digits(uuid).map(char::from)),
            _ => BASE64_STANDARD.encode_string(binary_data(subtype, payload).unwrap_or(payload), out),
        },
        _ => return Ok(false),
    }
    Ok(true)
}

pub(super) fn write_hex(bytes: &[u8], out: &mut String) {
    out.reserve(bytes.len() * 2);
    // The mask tells the compiler that each character is one byte.
    hex_digits(bytes).for_each(|digit| out.push(char::from(digit & 0x7F)));
}

pub(crate) fn hex_digits(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]).map(|nibble| b"0123456789abcdef"[usize::from(nibble)])
}

pub(crate) fn uuid_digits(uuid: &[u8; 16]) -> impl Iterator<Item = u8> {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].into_iter();
    groups.flat_map(|group| std::iter::once(b'-').chain(hex_digits(&uuid[group]))).skip(1)
}
