//! Dates and times in ISO 8601, and in the dialects of it that Postgres, Java, Go and Python write.

use tailwater_document::epoch_days;

use super::infinity;
use crate::digits::split_digits;
use crate::temporal::{INFINITY, MICROS_PER_DAY, MICROS_PER_SECOND, MINUS_INFINITY};

/// Days since 1970. A time of day may follow if it is midnight, since nothing is lost then.
pub(super) fn date(word: &str) -> Option<i128> {
    infinite(word).or_else(|| moment(word, true).filter(|moment| moment.micros == 0).map(|moment| moment.days.into()))
}

/// Microseconds since 1970 in UTC, which is also what no zone means.
pub(super) fn timestamp(word: &str) -> Option<i128> {
    infinite(word).or_else(|| {
        let Moment { days, micros, zone_seconds } = moment(word, false)?;
        Some(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros - zone_seconds * MICROS_PER_SECOND))
    })
}

/// Microseconds since midnight.
pub(super) fn time(word: &str) -> Option<i64> {
    let mut text = Text(word.as_bytes());
    let micros = text.clock(false)?;
    (text.zone_seconds()? == 0 && text.0.is_empty() && micros <= MICROS_PER_DAY).then_some(micros)
}

fn infinite(word: &str) -> Option<i128> {
    infinity(word).map(|positive| if positive { INFINITY } else { MINUS_INFINITY })
}

struct Moment {
    days: i64,
    micros: i64,
    zone_seconds: i64,
}

/// `20240131` alone could as well be a count of seconds, so it is taken only if `is_date`.
fn moment(word: &str, is_date: bool) -> Option<Moment> {
    let (word, before_christ) = word.strip_suffix(" BC").map_or((word, false), |word| (word, true));
    let mut text = Text(word.as_bytes());
    let sign = text.sign().unwrap_or(1);
    let (year, length) = text.number()?;
    let (year, month, day) = match text.0 {
        [separator @ (b'-' | b'/'), ..] if length >= 4 => {
            let mut part = || text.take(&[*separator]).then(|| text.short_number())?;
            (year, part()?, part()?)
        }
        rest if length == 8 && (is_date || !rest.is_empty()) => (year / 10_000, year / 100 % 100, year % 100),
        _ => return None,
    };
    let year = if before_christ { 1 - year } else { sign * year };
    let days = epoch_days(year.try_into().ok()?, month as u32, day as u32)?;
    let micros = if text.take(b"T") || text.take(b" ") { text.clock(true)? } else { 0 };
    let zone_seconds = text.zone_seconds()?;
    text.0.is_empty().then_some(Moment { days, micros, zone_seconds })
}

struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn take(&mut self, word: &[u8]) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn sign(&mut self) -> Option<i64> {
        if self.take(b"-") { Some(-1) } else { self.take(b"+").then_some(1) }
    }

    /// And how many digits it has.
    fn number(&mut self) -> Option<(i64, usize)> {
        let digits;
        (digits, self.0) = split_digits(self.0);
        (1..=9).contains(&digits.len()).then(|| (value(digits), digits.len()))
    }

    fn short_number(&mut self) -> Option<i64> {
        self.number().and_then(|(number, length)| (length <= 2).then_some(number))
    }

    /// Hours, minutes and seconds, and how many of them were given. With no colons only if `may_be_packed`.
    fn sexagesimal(&mut self, may_be_packed: bool) -> Option<([i64; 3], usize)> {
        let (mut parts, mut given) = match self.number()? {
            (hours, 1 | 2) => ([hours, 0, 0], 1),
            (packed, 4) if may_be_packed => ([packed / 100, packed % 100, 0], 2),
            (packed, 6) if may_be_packed => ([packed / 10_000, packed / 100 % 100, packed % 100], 3),
            _ => return None,
        };
        while given < 3 && self.take(b":") {
            parts[given] = self.short_number()?;
            given += 1;
        }
        (parts[1] < 60 && parts[2] <= 60).then_some((parts, given))
    }

    /// Digits past the microsecond are rounded, as Postgres does.
    fn clock(&mut self, may_be_packed: bool) -> Option<i64> {
        let ([hours, minutes, seconds], given) = self.sexagesimal(may_be_packed)?;
        let mut micros = (hours * 3600 + minutes * 60 + seconds) * MICROS_PER_SECOND;
        if given == 3 && (self.take(b".") || self.take(b",")) {
            let digits;
            (digits, self.0) = split_digits(self.0);
            let kept = &digits[..digits.len().min(7)];
            micros += (value(kept) * 10_i64.pow(7 - kept.len() as u32) + 5) / 10;
        }
        (given > 1 && (hours < 24 || micros == MICROS_PER_DAY)).then_some(micros)
    }

    /// A zone's name counts only as a remark after its offset, since abbreviations are ambiguous.
    fn zone_seconds(&mut self) -> Option<i64> {
        self.take(b" ");
        let is_named = self.take(b"Z") || self.take(b"UTC") || self.take(b"GMT");
        let seconds = match self.sign() {
            Some(sign) => {
                let ([hours, minutes, seconds], _) = self.sexagesimal(true).filter(|([hours, ..], _)| *hours < 24)?;
                sign * (hours * 3600 + minutes * 60 + seconds)
            }
            None if is_named => 0,
            None => return Some(0),
        };
        match self.0 {
            [b'[', .., b']'] => self.0 = &[],
            [b' ', name @ ..] if name.len() > 2 && name.iter().all(u8::is_ascii_uppercase) => self.0 = &[],
            _ => {}
        }
        Some(seconds)
    }
}

fn value(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}
