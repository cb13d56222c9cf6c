use std::collections::HashMap;
use std::time::Duration;

use tailwater_model::RequestId;
use tailwater_proto::v1;

use crate::Value;

/// Settings by name, with their values as `SET` takes them.
pub type Settings = HashMap<String, String>;

/// Statements to run, with their parameters and settings. A string converts to one.
#[derive(Clone)]
pub struct Request {
    message: v1::ExecuteRequest,
    pub(crate) timeout: Option<Duration>,
}

impl Request {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { message: v1::ExecuteRequest { sql: sql.into(), ..Default::default() }, timeout: None }
    }

    /// Gives the next parameter its value: `$1` first.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.message.parameters.push(value.into().into_parameter());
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

    /// Bounds the whole call, with its retries and the reading of its rows, in place of the client's timeout.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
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
