//! A stream's options.

use tailwater_model::{Column, ColumnType, Options, Result};

use super::misfit;
use crate::kafka::invalid;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Json,
    Csv,
    RawText,
    Binary,
}

pub(in crate::kafka) struct Format {
    pub(super) kind: Kind,
    pub(super) skips: bool,
    pub(super) delimiter: char,
    /// How many nanoseconds a number counts in, where a timestamp is one.
    unit_nanos: Option<i128>,
}

impl Format {
    pub fn of(options: &Options) -> Result<Self> {
        options.allow_only(
            &["type", "on_error", "delimiter", "timestamp_unit"],
            "LOCATION, TOPIC, TYPE, ON_ERROR, DELIMITER and TIMESTAMP_UNIT",
        )?;
        let word = |name| options.get(name).map(|value| value.trim().to_ascii_lowercase());
        let kind = match word("type").as_deref() {
            Some("json") => Kind::Json,
            Some("csv") => Kind::Csv,
            Some("raw_text") => Kind::RawText,
            Some("binary") => Kind::Binary,
            _ => return Err(invalid("a Kafka stream needs TYPE = 'JSON', 'CSV', 'RAW_TEXT' or 'BINARY'")),
        };
        let skips = match word("on_error").as_deref() {
            None | Some("error" | "fail") => false,
            Some("skip") => true,
            Some(_) => return Err(invalid("ON_ERROR must be 'error' or 'skip'")),
        };
        let delimiter = match options.get("delimiter") {
            None => ',',
            Some(_) if kind != Kind::Csv => return Err(invalid("DELIMITER goes with TYPE = 'CSV'")),
            Some("\\t") => '\t',
            Some(given) => (given.parse().ok().filter(|sign| !"\"\r\n".contains(*sign)))
                .ok_or_else(|| invalid("DELIMITER must be one character, and neither a quote nor a line break"))?,
        };
        let unit_nanos = match word("timestamp_unit").as_deref() {
            None => None,
            Some("seconds") => Some(1_000_000_000),
            Some("milliseconds") => Some(1_000_000),
            Some("microseconds") => Some(1_000),
            Some("nanoseconds") => Some(1),
            Some(_) => {
                return Err(invalid(
                    "TIMESTAMP_UNIT must be 'seconds', 'milliseconds', 'microseconds' or 'nanoseconds'",
                ));
            }
        };
        Ok(Self { kind, skips, delimiter, unit_nanos })
    }

    /// The stream's columns, given those that `CREATE STREAM` lists.
    pub fn columns(&self, declared: &[Column]) -> Result<Vec<Column>> {
        if let Some(column) = declared.iter().find(|column| column.name.starts_with('$')) {
            return Err(invalid(format!("column {} begins with $, which marks pseudo-columns", column.name)));
        }
        let (name, only) = match self.kind {
            Kind::RawText => ("RAW_TEXT", ColumnType::Text),
            Kind::Binary => ("BINARY", ColumnType::Bytea),
            _ if declared.is_empty() => {
                return Err(invalid("a JSON or CSV stream needs a list of columns")
                    .with_hint("Write CREATE STREAM name (id BIGINT, …) LOCATION = …"));
            }
            _ => return Ok(declared.to_vec()),
        };
        match declared {
            [] => Ok(vec![Column::new("data", only)]),
            [column] if column.column_type == only => Ok(declared.to_vec()),
            _ => Err(invalid(format!("a {name} stream has one column, data, of type {only}"))),
        }
    }

    /// The time that a number means. It has passed [`is_count`].
    pub(super) fn micros(&self, count: &str) -> Result<i64> {
        let unit = self.unit_nanos.ok_or_else(|| {
            misfit("a number is ambiguous as a timestamp").with_hint(
                "Give the stream TIMESTAMP_UNIT = 'seconds', 'milliseconds', 'microseconds' or 'nanoseconds'",
            )
        })?;
        let count = count.trim_ascii();
        let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
        let billionths =
            fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let part = if count.starts_with('-') { -billionths } else { billionths } * unit / 1_000_000_000;
        let nanos = whole.parse::<i64>().ok().map(|whole| i128::from(whole) * unit + part);
        let micros = nanos.and_then(|nanos| i64::try_from(nanos.div_euclid(1000)).ok()).and_then(in_range);
        micros
            .ok_or_else(|| misfit("the number is not a time in the years 1 to 9999").with_hint("Check TIMESTAMP_UNIT"))
    }
}

/// Whether the text is a plain decimal number.
pub(super) fn is_count(text: &str) -> bool {
    let text = text.trim_ascii();
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(digits)
}

/// A count in the wrong unit mostly lands outside the years 1 to 9999.
pub(super) fn in_range(micros: i64) -> Option<i64> {
    (-62_135_596_800_000_000..253_402_300_800_000_000).contains(&micros).then_some(micros)
}
