//! Intervals in words, as in `1 year -2 days +03:04:05.6`, and in ISO 8601, as in `P1Y-2DT3H4M5.6S`.

use super::{infinity, is_any};
use crate::digits::Digits;
use crate::temporal::{Interval, MICROS_PER_DAY, MICROS_PER_SECOND};

/// Counts are read to nine places.
const ONE: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

const YEAR: Unit = Unit::Months(12);
const MONTH: Unit = Unit::Months(1);
const WEEK: Unit = Unit::Days(7);
const DAY: Unit = Unit::Days(1);
const HOUR: Unit = Unit::Micros(3600 * MICROS_PER_SECOND);
const MINUTE: Unit = Unit::Micros(60 * MICROS_PER_SECOND);
const SECOND: Unit = Unit::Micros(MICROS_PER_SECOND);

const NAMES: [(&[&str], Unit); 9] = [
    (&["day", "days", "d"], DAY),
    (&["mon", "mons", "month", "months"], MONTH),
    (&["year", "years", "yr", "yrs", "y"], YEAR),
    (&["week", "weeks", "w"], WEEK),
    (&["hour", "hours", "hr", "hrs", "h"], HOUR),
    (&["minute", "minutes", "min", "mins", "m"], MINUTE),
    (&["second", "seconds", "sec", "secs", "s"], SECOND),
    (&["millisecond", "milliseconds", "ms"], Unit::Micros(1000)),
    (&["microsecond", "microseconds", "us"], Unit::Micros(1)),
];

pub(super) fn parse(word: &str) -> Option<Interval> {
    if let Some(positive) = infinity(word) {
        return Some(if positive { Interval::INFINITY } else { Interval::MINUS_INFINITY });
    }
    let (sum, negated) = match (word.strip_prefix('P'), word.strip_prefix("-P"), word.strip_suffix(" ago")) {
        (Some(designated), ..) => (iso(designated)?, false),
        (_, Some(designated), _) => (iso(designated)?, true),
        (.., ago) => (words(ago.unwrap_or(word).trim_start_matches(['@', ' ']))?, ago.is_some()),
    };
    let signed = |total: i128| if negated { total.checked_neg() } else { Some(total) };
    let micros = sum.micro_parts.checked_add(sum.micro_parts.signum() * ONE / 2)? / ONE;
    Some(Interval {
        months: signed(sum.months)?.try_into().ok()?,
        days: signed(sum.days)?.try_into().ok()?,
        micros: signed(micros)?.try_into().ok()?,
    })
}

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    /// Microseconds, times [`ONE`].
    micro_parts: i128,
}

impl Sum {
    fn add(&mut self, count: &str, sign: i64, unit: Unit) -> Option<()> {
        let (Unit::Months(size) | Unit::Days(size) | Unit::Micros(size)) = unit;
        let amount = Digits::parse(count.as_bytes())?.to_scaled(9)?.checked_mul((size * sign).into())?;
        let micro_parts = match unit {
            Unit::Months(_) => {
                self.months = self.months.checked_add(amount / ONE).filter(|_| amount % ONE == 0)?;
                0
            }
            Unit::Days(_) => {
                self.days = self.days.checked_add(amount / ONE)?;
                amount % ONE * i128::from(MICROS_PER_DAY)
            }
            Unit::Micros(_) => amount,
        };
        self.micro_parts = self.micro_parts.checked_add(micro_parts)?;
        Some(())
    }

    fn add_clock(&mut self, clock: &str) -> Option<()> {
        let sign = if clock.starts_with('-') { -1 } else { 1 };
        let digits = clock.strip_prefix(['-', '+']).unwrap_or(clock);
        let mut parts = digits.splitn(3, ':').zip([HOUR, MINUTE, SECOND]);
        parts.try_for_each(|(count, unit)| self.add(count, sign, unit)).filter(|()| !digits.contains(['-', '+']))
    }
}

fn split_count(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !matches!(c, '0'..='9' | '+' | '-' | '.' | ':')).unwrap_or(text.len()))
}

fn words(mut text: &str) -> Option<Sum> {
    let mut sum = Sum::default();
    loop {
        let (count, rest) = split_count(text);
        let rest = rest.trim_start();
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        match name {
            "" if count.contains(':') => sum.add_clock(count)?,
            _ => sum.add(count, 1, NAMES.iter().find(|(names, _)| is_any(name, names))?.1)?,
        }
        text = rest.trim_start_matches([' ', ',']);
        if text.is_empty() {
            return Some(sum);
        }
    }
}

fn iso(designated: &str) -> Option<Sum> {
    let (date, time) = designated.split_once('T').unwrap_or((designated, ""));
    let date_units = [('Y', YEAR), ('M', MONTH), ('W', WEEK), ('D', DAY)];
    let mut sum = Sum::default();
    for (mut text, units) in [(date, &date_units[..]), (time, &[('H', HOUR), ('M', MINUTE), ('S', SECOND)])] {
        while !text.is_empty() {
            let (count, rest) = split_count(text);
            sum.add(count, 1, units.iter().find(|(letter, _)| rest.starts_with(*letter))?.1)?;
            text = &rest[1..];
        }
    }
    (date.len() + time.len() > 0).then_some(sum)
}
