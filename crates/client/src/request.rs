use std::collections::HashMap;
use std::time::SystemTime;

use tailwater_model::RequestId;
use tailwater_proto::v1;
use tailwater_proto::v1::parameter::Value;

/// Settings by name, with their values as `SET` takes them.
pub type Settings = HashMap<String, String>;

/// Statements to run, with their parameters and settings. A string converts to one.
#[derive(Clone)]
pub struct Request {
    message: v1::ExecuteRequest,
}

impl Request {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { message: v1::ExecuteRequest { sql: sql.into(), ..Default::default() } }
    }

    /// Gives the next parameter its value: `$1` first.
    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        self.message.parameters.push(v1::Parameter { value: value.into().0 });
        self
    }

    /// Sets something, such as `max_staleness`, for this request alone.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.message.settings.insert(name.into(), value.into());
        self
    }

    /// Takes over the settings that an earlier request ended with.
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.message.settings.extend(settings);
        self
    }

    /// Names the request, so that a write applies once even if another process sends it again.
    /// Without this, each call draws an id and keeps it through its own retries.
    pub fn with_id(mut self, id: RequestId) -> Self {
        self.message.request_id = id.to_string();
        self
    }

    pub(crate) fn into_message(self) -> v1::ExecuteRequest {
        if self.message.request_id.is_empty() { self.with_id(RequestId::random()).message } else { self.message }
    }
}

impl From<&str> for Request {
    fn from(sql: &str) -> Self {
        Self::new(sql)
    }
}

impl From<&String> for Request {
    fn from(sql: &String) -> Self {
        Self::new(sql)
    }
}

impl From<String> for Request {
    fn from(sql: String) -> Self {
        Self::new(sql)
    }
}

/// The value of a `$n` placeholder. `None` is NULL.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter(Option<Value>);

macro_rules! parameters {
    ($($native:ty => $variant:ident),*) => {$(
        impl From<$native> for Parameter {
            fn from(value: $native) -> Self {
                Self(Some(Value::$variant(value.into())))
            }
        }
    )*};
}

parameters!(
    bool => BoolValue, i32 => IntValue, u32 => IntValue, i64 => IntValue, f64 => DoubleValue,
    &str => TextValue, &String => TextValue, String => TextValue, Vec<u8> => BytesValue
);

impl From<SystemTime> for Parameter {
    fn from(time: SystemTime) -> Self {
        let micros = match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => i64::try_from(after.as_micros()).unwrap_or(i64::MAX),
            Err(before) => i64::try_from(before.duration().as_micros()).map_or(i64::MIN, |micros| -micros),
        };
        Self(Some(Value::TimestampValue(micros)))
    }
}

impl<T: Into<Parameter>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(None), Into::into)
    }
}
