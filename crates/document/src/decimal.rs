//! Finite decimal numbers, and the IEEE 754 decimal128 format that BSON stores them in.

use std::cmp::Ordering;
use std::io::Write;

use crate::Number;

pub(crate) const DIGITS: u32 = 34;
const COEFFICIENT_LIMIT: u128 = 10u128.pow(DIGITS);
const MIN_EXPONENT: i32 = -6176;
const MAX_EXPONENT: i32 = 6111;
const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0b11110 << 122;
const NAN: u128 = 0b11111 << 122;

/// ±`coefficient` × 10^`exponent`. `==` tells 1.0 from 1.00; [`Number::compare`] does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub negative: bool,
    pub coefficient: u128,
    pub exponent: i32,
}

/// A decimal128's value. NaN and the infinities come back as doubles.
pub(crate) fn from_bits(bits: u128) -> Number {
    let negative = bits & SIGN != 0;
    let (exponent, coefficient) = match bits & NAN {
        NAN => return Number::Double(f64::NAN),
        INFINITY => return Number::Double(if negative { f64::NEG_INFINITY } else { f64::INFINITY }),
        // The standard reads a coefficient that is too large as zero, and in this layout every one is.
        _ if bits >> 125 & 0b11 == 0b11 => (bits >> 111, 0),
        _ => (bits >> 113, bits & ((1 << 113) - 1)),
    };
    let coefficient = if coefficient < COEFFICIENT_LIMIT { coefficient } else { 0 };
    Number::Decimal(Decimal { negative, coefficient, exponent: (exponent & 0x3FFF) as i32 + MIN_EXPONENT })
}

/// The decimal128 that holds this text with no rounding.
pub(crate) fn parse_bits(text: &str) -> Option<u128> {
    let (negative, word) = split_sign(text);
    if word.eq_ignore_ascii_case("nan") {
        Some(NAN)
    } else if word.eq_ignore_ascii_case("inf") || word.eq_ignore_ascii_case("infinity") {
        Some(if negative { SIGN | INFINITY } else { INFINITY })
    } else {
        Decimal::parse(text)?.to_bits()
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

impl Decimal {
    /// `unscaled` × 10^−`scale`, as SQL holds a decimal.
    pub fn from_scaled(unscaled: i128, scale: i8) -> Self {
        Self { negative: unscaled < 0, coefficient: unscaled.unsigned_abs(), exponent: -i32::from(scale) }
    }

    /// Plain or scientific notation, with up to 38 significant digits.
    pub fn parse(text: &str) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut exponent = exponent.parse::<i64>().ok()?.saturating_sub(fraction.len() as i64);
        let mut coefficient = 0u128;
        for digit in whole.chars().chain(fraction.chars()) {
            match (digit.to_digit(10)?, coefficient < 10u128.pow(37)) {
                (digit, true) => coefficient = coefficient * 10 + u128::from(digit),
                (0, false) => exponent = exponent.saturating_add(1),
                _ => return None,
            }
        }
        if coefficient == 0 {
            exponent = exponent.clamp(MIN_EXPONENT.into(), MAX_EXPONENT.into());
        }
        Some(Self { negative, coefficient, exponent: exponent.try_into().ok()? })
    }

    /// The value × 10^`scale`, rounded half away from zero. `None` if that does not fit.
    pub fn to_scaled(self, scale: i8) -> Option<i128> {
        let (whole, dropped) = self.split_at(scale)?;
        let rounded = whole.checked_add((dropped == Dropped::HalfOrMore).into())?;
        self.signed(rounded)
    }

    /// The greatest integer that is not above the value, and whether it is the value.
    pub(crate) fn floor(self) -> Option<(i128, bool)> {
        let (whole, dropped) = self.split_at(0)?;
        let exact = dropped == Dropped::Nothing;
        Some((self.signed(whole.checked_add((self.negative && !exact).into())?)?, exact))
    }

    fn signed(self, magnitude: u128) -> Option<i128> {
        i128::try_from(magnitude).ok().map(|magnitude| if self.negative { -magnitude } else { magnitude })
    }

    /// The magnitude × 10^`scale`, cut off at the point.
    fn split_at(self, scale: i8) -> Option<(u128, Dropped)> {
        let shift = self.exponent.saturating_add(scale.into());
        let power = 10u128.checked_pow(shift.unsigned_abs());
        if self.coefficient == 0 {
            return Some((0, Dropped::Nothing));
        } else if shift >= 0 {
            return Some((self.coefficient.checked_mul(power?)?, Dropped::Nothing));
        }
        let Some(power) = power else { return Some((0, Dropped::UnderHalf)) };
        let dropped = match self.coefficient % power {
            0 => Dropped::Nothing,
            rest if rest < power / 2 => Dropped::UnderHalf,
            _ => Dropped::HalfOrMore,
        };
        Some((self.coefficient / power, dropped))
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        let magnitude = match self.as_exact_doubles() {
            // Both operands are exact, so the one rounding is the right one.
            Some((coefficient, power)) if self.exponent < 0 => coefficient / power,
            Some((coefficient, power)) => coefficient * power,
            None => format_in(&mut [0; 64], format_args!("{}e{}", self.coefficient, self.exponent))
                .parse()
                .unwrap_or(f64::NAN),
        };
        if self.negative { -magnitude } else { magnitude }
    }

    /// The coefficient and 10^|exponent|, if doubles hold both exactly, as they do for amounts of money.
    fn as_exact_doubles(self) -> Option<(f64, f64)> {
        let power = 10u64.checked_pow(self.exponent.unsigned_abs())?;
        (self.coefficient < 1 << 53).then_some((self.coefficient as u64 as f64, power as f64))
    }

    /// The same value with no zeros at the end of the coefficient.
    pub(crate) fn normalized(mut self) -> Self {
        while self.coefficient != 0 && self.coefficient.is_multiple_of(10) {
            self.coefficient /= 10;
            self.exponent += 1;
        }
        self
    }

    /// The decimal128 of the same value, with the exponent as close as it can be.
    pub(crate) fn to_bits(mut self) -> Option<u128> {
        while self.coefficient >= COEFFICIENT_LIMIT || self.exponent < MIN_EXPONENT {
            self.coefficient = self.coefficient.is_multiple_of(10).then_some(self.coefficient / 10)?;
            self.exponent = self.exponent.checked_add(1)?;
        }
        while self.exponent > MAX_EXPONENT {
            self.coefficient = Some(self.coefficient * 10).filter(|&padded| padded < COEFFICIENT_LIMIT)?;
            self.exponent -= 1;
        }
        let sign = if self.negative { SIGN } else { 0 };
        Some(sign | ((self.exponent - MIN_EXPONENT) as u128) << 113 | self.coefficient)
    }

    pub(crate) fn compare(self, other: Self) -> Ordering {
        self.sign().cmp(&other.sign()).then_with(|| match self.sign() {
            0 => Ordering::Equal,
            1 => self.compare_magnitude(other),
            _ => other.compare_magnitude(self),
        })
    }

    fn sign(self) -> i8 {
        i8::from(self.coefficient != 0) * if self.negative { -1 } else { 1 }
    }

    fn compare_magnitude(self, other: Self) -> Ordering {
        if self.exponent < other.exponent {
            return other.compare_magnitude(self).reverse();
        }
        let power = 10u128.checked_pow(self.exponent.abs_diff(other.exponent));
        let aligned = power.and_then(|power| self.coefficient.checked_mul(power));
        aligned.map_or(Ordering::Greater, |aligned| aligned.cmp(&other.coefficient))
    }

    /// Compares exactly with a double that is not NaN.
    pub(crate) fn compare_f64(self, double: f64) -> Ordering {
        match self.to_f64().partial_cmp(&double) {
            Some(Ordering::Equal) | None => self.side_of_nearest(double),
            // Rounding never reverses an order.
            Some(order) => order,
        }
    }

    /// Where the value lies from the double that it rounds to.
    pub(crate) fn side_of_nearest(self, nearest: f64) -> Ordering {
        let side = if nearest == 0.0 {
            self.coefficient.cmp(&0)
        } else if nearest.is_infinite() {
            Ordering::Less
        } else if let Some((coefficient, power)) = self.as_exact_doubles() {
            // A fused multiply-add rounds only at the end, so the remainder has its true sign.
            let remainder = if self.exponent < 0 {
                nearest.abs().mul_add(-power, coefficient)
            } else {
                coefficient.mul_add(power, -nearest.abs())
            };
            remainder.partial_cmp(&0.0).unwrap_or(Ordering::Equal)
        } else {
            self.compare_digits(nearest.abs())
        };
        if self.negative { side.reverse() } else { side }
    }

    fn compare_digits(self, double: f64) -> Ordering {
        // No double has more than 767 significant digits, so this prints it whole.
        let mut buffer = [0; 800];
        let printed = format_in(&mut buffer, format_args!("{double:.767e}"));
        let (their_digits, their_exponent) = printed.split_once('e').unwrap_or_default();
        let their_digits = their_digits.trim_end_matches(['0', '.']).bytes().filter(u8::is_ascii_digit);
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.coefficient);
        let exponent = i64::from(self.exponent) + digits.len() as i64 - 1;
        exponent
            .cmp(&their_exponent.parse().unwrap_or_default())
            .then_with(|| digits.trim_end_matches('0').bytes().cmp(their_digits))
    }

    /// Appends the text that the decimal128 specification gives it.
    pub fn write(self, out: &mut String) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.coefficient);
        let before_point = digits.len() as i64 + i64::from(self.exponent);
        if self.negative {
            out.push('-');
        }
        if self.exponent > 0 || before_point < -5 {
            let (first, rest) = digits.split_at(1);
            out.extend([first, if rest.is_empty() { "" } else { "." }, rest]);
            out.push_str(if before_point > 0 { "E+" } else { "E" });
            out.push_str(itoa::Buffer::new().format(before_point - 1));
        } else if before_point > 0 {
            let (whole, fraction) = digits.split_at(before_point as usize);
            out.extend([whole, if fraction.is_empty() { "" } else { "." }, fraction]);
        } else {
            out.extend(["0.", &"00000"[..-before_point as usize], digits]);
        }
    }
}

/// What cutting a number off at the point left out.
#[derive(PartialEq)]
enum Dropped {
    Nothing,
    UnderHalf,
    HalfOrMore,
}

/// Formats on the stack. The text is empty if it does not fit.
fn format_in<'a>(buffer: &'a mut [u8], arguments: std::fmt::Arguments<'_>) -> &'a str {
    let mut cursor = std::io::Cursor::new(&mut *buffer);
    let length = cursor.write_fmt(arguments).map_or(0, |()| cursor.position() as usize);
    str::from_utf8(&buffer[..length]).unwrap_or_default()
}
