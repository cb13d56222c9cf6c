//! Turns an object such as `{"$oid": "…"}`, once it is read as a document, into the value that it stands for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::build::{Length, push_binary, push_c_string};
use crate::date::{NANOS_PER_MILLI, parse_timestamp_nanos};
use crate::value::{OLD_BINARY, UUID};
use crate::{Value, decimal, tag};

/// How a key spells the old binary subtype when the inner length is wrong and the whole payload is shown.
pub(super) const UNFRAMED_OLD_BINARY: &str = "002";

const RESERVED: [&str; 17] = [
    "$binary",
    "$code",
    "$date",
    "$dbPointer",
    "$maxKey",
    "$minKey",
    "$numberDecimal",
    "$numberDouble",
    "$numberInt",
    "$numberLong",
    "$oid",
    "$regularExpression",
    "$scope",
    "$symbol",
    "$timestamp",
    "$undefined",
    "$uuid",
];

/// Whether an object with a field of this name may be a wrapper.
pub(super) fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"$") && RESERVED.iter().any(|reserved| reserved.as_bytes() == name)
}

/// Appends the payload and returns the type, or `None` if the object is not exactly a wrapper.
pub(super) fn unwrap(object: Value<'_>, out: &mut Vec<u8>) -> Option<u8> {
    if let Some((code, scope)) = pair(object, "$code", "$scope") {
        let length = Length::reserve(out);
        out.extend_from_slice(payload(code, tag::STRING)?);
        out.extend_from_slice(payload(scope, tag::DOCUMENT)?);
        length.end_inclusive(out);
        return Some(tag::CODE_WITH_SCOPE);
    }
    let mut fields = object.fields();
    let (Some(Ok((name, value))), None) = (fields.next(), fields.next()) else { return None };
    let mut emit = |tag: u8, bytes: &[u8]| {
        out.extend_from_slice(bytes);
        Some(tag)
    };
    match name {
        b"$oid" => emit(tag::OBJECT_ID, &parse_hex::<12>(value.as_str()?.chars())?),
        b"$numberInt" => emit(tag::INT32, &value.as_str()?.parse::<i32>().ok()?.to_le_bytes()),
        b"$numberLong" => emit(tag::INT64, &value.as_str()?.parse::<i64>().ok()?.to_le_bytes()),
        b"$numberDouble" => emit(tag::DOUBLE, &value.as_str()?.parse::<f64>().ok()?.to_le_bytes()),
        b"$numberDecimal" => emit(tag::DECIMAL, &decimal::parse_bits(value.as_str()?)?.to_le_bytes()),
        b"$date" => emit(tag::DATE, &value.as_i64().or_else(|| date_millis(value.as_str()?))?.to_le_bytes()),
        b"$symbol" => emit(tag::SYMBOL, payload(value, tag::STRING)?),
        b"$code" => emit(tag::CODE, payload(value, tag::STRING)?),
        b"$undefined" => value.as_bool()?.then_some(tag::UNDEFINED),
        b"$minKey" => (value.as_i64()? == 1).then_some(tag::MIN_KEY),
        b"$maxKey" => (value.as_i64()? == 1).then_some(tag::MAX_KEY),
        b"$timestamp" => {
            let (seconds, increment) = pair(value, "t", "i")?;
            emit(tag::TIMESTAMP, &u32::try_from(increment.as_i64()?).ok()?.to_le_bytes());
            emit(tag::TIMESTAMP, &u32::try_from(seconds.as_i64()?).ok()?.to_le_bytes())
        }
        b"$dbPointer" => {
            let (namespace, id) = pair(value, "$ref", "$id")?;
            emit(tag::DB_POINTER, payload(namespace, tag::STRING)?);
            emit(tag::DB_POINTER, payload(id, tag::OBJECT_ID)?)
        }
        b"$regularExpression" => {
            let (pattern, flags) = pair(value, "pattern", "options")?;
            for text in [pattern, flags] {
                push_c_string(text.as_str_bytes().filter(|text| !text.contains(&0))?, out);
            }
            Some(tag::REGEX)
        }
        b"$uuid" => {
            push_binary(UUID, &parse_hex::<16>(value.as_str()?.chars().filter(|&digit| digit != '-'))?, out);
            Some(tag::BINARY)
        }
        b"$binary" => unwrap_binary(value, out),
        _ => None,
    }
}

fn unwrap_binary(value: Value<'_>, out: &mut Vec<u8>) -> Option<u8> {
    let (base64, subtype_text) = pair(value, "base64", "subType")?;
    let subtype_text = subtype_text.as_str()?;
    let subtype = u8::from_str_radix(subtype_text, 16).ok()?;
    let mut payload = BASE64_STANDARD.decode(base64.as_str()?).ok()?;
    if subtype == OLD_BINARY && subtype_text != UNFRAMED_OLD_BINARY {
        payload.splice(..0, (payload.len() as u32).to_le_bytes());
    }
    push_binary(subtype, &payload, out);
    Some(tag::BINARY)
}

/// The values of an object that has just these two fields, in either order.
fn pair<'a>(object: Value<'a>, first: &str, second: &str) -> Option<(Value<'a>, Value<'a>)> {
    object.get(first).zip(object.get(second)).filter(|_| object.fields().count() == 2)
}

fn payload(value: Value<'_>, tag: u8) -> Option<&[u8]> {
    (value.tag == tag).then_some(value.bytes)
}

fn date_millis(text: &str) -> Option<i64> {
    parse_timestamp_nanos(text)?.div_euclid(NANOS_PER_MILLI).try_into().ok()
}

fn parse_hex<const N: usize>(mut digits: impl Iterator<Item = char>) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    for byte in &mut bytes {
        *byte = (digits.next()?.to_digit(16)? << 4 | digits.next()?.to_digit(16)?) as u8;
    }
    digits.next().is_none().then_some(bytes)
}
