//! ISO 8601 text for dates. A BSON date reaches a thousand times further than `chrono` does.

use chrono::{Datelike, NaiveDate, NaiveTime};

pub(crate) const NANOS_PER_MILLI: i128 = 1_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;
/// The calendar repeats every 400 years, which lets any date be worked out near 1970.
const DAYS_PER_CYCLE: i64 = 146_097;
const YEARS_PER_CYCLE: i64 = 400;

/// The year, month and day that lie so many days after 1970-01-01. The year before 1 is 0.
pub fn calendar_date(epoch_days: i64) -> (i64, u32, u32) {
    let date = NaiveDate::from_epoch_days(epoch_days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
    (i64::from(date.year()) + epoch_days.div_euclid(DAYS_PER_CYCLE) * YEARS_PER_CYCLE, date.month(), date.day())
}

/// The reverse of [`calendar_date`]. `None` if there is no such day.
pub fn epoch_days(year: i32, month: u32, day: u32) -> Option<i64> {
    let year = i64::from(year);
    let date = NaiveDate::from_ymd_opt(year.rem_euclid(YEARS_PER_CYCLE) as i32, month, day)?;
    Some(i64::from(date.to_epoch_days()) + year.div_euclid(YEARS_PER_CYCLE) * DAYS_PER_CYCLE)
}

/// Appends the date in UTC, with milliseconds unless they are zero. A year outside 0 to 9999 has a sign.
pub(crate) fn write_iso(millis: i64, out: &mut String) {
    let (days, time) = (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
    let (year, month, day) = calendar_date(days);
    match year {
        ..0 => out.push('-'),
        10_000.. => out.push('+'),
        _ => {}
    }
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(year.abs());
    out.extend([&"0000"[digits.len().min(4)..], digits]);
    let digit = |number: i64| char::from(b'0' + (number % 10) as u8);
    let (month, day) = (month.into(), day.into());
    let (hour, minute, second) = (time / 3_600_000, time / 60_000 % 60, time / 1000 % 60);
    for (separator, number) in [('-', month), ('-', day), ('T', hour), (':', minute), (':', second)] {
        out.extend([separator, digit(number / 10), digit(number)]);
    }
    if time % 1000 != 0 {
        out.extend(['.', digit(time / 100), digit(time / 10), digit(time)]);
    }
    out.push('Z');
}

/// Nanoseconds since 1970 of an ISO 8601 date, or date and time with `T` or a space between. No zone means UTC.
pub fn parse_timestamp_nanos(text: &str) -> Option<i128> {
    let text = text.trim();
    let (year, rest) = text.split_at(text.get(1..)?.find('-')? + 1);
    if year.len() < 4 {
        return None;
    }
    let (month_and_day, time) = rest.split_once(['T', 't', ' ']).unwrap_or((rest, "00:00"));
    let (month, day) = month_and_day[1..].split_once('-')?;
    let (time, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let days = epoch_days(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)?;
    let since_midnight = time.parse::<NaiveTime>().ok()? - NaiveTime::MIN;
    let seconds = days * (MILLIS_PER_DAY / 1000) + since_midnight.num_seconds() - zone_seconds(zone)?;
    Some(i128::from(seconds) * 1000 * NANOS_PER_MILLI + i128::from(since_midnight.subsec_nanos()))
}

/// Nothing, `Z`, `+02`, `+0200` or `+02:00`.
fn zone_seconds(zone: &str) -> Option<i64> {
    let (sign, hours, minutes) = match *zone.as_bytes() {
        [] | [b'Z' | b'z'] => return Some(0),
        [sign, h1, h2] => (sign, [h1, h2], *b"00"),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => (sign, [h1, h2], [m1, m2]),
        _ => return None,
    };
    let below = |limit: i64, digits: [u8; 2]| {
        let number = char::from(digits[0]).to_digit(10)? * 10 + char::from(digits[1]).to_digit(10)?;
        Some(i64::from(number)).filter(|&number| number < limit)
    };
    let seconds = below(24, hours)? * 3600 + below(60, minutes)? * 60;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}
