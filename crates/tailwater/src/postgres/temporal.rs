//! Dates, times and intervals as Postgres writes them. Its binary forms count from the year 2000.

use std::fmt::Write;

use arrow::datatypes::IntervalMonthDayNano;
use bytes::{BufMut, BytesMut};
use chrono::{Datelike, NaiveDate};
use tailwater_model::{Error, ErrorKind, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

pub fn out_of_range() -> Error {
    Error::new(ErrorKind::BadValue, "a date or interval is out of range")
}

pub fn binary_date(unix_days: i32) -> Result<i32> {
    unix_days.checked_sub(EPOCH_DAYS).ok_or_else(out_of_range)
}

pub fn binary_timestamp(unix_micros: i64) -> Result<i64> {
    unix_micros.checked_sub(EPOCH_MICROS).ok_or_else(out_of_range)
}

pub fn write_binary_interval(interval: IntervalMonthDayNano, out: &mut BytesMut) {
    out.put_i64(interval.nanoseconds / 1000);
    out.put_i32(interval.days);
    out.put_i32(interval.months);
}

pub fn write_date(unix_days: i32, out: &mut BytesMut) -> Result<()> {
    write_day_then(unix_days, out, |_| ())
}

pub fn write_timestamp(unix_micros: i64, zoned: bool, out: &mut BytesMut) -> Result<()> {
    write_day_then(unix_micros.div_euclid(MICROS_PER_DAY) as i32, out, |out| {
        out.put_u8(b' ');
        write_clock(unix_micros.rem_euclid(MICROS_PER_DAY) as u64, out);
        if zoned {
            out.put_slice(b"+00");
        }
    })
}

fn write_day_then(unix_days: i32, out: &mut BytesMut, write_time: impl FnOnce(&mut BytesMut)) -> Result<()> {
    let date = NaiveDate::from_epoch_days(unix_days).ok_or_else(out_of_range)?;
    let (common_era, year) = date.year_ce();
    put(out, format_args!("{year:04}-{:02}-{:02}", date.month(), date.day()));
    write_time(out);
    if !common_era {
        out.put_slice(b" BC");
    }
    Ok(())
}

pub fn write_clock(micros: u64, out: &mut BytesMut) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    put(out, format_args!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    if fraction > 0 {
        put(out, format_args!(".{fraction:06}"));
        while out.ends_with(b"0") {
            out.truncate(out.len() - 1);
        }
    }
}

/// Such as `1 year 2 mons -3 days +04:05:06.7`.
pub fn write_interval(interval: IntervalMonthDayNano, out: &mut BytesMut) {
    let start = out.len();
    let mut after_negative = false;
    let mut begin_part = |negative: bool, out: &mut BytesMut| {
        if out.len() > start {
            out.put_u8(b' ');
        }
        if negative || after_negative {
            out.put_u8(if negative { b'-' } else { b'+' });
        }
        after_negative = negative;
    };
    for (count, unit) in [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")] {
        if count != 0 {
            begin_part(count < 0, out);
            put(out, format_args!("{} {unit}{}", count.unsigned_abs(), if count == 1 { "" } else { "s" }));
        }
    }
    let micros = interval.nanoseconds / 1000;
    if micros != 0 || out.len() == start {
        begin_part(micros < 0, out);
        write_clock(micros.unsigned_abs(), out);
    }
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

fn put(out: &mut BytesMut, text: std::fmt::Arguments<'_>) {
    out.write_fmt(text).expect("the buffer grows");
}
