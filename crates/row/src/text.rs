//! A stored value's text, as Postgres writes it. Every value has one, and it reads back as the same value.

use std::fmt::{LowerExp, Write};

use tailwater_document::{Value, write_json};
use tailwater_model::{ColumnType, Result};

use crate::cell::{Cell, VERBATIM, cells, read_integer};
use crate::damaged;
use crate::temporal::{Interval, write_stored_date, write_stored_timestamp, write_time};

pub fn write_text(column_type: &ColumnType, payload: &[u8], out: &mut String) -> Result<()> {
    write(column_type, payload, out).ok_or_else(damaged)
}

fn write(column_type: &ColumnType, payload: &[u8], out: &mut String) -> Option<()> {
    match (column_type, payload) {
        (ColumnType::Boolean, _) => out.push(if payload.is_empty() { 'f' } else { 't' }),
        (ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt, _) => {
            out.push_str(itoa::Buffer::new().format(read_integer(payload)));
        }
        (ColumnType::Real, _) => write_float(f32::from_le_bytes(payload.try_into().ok()?), out),
        (ColumnType::Double, _) => write_float(f64::from_le_bytes(payload.try_into().ok()?), out),
        (ColumnType::Numeric(_) | ColumnType::Text, text)
        | (ColumnType::Json | ColumnType::Array(_), [VERBATIM, text @ ..]) => out.push_str(str::from_utf8(text).ok()?),
        (ColumnType::Bytea, _) => write_bytea(payload, out),
        (ColumnType::Date, _) => write_stored_date(read_integer(payload), out),
        (ColumnType::Time, _) => write_time(read_integer(payload).try_into().ok()?, out),
        (ColumnType::Timestamp, _) => write_stored_timestamp(read_integer(payload), false, out),
        (ColumnType::TimestampTz, _) => write_stored_timestamp(read_integer(payload), true, out),
        (ColumnType::Interval, _) => Interval::from_payload(payload)?.write(out),
        (ColumnType::Uuid, _) => {
            for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                out.extend((group.start > 0).then_some('-'));
                write_hex(payload.get(group)?, out);
            }
        }
        (ColumnType::Json, [tag, bytes @ ..]) => write_json(Value { tag: *tag, bytes }, out).ok()?,
        (ColumnType::Array(element_type), [_, elements @ ..]) => write_array(element_type, elements, out)?,
        (ColumnType::Json | ColumnType::Array(_), []) => return None,
    }
    Some(())
}

fn write_array(element_type: &ColumnType, elements: &[u8], out: &mut String) -> Option<()> {
    let mut text = String::new();
    out.push('{');
    for (index, element) in cells(elements).enumerate() {
        out.extend((index > 0).then_some(','));
        match (element, element_type) {
            (Cell::Value(payload), ColumnType::Array(_)) => write(element_type, payload, out)?,
            (Cell::Value(payload), _) => {
                text.clear();
                write(element_type, payload, &mut text)?;
                write_element(&text, out);
            }
            _ => out.push_str("NULL"),
        }
    }
    out.push('}');
    Some(())
}

/// Appends the text of an array's element, in quotes if it needs them.
pub fn write_element(text: &str, out: &mut String) {
    let is_special = |c: char| matches!(c, '{' | '}' | ',' | '"' | '\\' | ' ' | '\t'..='\r');
    if !text.is_empty() && !text.eq_ignore_ascii_case("null") && !text.contains(is_special) {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        out.extend(matches!(character, '"' | '\\').then_some('\\'));
        out.push(character);
    }
    out.push('"');
}

pub fn write_bytea(bytes: &[u8], out: &mut String) {
    out.push_str("\\x");
    write_hex(bytes, out);
}

fn write_hex(bytes: &[u8], out: &mut String) {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    out.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
}

pub trait Float: ryu::Float + LowerExp + Into<f64> {}
impl Float for f32 {}
impl Float for f64 {}

/// The fewest digits that read back as it, with an exponent if it is very large or small.
pub fn write_float<T: Float>(float: T, out: &mut String) {
    let wide: f64 = float.into();
    let plain = if size_of::<T>() == size_of::<f32>() { f64::from(1e-4_f32)..1e6 } else { 1e-4..1e15 };
    let _ = if wide.is_infinite() {
        out.write_str(if wide > 0.0 { "Infinity" } else { "-Infinity" })
    } else if wide.is_nan() || wide == 0.0 || plain.contains(&wide.abs()) {
        out.write_str(ryu::Buffer::new().format(float).trim_suffix(".0"))
    } else {
        let text = format!("{float:e}");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        write!(out, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
    };
}
