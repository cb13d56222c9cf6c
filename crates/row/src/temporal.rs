//! Dates, times and intervals, and their text as Postgres writes it.

use std::fmt::Write;

use tailwater_document::calendar_date;

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// Of a stored date or timestamp.
pub(crate) const INFINITY: i128 = i128::MAX;
pub(crate) const MINUS_INFINITY: i128 = i128::MIN;

/// A date or timestamp of Arrow's as it is stored. There the ends of the range stand for the infinities.
pub(crate) fn widen<T: Into<i128>>(value: T, greatest: T) -> i128 {
    let (value, greatest) = (value.into(), greatest.into());
    match value {
        _ if value == greatest => INFINITY,
        _ if value == !greatest => MINUS_INFINITY,
        _ => value,
    }
}

/// The reverse of [`widen`], if the value is in range.
pub(crate) fn narrow<T: Into<i128> + TryFrom<i128>>(stored: i128, greatest: T) -> Option<T> {
    let greatest = greatest.into();
    let value = match stored {
        INFINITY => greatest,
        MINUS_INFINITY => !greatest,
        _ => Some(stored).filter(|&finite| !greatest < finite && finite < greatest)?,
    };
    value.try_into().ok()
}

/// Appends a date of Arrow's.
pub fn write_date(epoch_days: i32, out: &mut String) {
    write_stored_date(widen(epoch_days, i32::MAX), out);
}

/// Appends a timestamp of Arrow's.
pub fn write_timestamp(micros: i64, zoned: bool, out: &mut String) {
    write_stored_timestamp(widen(micros, i64::MAX), zoned, out);
}

pub(crate) fn write_stored_date(days: i128, out: &mut String) {
    write_day(days, 1, out, |_, _| ());
}

pub(crate) fn write_stored_timestamp(micros: i128, zoned: bool, out: &mut String) {
    write_day(micros, MICROS_PER_DAY.into(), out, |time, out| {
        out.push(' ');
        write_time(time, out);
        out.push_str(if zoned { "+00" } else { "" });
    });
}

fn write_day(moment: i128, per_day: i128, out: &mut String, write_rest: impl FnOnce(u64, &mut String)) {
    if let INFINITY | MINUS_INFINITY = moment {
        return out.push_str(if moment > 0 { "infinity" } else { "-infinity" });
    }
    let (year, month, day) = calendar_date(moment.div_euclid(per_day) as i64);
    let _ = write!(out, "{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year });
    write_rest(moment.rem_euclid(per_day) as u64, out);
    out.push_str(if year > 0 { "" } else { " BC" });
}

pub fn write_time(micros: u64, out: &mut String) {
    let (seconds, fraction) = (micros / MICROS_PER_SECOND as u64, micros % MICROS_PER_SECOND as u64);
    let _ = write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction > 0 {
        let _ = write!(out, ".{fraction:06}");
        out.truncate(out.trim_end_matches('0').len());
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub(crate) const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub(crate) const MINUS_INFINITY: Self = Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    pub(crate) fn from_payload(payload: &[u8]) -> Option<Self> {
        let bits = u128::from_le_bytes(payload.try_into().ok()?);
        Some(Self { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 })
    }

    pub(crate) fn to_payload(self) -> [u8; 16] {
        let calendar = u128::from(self.months as u32) | u128::from(self.days as u32) << 32;
        (calendar | u128::from(self.micros as u64) << 64).to_le_bytes()
    }

    /// Such as `1 year 2 mons -3 days +04:05:06.7`.
    pub fn write(self, out: &mut String) {
        if let Self::INFINITY | Self::MINUS_INFINITY = self {
            return out.push_str(if self.days > 0 { "infinity" } else { "-infinity" });
        }
        let start = out.len();
        let mut after_negative = false;
        let mut begin_part = |negative: bool, out: &mut String| {
            out.extend((out.len() > start).then_some(' '));
            out.extend((negative || after_negative).then_some(if negative { '-' } else { '+' }));
            after_negative = negative;
        };
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                begin_part(count < 0, out);
                let _ = write!(out, "{} {unit}{}", count.unsigned_abs(), if count == 1 { "" } else { "s" });
            }
        }
        if self.micros != 0 || out.len() == start {
            begin_part(self.micros < 0, out);
            write_time(self.micros.unsigned_abs(), out);
        }
    }
}
