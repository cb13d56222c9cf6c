use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};
use tailwater_proto::v1;
use tailwater_proto::v1::parameter::Value as Sent;
use uuid::Uuid;

/// A SQL value: a parameter, or a cell of a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// An exact number's digits, such as `-12.50`.
    Numeric(String),
    Text(String),
    Bytes(Vec<u8>),
    Date(NaiveDate),
    Time(NaiveTime),
    Timestamp(NaiveDateTime),
    TimestampTz(DateTime<Utc>),
    Interval(Interval),
    Uuid(Uuid),
    /// JSON text.
    Json(String),
    Array(Vec<Value>),
}

/// The parts are kept apart, since months and days differ in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub microseconds: i64,
}

impl Value {
    pub(crate) fn into_parameter(self) -> v1::Parameter {
        let value = match self {
            Self::Null => return v1::Parameter { value: None },
            Self::Bool(value) => Sent::BoolValue(value),
            Self::Int(value) => Sent::IntValue(value),
            Self::Double(value) => Sent::DoubleValue(value),
            Self::Numeric(digits) => Sent::NumericValue(digits),
            Self::Text(text) | Self::Json(text) => Sent::TextValue(text),
            Self::Bytes(bytes) => Sent::BytesValue(bytes.into()),
            Self::Date(date) => Sent::DateValue(date.to_epoch_days()),
            Self::Time(time) => Sent::TimeValue(
                i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000),
            ),
            Self::Timestamp(time) => Sent::LocalTimestampValue(time.and_utc().timestamp_micros()),
            Self::TimestampTz(time) => Sent::TimestampValue(time.timestamp_micros()),
            Self::Interval(Interval { months, days, microseconds }) => {
                Sent::IntervalValue(v1::Interval { months, days, microseconds })
            }
            Self::Uuid(uuid) => Sent::TextValue(uuid.to_string()),
            Self::Array(items) => {
                Sent::ArrayValue(v1::Array { items: items.into_iter().map(Self::into_parameter).collect() })
            }
        };
        v1::Parameter { value: Some(value) }
    }

    /// An array of anything that converts. `Vec<u8>` by itself converts to bytes.
    pub fn array(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! conversions {
    ($($native:ty => $variant:ident),*) => {$(
        impl From<$native> for Value {
            fn from(value: $native) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(
    bool => Bool, i16 => Int, i32 => Int, u32 => Int, i64 => Int, f32 => Double, f64 => Double,
    &str => Text, &String => Text, String => Text, &[u8] => Bytes, Vec<u8> => Bytes,
    NaiveDate => Date, NaiveTime => Time, NaiveDateTime => Timestamp,
    DateTime<Utc> => TimestampTz, SystemTime => TimestampTz, Interval => Interval, Uuid => Uuid
);

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        Self::Json(json.to_string())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
