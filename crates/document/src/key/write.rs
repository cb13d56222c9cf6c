use super::{SIGN_BIT, code, number};
use crate::build::{begin_element, push_c_string};
use crate::value::{Parts, deeper, split_c_string};
use crate::{Malformed, Value};

/// Appends the canonical key of an `_id`, or of any value. Values that MongoDB holds equal have the same key, no others
/// do, and keys sort in MongoDB's order.
#[inline]
pub fn write_key(id: Value<'_>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let start = out.len();
    write_value(id, 0, out).inspect_err(|_| out.truncate(start))
}

fn write_value(value: Value<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match value.parts()? {
        Parts::Number(number) => number::write(number, out),
        Parts::String(text) | Parts::Symbol(text) => write_text(code::STRING, text, out),
        Parts::ObjectId(id) => write_bytes(code::OBJECT_ID, id, out),
        Parts::Document => {
            out.push(code::DOCUMENT);
            write_fields(value, depth, out)?;
        }
        Parts::Array => {
            let depth = deeper(depth)?;
            out.push(code::ARRAY);
            for field in value.fields() {
                write_value(field?.1, depth, out)?;
            }
            out.push(code::END);
        }
        Parts::Binary { subtype, payload } => {
            out.push(code::BINARY);
            match u8::try_from(payload.len()) {
                Ok(length) if length < code::MORE => out.push(length),
                _ => write_bytes(code::MORE, &(payload.len() as u32).to_be_bytes(), out),
            }
            write_bytes(subtype, payload, out);
        }
        Parts::Boolean(truth) => out.push(if truth { code::TRUE } else { code::FALSE }),
        Parts::Date(millis) => write_bytes(code::DATE, &(millis as u64 ^ SIGN_BIT).to_be_bytes(), out),
        Parts::Timestamp(timestamp) => write_bytes(code::TIMESTAMP, &timestamp.to_be_bytes(), out),
        Parts::Regex { pattern, flags } => {
            out.push(code::REGEX);
            push_c_string(pattern, out);
            push_c_string(flags, out);
        }
        Parts::DbPointer { namespace, id } => {
            write_bytes(code::DB_POINTER, &(namespace.len() as u32).to_be_bytes(), out);
            out.extend_from_slice(namespace);
            out.extend_from_slice(id);
        }
        Parts::Code(text) => write_text(code::CODE, text, out),
        Parts::CodeWithScope { code, scope } => {
            write_text(code::CODE_WITH_SCOPE, code, out);
            write_fields(scope, depth, out)?;
        }
        Parts::Null => out.push(code::NULL),
        Parts::Undefined => out.push(code::UNDEFINED),
        Parts::MinKey => out.push(code::MIN_KEY),
        Parts::MaxKey => out.push(code::MAX_KEY),
    }
    Ok(())
}

/// MongoDB orders fields by the family of the value first, then by name, then by value.
fn write_fields(document: Value<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let depth = deeper(depth)?;
    for field in document.fields() {
        let (name, value) = field?;
        let family_at = begin_element(name, out);
        let value_at = out.len();
        write_value(value, depth, out)?;
        out[family_at] = match out[value_at] {
            code::NAN..=code::ABOVE_INTS => code::NAN,
            code::TRUE => code::FALSE,
            other => other,
        };
    }
    out.push(code::END);
    Ok(())
}

fn write_bytes(first: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(first);
    out.extend_from_slice(bytes);
}

fn write_text(code: u8, mut text: &[u8], out: &mut Vec<u8>) {
    out.push(code);
    while let Some((run, rest)) = split_c_string(text) {
        push_c_string(run, out);
        out.push(code::MORE);
        text = rest;
    }
    push_c_string(text, out);
}
