use super::{SIGN_BIT, code, number, take, take_if};
use crate::build::{Length, begin_array_element, begin_element, push_binary, push_c_string};
use crate::value::{deeper, split_c_string};
use crate::{Malformed, Value, tag};

/// Appends the one value that stands for all with this key, and returns it. A number is the first of int64, double
/// and decimal that holds it, and a symbol is a string.
pub fn read_key<'a>(mut key: &[u8], out: &'a mut Vec<u8>) -> Result<Value<'a>, Malformed> {
    let start = out.len();
    match read_value(&mut key, 0, out) {
        Ok(tag) if key.is_empty() => Ok(Value { tag, bytes: &out[start..] }),
        _ => {
            out.truncate(start);
            Err(Malformed)
        }
    }
}

fn read_value(key: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Result<u8, Malformed> {
    match take(key)? {
        [code::DOCUMENT] => read_fields(tag::DOCUMENT, key, depth, out),
        [code::ARRAY] => read_fields(tag::ARRAY, key, depth, out),
        [code::CODE_WITH_SCOPE] => {
            let length = Length::reserve(out);
            read_text(key, out)?;
            read_fields(tag::DOCUMENT, key, depth, out)?;
            length.end_inclusive(out);
            Ok(tag::CODE_WITH_SCOPE)
        }
        [first] => read_scalar(first, key, out),
    }
}

fn read_fields(tag: u8, key: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Result<u8, Malformed> {
    let depth = deeper(depth)?;
    let length = Length::reserve(out);
    let mut index = 0;
    while !take_if(key, code::END) {
        let tag_at = if tag == tag::ARRAY {
            begin_array_element(index, out)
        } else {
            let [_family] = take(key)?;
            begin_element(take_c_string(key)?, out)
        };
        out[tag_at] = read_value(key, depth, out)?;
        index += 1;
    }
    length.end_document(out);
    Ok(tag)
}

fn read_scalar(first: u8, key: &mut &[u8], out: &mut Vec<u8>) -> Result<u8, Malformed> {
    Ok(match first {
        code::NAN..=code::ABOVE_INTS => number::read(first, key, out)?,
        code::STRING => read_text(key, out).map(|()| tag::STRING)?,
        code::CODE => read_text(key, out).map(|()| tag::CODE)?,
        code::OBJECT_ID => {
            out.extend_from_slice(&take::<12>(key)?);
            tag::OBJECT_ID
        }
        code::BINARY => {
            let length = match take(key)? {
                [code::MORE] => u32::from_be_bytes(take(key)?) as usize,
                [length] => length.into(),
            };
            let [subtype] = take(key)?;
            push_binary(subtype, key.split_off(..length).ok_or(Malformed)?, out);
            tag::BINARY
        }
        code::FALSE | code::TRUE => {
            out.push((first == code::TRUE).into());
            tag::BOOLEAN
        }
        code::DATE => {
            out.extend_from_slice(&(u64::from_be_bytes(take(key)?) ^ SIGN_BIT).to_le_bytes());
            tag::DATE
        }
        code::TIMESTAMP => {
            out.extend_from_slice(&u64::from_be_bytes(take(key)?).to_le_bytes());
            tag::TIMESTAMP
        }
        code::REGEX => {
            push_c_string(take_c_string(key)?, out);
            push_c_string(take_c_string(key)?, out);
            tag::REGEX
        }
        code::DB_POINTER => {
            let size = u32::from_be_bytes(take(key)?) as usize;
            let length = Length::reserve(out);
            out.extend_from_slice(key.split_off(..size).ok_or(Malformed)?);
            length.end_string(out);
            out.extend_from_slice(&take::<12>(key)?);
            tag::DB_POINTER
        }
        code::NULL => tag::NULL,
        code::UNDEFINED => tag::UNDEFINED,
        code::MIN_KEY => tag::MIN_KEY,
        code::MAX_KEY => tag::MAX_KEY,
        _ => return Err(Malformed),
    })
}

fn read_text(key: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    let length = Length::reserve(out);
    out.extend_from_slice(take_c_string(key)?);
    while take_if(key, code::MORE) {
        out.push(0);
        out.extend_from_slice(take_c_string(key)?);
    }
    length.end_string(out);
    Ok(())
}

fn take_c_string<'a>(key: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let (text, rest) = split_c_string(key).ok_or(Malformed)?;
    *key = rest;
    Ok(text)
}
