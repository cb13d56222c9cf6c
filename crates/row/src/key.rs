//! Keys of typed rows. **This is a stored format.**
//!
//! A key is its columns' parts, one after another. No part is the start of another, and parts sort as their values do.
//! Values that Postgres holds equal have one part: 1.0 and 1.00, 0 and −0, a month and 30 days.
//!
//! | Value | Part |
//! |---|---|
//! | Integer, boolean, date, time | `80` plus its length, or `7F` minus it if it is negative; then big-endian |
//! | Float | As the integer that sorts like it |
//! | Interval | As the integer of its microseconds |
//! | Numeric | Its [`class`]; then its magnitude as an integer, its digits and `00`, all inverted if it is negative |
//! | Text, bytea | The bytes with `00` as `00 FF`, then `00 00` |
//! | UUID | Its 16 bytes |
//! | JSON | `01` and the value's canonical key as bytea |
//! | Array | `01`; for each element `01` and its part, or `02` for NULL; then `00` |
//! | JSON or array kept as text | `00` and the text |

use std::fmt::Write;

use tailwater_document::{Value, write_key, write_key_text};
use tailwater_model::{Column, ColumnType, Error, ErrorKind, Identifier, Result};

use crate::cell::{Cell, VERBATIM, cells, integer_bytes, read_integer};
use crate::digits::Digits;
use crate::temporal::{Interval, MICROS_PER_DAY};
use crate::{bad_value, damaged, write_element, write_float, write_text};

const ZERO: u8 = 0x80;
const END: u8 = 0;
const PRESENT: u8 = 1;
const NULL_ELEMENT: u8 = 2;

mod class {
    pub const NEGATIVE: u8 = 2;
    pub const POSITIVE: u8 = 4;
    /// Those that have one value.
    pub const LONE: [(u8, &str); 4] = [(1, "-Infinity"), (3, "0"), (5, "Infinity"), (6, "NaN")];
}

/// Makes the keys of one table's rows.
#[derive(Clone, Debug)]
pub struct KeyCodec {
    /// Each with its position in a row.
    columns: Vec<(usize, Column)>,
}

impl KeyCodec {
    pub fn new(columns: &[Column], key: &[String]) -> Result<Self> {
        let find = |name: &String| {
            let found = columns.iter().position(|column| column.name == *name).map(|at| (at, columns[at].clone()));
            found.ok_or_else(|| {
                Error::new(ErrorKind::Invalid, format!("the key column {} is not among the columns", Identifier(name)))
            })
        };
        Ok(Self { columns: key.iter().map(find).collect::<Result<_>>()? })
    }

    /// Appends the key of a row, whose other cells may hold anything.
    pub fn write(&self, row: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.columns.iter().try_for_each(|(position, column)| match cells(row).nth(*position) {
            Some(Cell::Value(payload)) => write_part(&column.column_type, payload, out).ok_or_else(damaged),
            _ => Err(bad_value(format!("the key column {} has no value", Identifier(&column.name)))),
        })
    }

    /// For people: `7`, or `(7,"a b")` for a compound key.
    pub fn text(&self, mut key: &[u8]) -> String {
        let part = |(_, column): &(usize, Column)| part_text(&column.column_type, &mut key).unwrap_or("?".to_owned());
        match &self.columns.iter().map(part).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            parts => format!("({})", parts.iter().map(|part| quoted(part)).collect::<Vec<_>>().join(",")),
        }
    }
}

fn write_part(column_type: &ColumnType, payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match (column_type, payload) {
        (ColumnType::Text | ColumnType::Bytea, _) => write_bytes(payload, out),
        (ColumnType::Uuid, _) => out.extend_from_slice(payload),
        (ColumnType::Real, _) => write_double(f32::from_le_bytes(payload.try_into().ok()?).into(), out),
        (ColumnType::Double, _) => write_double(f64::from_le_bytes(payload.try_into().ok()?), out),
        (ColumnType::Numeric(_), _) => write_numeric(payload, out)?,
        (ColumnType::Interval, _) => {
            let Interval { months, days, micros } = Interval::from_payload(payload)?;
            let days = i128::from(months) * 30 + i128::from(days);
            write_integer(days * i128::from(MICROS_PER_DAY) + i128::from(micros), out);
        }
        (ColumnType::Json | ColumnType::Array(_), [VERBATIM, text @ ..]) => {
            out.push(VERBATIM);
            write_bytes(text, out);
        }
        (ColumnType::Json, [tag, bytes @ ..]) => {
            let mut key = Vec::new();
            write_key(Value { tag: *tag, bytes }, &mut key).ok()?;
            out.push(PRESENT);
            write_bytes(&key, out);
        }
        (ColumnType::Array(element_type), [_, elements @ ..]) => {
            out.push(PRESENT);
            for element in cells(elements) {
                out.push(if matches!(element, Cell::Value(_)) { PRESENT } else { NULL_ELEMENT });
                if let Cell::Value(payload) = element {
                    write_part(element_type, payload, out)?;
                }
            }
            out.push(END);
        }
        _ => write_integer(read_integer(payload), out),
    }
    Some(())
}

fn write_integer(integer: i128, out: &mut Vec<u8>) {
    let length = integer_bytes(integer);
    out.push(if integer < 0 { !ZERO - length as u8 } else { ZERO + length as u8 });
    out.extend_from_slice(&integer.to_be_bytes()[size_of::<i128>() - length..]);
}

fn write_double(double: f64, out: &mut Vec<u8>) {
    let magnitude = i128::from(if double.is_nan() { f64::NAN } else { double.abs() }.to_bits());
    write_integer(if double < 0.0 { -magnitude } else { magnitude }, out);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    for piece in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(piece);
        out.extend(piece.ends_with(&[0]).then_some(0xFF));
    }
    out.extend([0, END]);
}

fn write_numeric(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let digits = match Digits::parse(text) {
        Some(digits) if !digits.is_zero() => digits,
        zero => {
            let text = if zero.is_some() { b"0" } else { text };
            return class::LONE.iter().find(|(_, lone)| lone.as_bytes() == text).map(|(class, _)| out.push(*class));
        }
    };
    out.push(if digits.negative { class::NEGATIVE } else { class::POSITIVE });
    let start = out.len();
    write_integer(digits.magnitude().into(), out);
    out.extend(digits.significant().chain([END]));
    if digits.negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    Some(())
}

fn quoted(part: &str) -> String {
    let mut text = String::new();
    write_element(part, &mut text);
    text
}

/// Takes one part off the key.
fn part_text(column_type: &ColumnType, key: &mut &[u8]) -> Option<String> {
    let mut text = String::new();
    match column_type {
        ColumnType::Text | ColumnType::Bytea => write_text(column_type, &take_bytes(key)?, &mut text).ok()?,
        ColumnType::Uuid => write_text(column_type, key.split_off(..16)?, &mut text).ok()?,
        ColumnType::Real => write_float(take_double(key)? as f32, &mut text),
        ColumnType::Double => write_float(take_double(key)?, &mut text),
        ColumnType::Numeric(_) => return take_numeric(key),
        ColumnType::Interval => {
            let (micros, day) = (take_integer(key)?, i128::from(MICROS_PER_DAY));
            Interval { months: 0, days: (micros / day).try_into().ok()?, micros: (micros % day) as i64 }
                .write(&mut text);
        }
        ColumnType::Json | ColumnType::Array(_) if *key.split_off_first()? == VERBATIM => {
            return String::from_utf8(take_bytes(key)?).ok();
        }
        ColumnType::Json => write_key_text(&take_bytes(key)?, &mut text).ok()?,
        ColumnType::Array(element_type) => {
            let mut elements = Vec::new();
            while let mark @ (PRESENT | NULL_ELEMENT) = *key.split_off_first()? {
                elements.push(if mark == PRESENT { quoted(&part_text(element_type, key)?) } else { "NULL".to_owned() });
            }
            write!(text, "{{{}}}", elements.join(",")).ok()?;
        }
        _ => {
            let integer = take_integer(key)?;
            write_text(column_type, &integer.to_le_bytes()[..integer_bytes(integer)], &mut text).ok()?;
        }
    }
    Some(text)
}

fn take_integer(key: &mut &[u8]) -> Option<i128> {
    let first = *key.split_off_first()?;
    let (sign, length) = if first < ZERO { (-1, !ZERO - first) } else { (0, first - ZERO) };
    Some(key.split_off(..length.into())?.iter().fold(sign, |integer, &byte| integer << 8 | i128::from(byte)))
}

fn take_double(key: &mut &[u8]) -> Option<f64> {
    take_integer(key).map(|integer| f64::from_bits(integer.unsigned_abs() as u64).copysign(integer as f64))
}

fn take_bytes(key: &mut &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let byte = *key.split_off_first()?;
        if byte == 0 && *key.split_off_first()? == END {
            return Some(bytes);
        }
        bytes.push(byte);
    }
}

fn take_numeric(key: &mut &[u8]) -> Option<String> {
    let first = *key.split_off_first()?;
    if let Some((_, lone)) = class::LONE.iter().find(|(class, _)| *class == first) {
        return Some((*lone).to_owned());
    }
    let negative = first == class::NEGATIVE;
    let upright: Vec<u8> = key.iter().map(|&byte| if negative { !byte } else { byte }).collect();
    let mut rest = &upright[..];
    let magnitude = i32::try_from(take_integer(&mut rest)?).ok()?;
    let significant = rest.split_off(..rest.iter().position(|&byte| byte == END)?)?;
    *key = &key[key.len() - rest.len() + 1..];
    let (digits, mut text) = (Digits::new(negative, &[], significant, magnitude.into()), Vec::new());
    digits.write(digits.written_scale(), &mut text);
    String::from_utf8(text).ok()
}
