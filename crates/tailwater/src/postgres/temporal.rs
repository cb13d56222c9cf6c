//! Postgres' binary dates, times and intervals. They count from the year 2000, and their extremes are infinite.

use arrow::datatypes::IntervalMonthDayNano;
use bytes::{BufMut, BytesMut};
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_row::Interval;

const MICROS_PER_DAY: i64 = 86_400_000_000;
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

pub fn out_of_range() -> Error {
    Error::new(ErrorKind::BadValue, "a date or interval is out of range")
}

pub fn binary_date(unix_days: i32) -> Result<i32> {
    match unix_days {
        i32::MIN | i32::MAX => Ok(unix_days),
        _ => unix_days.checked_sub(EPOCH_DAYS).ok_or_else(out_of_range),
    }
}

pub fn binary_timestamp(unix_micros: i64) -> Result<i64> {
    match unix_micros {
        i64::MIN | i64::MAX => Ok(unix_micros),
        _ => unix_micros.checked_sub(EPOCH_MICROS).ok_or_else(out_of_range),
    }
}

pub fn write_binary_interval(interval: IntervalMonthDayNano, out: &mut BytesMut) {
    out.put_i64(interval.nanoseconds / 1000);
    out.put_i32(interval.days);
    out.put_i32(interval.months);
}

pub fn write_interval(interval: IntervalMonthDayNano, out: &mut String) {
    Interval { months: interval.months, days: interval.days, micros: interval.nanoseconds / 1000 }.write(out);
}

/// Rewrites an interval's closing `-1:02:03`, which Arrow cannot read, as `-1 hours -02 minutes -03 seconds`.
pub fn clock_in_words(interval: &str) -> String {
    let (days, clock) = interval.trim().rsplit_once(' ').unwrap_or(("", interval.trim()));
    if !clock.contains(':') {
        return interval.to_owned();
    }
    let (sign, clock) = clock.strip_prefix('-').map_or(("", clock.trim_start_matches('+')), |clock| ("-", clock));
    let parts = clock.splitn(3, ':').zip(["hours", "minutes", "seconds"]);
    parts.fold(days.replace('+', ""), |words, (count, unit)| format!("{words} {sign}{count} {unit}"))
}
