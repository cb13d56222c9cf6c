//! Decimal numbers of any size, read where their text lies.

use std::ops::Range;

/// Bounds what a short text can grow to. Every double is within it.
const MAX_EXPONENT: u32 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Digits<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    /// How many digits come before the point, once the exponent has moved it.
    point: i64,
    /// From the first digit that is not zero to the last. Empty for zero.
    significant: Range<i64>,
}

impl<'a> Digits<'a> {
    /// Plain or scientific notation.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = match text {
            [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
            _ => (false, text),
        };
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?,
            _ => return None,
        };
        (exponent.unsigned_abs() <= MAX_EXPONENT).then(|| Self::new(negative, whole, fraction, exponent.into()))
    }

    pub fn new(negative: bool, whole: &'a [u8], fraction: &'a [u8], exponent: i64) -> Self {
        let (length, point) = ((whole.len() + fraction.len()) as i64, whole.len() as i64 + exponent);
        let mut digits = Self { negative, whole, fraction, point, significant: point..point };
        match (0..length).find(|&index| digits.at(index) != b'0') {
            Some(first) => {
                let last = (first..length).rfind(|&index| digits.at(index) != b'0').unwrap_or(first);
                digits.significant = first..last + 1;
            }
            None => digits.negative = false,
        }
        digits
    }

    #[inline]
    fn at(&self, index: i64) -> u8 {
        let Ok(index) = usize::try_from(index) else { return b'0' };
        *self.whole.get(index).or_else(|| self.fraction.get(index - self.whole.len())).unwrap_or(&b'0')
    }

    pub fn is_zero(&self) -> bool {
        self.significant.is_empty()
    }

    /// The power of ten that a number other than zero is just below.
    pub fn magnitude(&self) -> i64 {
        self.point - self.significant.start
    }

    pub fn significant(&self) -> impl Iterator<Item = u8> {
        self.significant.clone().map(|index| self.at(index))
    }

    /// The decimal places as written, zeros included.
    pub fn written_scale(&self) -> i64 {
        (self.whole.len() + self.fraction.len()) as i64 - self.point
    }

    /// Whether it has this many decimal places or fewer, zeros aside.
    pub fn fits_scale(&self, scale: i64) -> bool {
        self.is_zero() || self.significant.end - self.point <= scale
    }

    /// Whether it has no more digits than this when it is written with `scale` places.
    pub fn fits_precision(&self, precision: i64, scale: i64) -> bool {
        self.is_zero() || self.magnitude() + scale <= precision
    }

    /// The value × 10^`scale`, if that is a whole number of at most 38 digits.
    pub fn to_scaled(&self, scale: i64) -> Option<i128> {
        if !self.fits_scale(scale) || !self.fits_precision(38, scale) {
            return None;
        }
        let places = self.significant.start..self.point + scale;
        let magnitude = places.fold(0, |sum, index| sum * 10 + i128::from(self.at(index) - b'0'));
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// Appends it in plain notation with `scale` places.
    pub fn write(&self, scale: i64, out: &mut Vec<u8>) {
        out.extend(self.negative.then_some(b'-'));
        out.extend((self.significant.start.min(self.point - 1)..self.point).map(|index| self.at(index)));
        if scale > 0 {
            out.push(b'.');
            out.extend((self.point..self.point + scale).map(|index| self.at(index)));
        }
    }
}

#[inline]
pub(crate) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
