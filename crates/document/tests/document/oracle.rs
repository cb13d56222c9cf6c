//! A slow, plain model of BSON that shares no code with the crate: its encoding, MongoDB's order and Extended JSON.

use std::cmp::Ordering;

use base64::prelude::*;
use num_bigint::BigInt;
use serde_json::json;

use crate::Owned;

pub type Text = Vec<u8>;

#[derive(Clone, Debug)]
pub enum Model {
    MinKey,
    Undefined,
    Null,
    Int(i32),
    Long(i64),
    Double(f64),
    /// Negative, coefficient, exponent.
    Decimal(bool, u128, i32),
    DecimalNan,
    DecimalInfinity(bool),
    String(Text),
    Symbol(Text),
    Document(Vec<(Text, Model)>),
    Array(Vec<Model>),
    Binary(u8, Vec<u8>),
    ObjectId([u8; 12]),
    Boolean(bool),
    Date(i64),
    Timestamp(u32, u32),
    Regex(Text, Text),
    DbPointer(Text, [u8; 12]),
    Code(Text),
    CodeWithScope(Text, Vec<(Text, Model)>),
    MaxKey,
}

/// A place on the number line. A finite one is a numerator and a positive denominator.
enum Exact {
    Nan,
    Infinite(bool),
    Finite(BigInt, BigInt),
}

impl Exact {
    fn scaled(negative: bool, mantissa: u128, base: u8, exponent: i32) -> Self {
        let mantissa = BigInt::from(mantissa) * if negative { -1 } else { 1 };
        let power = BigInt::from(base).pow(exponent.unsigned_abs());
        if exponent < 0 { Self::Finite(mantissa, power) } else { Self::Finite(mantissa * power, 1.into()) }
    }

    fn order(&self, other: &Self) -> Ordering {
        let rank = |exact: &Self| match exact {
            Self::Nan => 0,
            Self::Infinite(true) => 1,
            Self::Finite(..) => 2,
            Self::Infinite(false) => 3,
        };
        match (self, other) {
            (Self::Finite(a, b), Self::Finite(c, d)) => (a * d).cmp(&(c * b)),
            _ => rank(self).cmp(&rank(other)),
        }
    }
}

impl Model {
    pub fn encode(&self) -> Owned {
        let decimal = |bits: u128| (0x13, bits.to_le_bytes().to_vec());
        let (tag, bytes) = match self {
            Self::Double(double) => (0x01, double.to_le_bytes().to_vec()),
            Self::String(text) => (0x02, string(text)),
            Self::Document(fields) => (0x03, document(fields)),
            Self::Array(items) => {
                let names = (0..).map(|index: usize| index.to_string().into_bytes());
                (0x04, document(&names.zip(items.iter().cloned()).collect::<Vec<_>>()))
            }
            Self::Binary(subtype, data) => {
                let payload = if *subtype == 2 { sized(0, data) } else { data.clone() };
                (0x05, sized(-1, &[&[*subtype][..], &payload].concat()))
            }
            Self::Undefined => (0x06, vec![]),
            Self::ObjectId(id) => (0x07, id.to_vec()),
            Self::Boolean(truth) => (0x08, vec![*truth as u8]),
            Self::Date(millis) => (0x09, millis.to_le_bytes().to_vec()),
            Self::Null => (0x0A, vec![]),
            Self::Regex(pattern, flags) => (0x0B, [pattern, &[0][..], flags, &[0]].concat()),
            Self::DbPointer(namespace, id) => (0x0C, [string(namespace), id.to_vec()].concat()),
            Self::Code(text) => (0x0D, string(text)),
            Self::Symbol(text) => (0x0E, string(text)),
            Self::CodeWithScope(code, scope) => (0x0F, sized(4, &[string(code), document(scope)].concat())),
            Self::Int(int) => (0x10, int.to_le_bytes().to_vec()),
            Self::Timestamp(seconds, increment) => (0x11, [increment.to_le_bytes(), seconds.to_le_bytes()].concat()),
            Self::Long(long) => (0x12, long.to_le_bytes().to_vec()),
            Self::Decimal(negative, coefficient, exponent) => {
                decimal((*negative as u128) << 127 | ((exponent + 6176) as u128) << 113 | coefficient)
            }
            Self::DecimalNan => decimal(0xFE << 120 | 5),
            Self::DecimalInfinity(negative) => decimal((*negative as u128) << 127 | 0x78 << 120),
            Self::MaxKey => (0x7F, vec![]),
            Self::MinKey => (0xFF, vec![]),
        };
        Owned { tag, bytes }
    }

    fn exact(&self) -> Option<Exact> {
        Some(match *self {
            Self::Int(int) => Exact::Finite(int.into(), 1.into()),
            Self::Long(long) => Exact::Finite(long.into(), 1.into()),
            Self::Double(double) if double.is_nan() => Exact::Nan,
            Self::Double(double) if double.is_infinite() => Exact::Infinite(double < 0.0),
            Self::Double(double) => {
                let (exponent, fraction) = ((double.to_bits() >> 52 & 0x7FF) as i32, double.to_bits() % (1 << 52));
                let mantissa = if exponent == 0 { fraction } else { fraction + (1 << 52) };
                Exact::scaled(double < 0.0, mantissa.into(), 2, exponent.max(1) - 1075)
            }
            Self::Decimal(negative, coefficient, exponent) => Exact::scaled(negative, coefficient, 10, exponent),
            Self::DecimalNan => Exact::Nan,
            Self::DecimalInfinity(negative) => Exact::Infinite(negative),
            _ => return None,
        })
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::DecimalNan) || matches!(self, Self::Double(double) if double.is_nan())
    }

    pub fn family(&self) -> u8 {
        match self {
            Self::MinKey => 0,
            Self::Undefined => 1,
            Self::Null => 2,
            Self::Int(_) | Self::Long(_) | Self::Double(_) => 3,
            Self::Decimal(..) | Self::DecimalNan | Self::DecimalInfinity(_) => 3,
            Self::String(_) | Self::Symbol(_) => 4,
            Self::Document(_) => 5,
            Self::Array(_) => 6,
            Self::Binary(..) => 7,
            Self::ObjectId(_) => 8,
            Self::Boolean(_) => 9,
            Self::Date(_) => 10,
            Self::Timestamp(..) => 11,
            Self::Regex(..) => 12,
            Self::DbPointer(..) => 13,
            Self::Code(_) => 14,
            Self::CodeWithScope(..) => 15,
            Self::MaxKey => 16,
        }
    }

    pub fn order(&self, other: &Self) -> Ordering {
        use Model::*;
        let stored_length = |subtype: u8, data: &[u8]| data.len() + if subtype == 2 { 4 } else { 0 };
        self.family().cmp(&other.family()).then_with(|| match (self, other) {
            (String(a) | Symbol(a) | Code(a), String(b) | Symbol(b) | Code(b)) => a.cmp(b),
            (Document(a), Document(b)) => order_fields(a, b),
            (Array(a), Array(b)) => order_lists(a, b, Self::order),
            (Binary(s, a), Binary(t, b)) => (stored_length(*s, a), s, a).cmp(&(stored_length(*t, b), t, b)),
            (ObjectId(a), ObjectId(b)) => a.cmp(b),
            (Boolean(a), Boolean(b)) => a.cmp(b),
            (Date(a), Date(b)) => a.cmp(b),
            (Timestamp(a, i), Timestamp(b, j)) => (a, i).cmp(&(b, j)),
            (Regex(a, f), Regex(b, g)) => (a, f).cmp(&(b, g)),
            (DbPointer(a, i), DbPointer(b, j)) => (a.len(), a, i).cmp(&(b.len(), b, j)),
            (CodeWithScope(a, s), CodeWithScope(b, t)) => a.cmp(b).then_with(|| order_fields(s, t)),
            _ => self.exact().zip(other.exact()).map_or(Ordering::Equal, |(a, b)| a.order(&b)),
        })
    }

    pub fn json(&self) -> serde_json::Value {
        match self {
            Self::MinKey => json!({"$minKey": 1}),
            Self::MaxKey => json!({"$maxKey": 1}),
            Self::Undefined => json!({"$undefined": true}),
            Self::Null => json!(null),
            Self::Int(int) => json!(int),
            Self::Long(long) => json!(long),
            Self::Double(double) if double.is_finite() => json!(double),
            Self::Double(double) => json!({"$numberDouble": double.to_string().replace("inf", "Infinity")}),
            Self::Decimal(..) | Self::DecimalNan | Self::DecimalInfinity(_) => {
                let decimal = bson::Decimal128::from_bytes(self.encode().bytes.try_into().unwrap());
                json!({"$numberDecimal": decimal.to_string()})
            }
            Self::String(text) => json!(lossy(text)),
            Self::Symbol(text) => json!({"$symbol": lossy(text)}),
            Self::Code(text) => json!({"$code": lossy(text)}),
            Self::CodeWithScope(code, scope) => json!({"$code": lossy(code), "$scope": object(scope)}),
            Self::Document(fields) => object(fields),
            Self::Array(items) => items.iter().map(Self::json).collect(),
            Self::Binary(subtype, data) => {
                json!({"$binary": {"base64": BASE64_STANDARD.encode(data), "subType": format!("{subtype:02x}")}})
            }
            Self::ObjectId(id) => json!({"$oid": id.map(|byte| format!("{byte:02x}")).concat()}),
            Self::Boolean(truth) => json!(truth),
            Self::Date(millis) if (1970..=9999).contains(&civil(*millis).0) => json!({"$date": iso(*millis)}),
            Self::Date(millis) => json!({"$date": {"$numberLong": millis.to_string()}}),
            Self::Timestamp(seconds, increment) => json!({"$timestamp": {"t": seconds, "i": increment}}),
            Self::Regex(pattern, flags) => {
                let mut flags = flags.clone();
                flags.sort();
                json!({"$regularExpression": {"pattern": lossy(pattern), "options": lossy(&flags)}})
            }
            Self::DbPointer(namespace, id) => {
                json!({"$dbPointer": {"$ref": lossy(namespace), "$id": Self::ObjectId(*id).json()}})
            }
        }
    }
}

fn sized(adjustment: i32, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32 + adjustment).to_le_bytes(), bytes].concat()
}

fn string(text: &[u8]) -> Vec<u8> {
    sized(0, &[text, &[0]].concat())
}

fn document(fields: &[(Text, Model)]) -> Vec<u8> {
    let elements = fields.iter().flat_map(|(name, value)| {
        let Owned { tag, bytes } = value.encode();
        [&[tag], &name[..], &[0], &bytes].concat()
    });
    sized(4, &elements.chain([0]).collect::<Vec<_>>())
}

fn order_lists<T>(left: &[T], right: &[T], order: impl Fn(&T, &T) -> Ordering) -> Ordering {
    let first_difference = left.iter().zip(right).map(|(a, b)| order(a, b)).find(|order| order.is_ne());
    first_difference.unwrap_or(left.len().cmp(&right.len()))
}

fn order_fields(left: &[(Text, Model)], right: &[(Text, Model)]) -> Ordering {
    order_lists(left, right, |(m, a), (n, b)| (a.family(), m).cmp(&(b.family(), n)).then_with(|| a.order(b)))
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

fn object(fields: &[(Text, Model)]) -> serde_json::Value {
    fields.iter().map(|(name, value)| (lossy(name), value.json())).collect()
}

/// Year, month and day, by counting leap days.
fn civil(millis: i64) -> (i64, usize, i64) {
    let leap_days_before =
        |year: i64| (year - 1).div_euclid(4) - (year - 1).div_euclid(100) + (year - 1).div_euclid(400);
    let first_day = |year: i64| (year - 1970) * 365 + leap_days_before(year) - leap_days_before(1970);
    let day = millis.div_euclid(86_400_000);
    let estimate = 1970 + (day as f64 / 365.2425) as i64;
    let year = (estimate - 2..estimate + 3).rfind(|&year| first_day(year) <= day).unwrap();
    let february = first_day(year + 1) - first_day(year) - 337;
    let (mut month, mut day) = (0, day - first_day(year));
    let lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    while day >= lengths[month] {
        day -= lengths[month];
        month += 1;
    }
    (year, month + 1, day + 1)
}

pub fn iso(millis: i64) -> String {
    let (year, month, day) = civil(millis);
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+05}") };
    let (seconds, fraction) = (millis.div_euclid(1000).rem_euclid(86_400), millis.rem_euclid(1000));
    let time = format!("{:02}:{:02}:{:02}.{fraction:03}", seconds / 3600, seconds % 3600 / 60, seconds % 60);
    format!("{year}-{month:02}-{day:02}T{}Z", time.trim_end_matches(".000"))
}
