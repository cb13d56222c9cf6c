//! Postgres' binary dates, times and intervals. They count from the year 2000, and their extremes are infinite.

use arrow::datatypes::IntervalMonthDayNano;
use bytes::{BufMut, BytesMut};
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_row::Interval;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

pub fn out_of_range() -> Error {
    Error::new(ErrorKind::BadValue, "a date or interval is out of range")
}

pub fn binary_date(unix_days: i32) -> Result<i32> {
    shift_days(unix_days, -EPOCH_DAYS)
}

pub fn unix_days(binary_date: i32) -> Result<i32> {
    shift_days(binary_date, EPOCH_DAYS)
}

pub fn binary_timestamp(unix_micros: i64) -> Result<i64> {
    shift_micros(unix_micros, -EPOCH_MICROS)
}

pub fn unix_micros(binary_timestamp: i64) -> Result<i64> {
    shift_micros(binary_timestamp, EPOCH_MICROS)
}

fn shift_days(days: i32, by: i32) -> Result<i32> {
    match days {
        i32::MIN | i32::MAX => Ok(days),
        _ => days.checked_add(by).ok_or_else(out_of_range),
    }
}

fn shift_micros(micros: i64, by: i64) -> Result<i64> {
    match micros {
        i64::MIN | i64::MAX => Ok(micros),
        _ => micros.checked_add(by).ok_or_else(out_of_range),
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
