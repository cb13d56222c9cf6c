//! Cells from text: all that Postgres writes, and the spellings that other programs commonly do.
//!
//! An error never holds the text, which is a source's data.

mod array;
mod interval;
mod moment;

use std::str::FromStr;

use tailwater_model::{ColumnType, Error, Result};

use crate::digits::Digits;
use crate::{RowWriter, bad_value};

impl RowWriter {
    /// Appends the value that the text spells. Space around anything but text and bytes is ignored.
    pub fn parse(&mut self, column_type: &ColumnType, text: &str) -> Result<()> {
        let word = text.trim_ascii();
        let parsed = match column_type {
            ColumnType::Text => {
                self.text(text);
                Some(())
            }
            ColumnType::Json => return self.json_text(text),
            ColumnType::Array(element_type) => return array::parse(self, element_type, word),
            ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => {
                let integer = word.parse::<i64>().ok().map(i128::from);
                match integer.or_else(|| Digits::parse(word.as_bytes())?.to_scaled(0)) {
                    Some(integer) => return self.checked_integer(column_type, integer),
                    None => None,
                }
            }
            ColumnType::Numeric(declared) => match Digits::parse(word.as_bytes()) {
                Some(digits) => return self.numeric(*declared, &digits),
                None => special_numeric(word, declared.is_none()).map(|special| self.text(special)),
            },
            ColumnType::Boolean => boolean(word).map(|truth| self.boolean(truth)),
            ColumnType::Real => float(word).map(|real| self.real(real)),
            ColumnType::Double => float(word).map(|double| self.double(double)),
            ColumnType::Bytea => self.payload(|out| bytea(text.as_bytes(), out)),
            ColumnType::Uuid => uuid(word).map(|uuid| self.bytea(&uuid.to_be_bytes())),
            ColumnType::Date => moment::date(word).map(|days| self.wide_integer(days)),
            ColumnType::Time => moment::time(word).map(|micros| self.integer(micros)),
            ColumnType::Timestamp | ColumnType::TimestampTz => {
                moment::timestamp(word).map(|micros| self.wide_integer(micros))
            }
            ColumnType::Interval => interval::parse(word).map(|interval| self.bytea(&interval.to_payload())),
        };
        parsed.ok_or_else(|| invalid(column_type))
    }

    fn checked_integer(&mut self, column_type: &ColumnType, integer: i128) -> Result<()> {
        let greatest: i128 = match column_type {
            ColumnType::SmallInt => i16::MAX.into(),
            ColumnType::Integer => i32::MAX.into(),
            _ => i64::MAX.into(),
        };
        if !(!greatest..=greatest).contains(&integer) {
            return Err(out_of_range(column_type));
        }
        self.wide_integer(integer);
        Ok(())
    }

    pub(crate) fn numeric(&mut self, declared: Option<(u16, i16)>, digits: &Digits<'_>) -> Result<()> {
        let scale = declared.map_or(digits.written_scale(), |(_, scale)| scale.into());
        if !digits.fits_scale(scale) {
            let message = format!("the number has more decimal places than {} keeps", ColumnType::Numeric(declared));
            return Err(bad_value(message).with_hint("Declare a larger scale, or NUMERIC with none"));
        }
        if declared.is_some_and(|(precision, _)| !digits.fits_precision(precision.into(), scale)) {
            return Err(out_of_range(&ColumnType::Numeric(declared)));
        }
        self.payload(|out| digits.write(scale, out));
        Ok(())
    }
}

fn out_of_range(column_type: &ColumnType) -> Error {
    bad_value(format!("the number is out of range for {column_type}"))
}

fn invalid(column_type: &ColumnType) -> Error {
    let hint = match column_type {
        ColumnType::Date => "Write it as 2024-01-31. A value with a time of day needs a TIMESTAMP column",
        ColumnType::Time => "Write it as 13:45:00",
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            "Write it as 2024-01-31T13:45:00Z. A bare number has no unit: read it as BIGINT, and convert it in SQL"
        }
        ColumnType::Interval => "Write it as 1 day 02:30:00, or as P1DT2H30M",
        ColumnType::Bytea => "Write it as \\x and pairs of hexadecimal digits",
        _ => "",
    };
    Error { hint: (!hint.is_empty()).then(|| hint.to_owned()), ..bad_value(format!("not a valid {column_type}")) }
}

fn is_any(word: &str, spellings: &[&str]) -> bool {
    spellings.iter().any(|spelling| word.eq_ignore_ascii_case(spelling))
}

/// Whether the infinity that the word names is the positive one.
fn infinity(word: &str) -> Option<bool> {
    is_any(word.strip_prefix(['-', '+']).unwrap_or(word), &["infinity", "inf"]).then(|| !word.starts_with('-'))
}

fn boolean(word: &str) -> Option<bool> {
    let truth = is_any(word, &["t", "true", "y", "yes", "on", "1"]);
    (truth || is_any(word, &["f", "false", "n", "no", "off", "0"])).then_some(truth)
}

fn special_numeric(word: &str, may_be_infinite: bool) -> Option<&'static str> {
    match infinity(word) {
        Some(positive) => may_be_infinite.then_some(if positive { "Infinity" } else { "-Infinity" }),
        None => is_any(word, &["nan"]).then_some("NaN"),
    }
}

/// `None` also for a number that would become infinite or zero.
fn float<T: FromStr + Copy + Into<f64>>(word: &str) -> Option<T> {
    let float: T = word.parse().ok()?;
    let wide: f64 = float.into();
    let mut mantissa = word.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
    let is_lost = (wide == 0.0 || wide.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!is_lost).then_some(float)
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

/// The hexadecimal form, or else the one with escapes.
fn bytea(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if let Some(hex) = text.strip_prefix(b"\\x") {
        let (pairs, []) = hex.as_chunks() else { return None };
        out.reserve(pairs.len());
        for &[high, low] in pairs {
            out.push(hex_digit(high)? << 4 | hex_digit(low)?);
        }
        return Some(());
    }
    loop {
        let (byte, rest) = match text {
            [] => return Some(()),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, rest)
            }
            [b'\\', ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
        text = rest;
    }
}

fn uuid(word: &str) -> Option<u128> {
    let word = word.strip_prefix('{').and_then(|word| word.strip_suffix('}')).unwrap_or(word);
    let mut digits = word.bytes().filter(|&byte| byte != b'-');
    let uuid = (0..32).try_fold(0, |uuid, _| Some(uuid << 4 | u128::from(hex_digit(digits.next()?)?)));
    uuid.filter(|_| digits.next().is_none())
}
