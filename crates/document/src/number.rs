//! BSON's four kinds of number as one, compared by exact value.

use std::cmp::Ordering;

use crate::Decimal;

/// 2^63, the first double past every `i64`.
const INT_LIMIT: f64 = -(i64::MIN as f64);

/// A stored or SQL number. A decimal128 NaN or infinity is a `Double`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Double(f64),
    Decimal(Decimal),
}

impl Number {
    /// The nearest double.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Double(double) => double,
            Self::Decimal(decimal) => decimal.to_f64(),
        }
    }

    /// The digits that it prints as, so that the double 0.1 is 0.1. `None` for NaN and the infinities.
    pub fn to_decimal(self) -> Option<Decimal> {
        match self {
            Self::Int(int) => Some(Decimal::from_scaled(int.into(), 0)),
            Self::Double(double) => Decimal::parse(ryu::Buffer::new().format(double)),
            Self::Decimal(decimal) => Some(decimal),
        }
    }

    /// The value, if it is a whole number in range.
    pub fn to_i64(self) -> Option<i64> {
        self.floor().and_then(|(floor, exact)| exact.then_some(floor))
    }

    pub fn is_nan(self) -> bool {
        matches!(self, Self::Double(double) if double.is_nan())
    }

    /// The greatest integer that is not above the value, if it is in range, and whether it is the value.
    #[inline]
    pub(crate) fn floor(self) -> Option<(i64, bool)> {
        match self {
            Self::Int(int) => Some((int, true)),
            Self::Double(double) => {
                (-INT_LIMIT..INT_LIMIT).contains(&double).then(|| (double.floor() as i64, double.floor() == double))
            }
            Self::Decimal(decimal) => decimal.floor().and_then(|(floor, exact)| Some((floor.try_into().ok()?, exact))),
        }
    }

    /// By exact value. As in a MongoDB query, NaN equals NaN and is neither less nor greater than anything.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        if self.is_nan() || other.is_nan() {
            return (self.is_nan() && other.is_nan()).then_some(Ordering::Equal);
        }
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(&right)),
            (Self::Double(left), Self::Double(right)) => left.partial_cmp(&right),
            (Self::Int(left), Self::Double(right)) => {
                Some((left as f64).partial_cmp(&right)?.then_with(|| i128::from(left).cmp(&(right as i128))))
            }
            (Self::Decimal(left), Self::Double(right)) => Some(left.compare_f64(right)),
            (Self::Double(_), _) => other.compare(self).map(Ordering::reverse),
            _ => Some(self.to_decimal()?.compare(other.to_decimal()?)),
        }
    }

    /// Compares a stored number with one from SQL, where `19.99` is meant to match both the double and the decimal
    /// that print so, though the two differ in their seventeenth digit. Against an integer it is exact.
    pub fn compare_sql(self, sql: Self) -> Option<Ordering> {
        match (self, sql) {
            (Self::Double(_), Self::Decimal(decimal)) if sql.to_i64().is_none() => {
                self.compare(Self::Double(decimal.to_f64()))
            }
            (Self::Decimal(_), Self::Double(_)) if sql.to_i64().is_none() => {
                self.compare(sql.to_decimal().map_or(sql, Self::Decimal))
            }
            _ => self.compare(sql),
        }
    }

    /// Appends its digits, or `NaN`, `Infinity` or `-Infinity`. A double keeps a point or an exponent.
    pub fn write(self, out: &mut String) {
        match self {
            Self::Int(int) => out.push_str(itoa::Buffer::new().format(int)),
            Self::Double(double) if double.is_finite() => out.push_str(ryu::Buffer::new().format_finite(double)),
            Self::Double(f64::INFINITY) => out.push_str("Infinity"),
            Self::Double(f64::NEG_INFINITY) => out.push_str("-Infinity"),
            Self::Double(_) => out.push_str("NaN"),
            Self::Decimal(decimal) => decimal.write(out),
        }
    }
}
