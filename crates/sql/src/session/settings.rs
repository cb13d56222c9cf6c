//! What `SET` and `SHOW` know. Nothing here reaches DataFusion's own settings.

use std::collections::BTreeMap;
use std::time::Duration;

use tailwater_model::{DEFAULT_SCHEMA, Error, ErrorKind, Result};

/// The version that Postgres drivers are told, which decides what they send.
pub(crate) const POSTGRES_VERSION: &str = "16.0";
const MAX_VALUE_BYTES: usize = 256;
/// As in Postgres. It also keeps a deadline within what a clock can hold.
const MAX_DURATION: Duration = Duration::from_millis(i32::MAX as u64);

struct Setting {
    name: &'static str,
    default: &'static str,
    takes: Takes,
}

enum Takes {
    /// A span of time. A bare number is milliseconds, and zero is no limit.
    Timeout,
    /// A span of time with its unit, or `off`.
    Staleness,
    Switch,
    /// Drivers send it, and it has no effect here.
    Anything,
    /// Only these, in lower case without punctuation, which all mean the default.
    Spellings(&'static [&'static str]),
    SearchPath,
}

const fn setting(name: &'static str, default: &'static str, takes: Takes) -> Setting {
    Setting { name, default, takes }
}

const READ_COMMITTED: Takes = Takes::Spellings(&["readcommitted", "readuncommitted"]);

static SETTINGS: [Setting; 21] = [
    setting("application_name", "", Takes::Anything),
    setting("bytea_output", "hex", Takes::Spellings(&["hex"])),
    setting("client_encoding", "UTF8", Takes::Spellings(&["utf8", "unicode"])),
    setting("client_min_messages", "notice", Takes::Anything),
    setting("DateStyle", "ISO, MDY", Takes::Spellings(&["iso", "isomdy", "isoymd"])),
    setting("default_transaction_isolation", "read committed", READ_COMMITTED),
    setting("default_transaction_read_only", "off", Takes::Switch),
    setting("extra_float_digits", "1", Takes::Anything),
    setting("integer_datetimes", "on", Takes::Spellings(&[])),
    setting("IntervalStyle", "postgres", Takes::Spellings(&["postgres"])),
    setting("lock_timeout", "0", Takes::Timeout),
    setting("max_staleness", "off", Takes::Staleness),
    // `CREATE APPLICATION` sets it, so that `CREATE SOURCE` knows its application.
    setting("open_application", "", Takes::Anything),
    setting("search_path", DEFAULT_SCHEMA, Takes::SearchPath),
    setting("server_encoding", "UTF8", Takes::Spellings(&[])),
    setting("server_version", POSTGRES_VERSION, Takes::Spellings(&[])),
    setting("server_version_num", "160000", Takes::Spellings(&[])),
    setting("standard_conforming_strings", "on", Takes::Spellings(&["on", "true"])),
    setting("statement_timeout", "0", Takes::Timeout),
    setting("TimeZone", "UTC", Takes::Spellings(&["utc", "etcutc", "gmt", "z", "0", "0000", "local"])),
    setting("transaction_isolation", "read committed", READ_COMMITTED),
];

/// The settings that differ from their defaults.
#[derive(Clone, Default)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    /// No value means the default.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let setting = find(name)?;
        match value.map(|value| setting.check(value)).transpose()? {
            Some(value) if value != setting.default => self.0.insert(setting.name, value),
            _ => self.0.remove(setting.name),
        };
        Ok(())
    }

    /// The setting's own spelling, and its value.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str)> {
        find(name).map(|setting| self.entry(setting))
    }

    pub fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        SETTINGS.iter().map(|setting| self.entry(setting))
    }

    fn entry(&self, setting: &Setting) -> (&'static str, &str) {
        (setting.name, self.0.get(setting.name).map_or(setting.default, String::as_str))
    }

    pub fn changed(&self) -> Vec<(String, String)> {
        self.0.iter().map(|(name, value)| (name.to_string(), value.clone())).collect()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.duration("statement_timeout")
    }

    pub fn max_staleness(&self) -> Option<Duration> {
        self.duration("max_staleness")
    }

    pub fn read_only(&self) -> bool {
        self.0.contains_key("default_transaction_read_only")
    }

    fn duration(&self, name: &str) -> Option<Duration> {
        humantime::parse_duration(self.0.get(name)?).ok()
    }
}

fn find(name: &str) -> Result<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, format!("there is no setting {name}")).with_hint("SHOW ALL lists the settings")
    })
}

impl Setting {
    /// The value as `SHOW` prints it.
    fn check(&self, value: &str) -> Result<String> {
        let wrong = |kind, rule: &str| Error::new(kind, format!("{} {rule}", self.name));
        if value.len() > MAX_VALUE_BYTES {
            return Err(wrong(ErrorKind::LimitExceeded, &format!("can be {MAX_VALUE_BYTES} bytes long")));
        }
        let lowercase = value.trim().to_ascii_lowercase();
        let span = |text: &str| {
            let span = humantime::parse_duration(text).ok().filter(|span| *span <= MAX_DURATION);
            span.ok_or_else(|| wrong(ErrorKind::Invalid, "takes a time of up to 24 days, such as '5s' or '250ms'"))
        };
        let only_default = || wrong(ErrorKind::Unsupported, &format!("can only be {}", self.default));
        Ok(match self.takes {
            Takes::Timeout | Takes::Staleness if ["0", "off"].contains(&lowercase.as_str()) => self.default.to_owned(),
            Takes::Timeout => {
                let unit = if lowercase.ends_with(|c: char| c.is_ascii_digit()) { "ms" } else { "" };
                match span(&format!("{lowercase}{unit}"))? {
                    Duration::ZERO => self.default.to_owned(),
                    span => humantime::format_duration(span).to_string(),
                }
            }
            Takes::Staleness => humantime::format_duration(span(&lowercase)?).to_string(),
            Takes::Switch => match lowercase.as_str() {
                "on" | "true" | "1" => "on".to_owned(),
                "off" | "false" | "0" => "off".to_owned(),
                _ => return Err(wrong(ErrorKind::Invalid, "is on or off")),
            },
            Takes::Anything => value.to_owned(),
            Takes::Spellings(spellings) => {
                let bare = lowercase.replace(|c: char| !c.is_ascii_alphanumeric(), "");
                spellings.contains(&bare.as_str()).then(|| self.default.to_owned()).ok_or_else(only_default)?
            }
            Takes::SearchPath => {
                let mut schemas = lowercase.split(',').map(|schema| schema.trim_matches([' ', '"']));
                let usual = schemas.all(|schema| [DEFAULT_SCHEMA, "$user", "pg_catalog"].contains(&schema));
                usual.then(|| self.default.to_owned()).ok_or_else(only_default)?
            }
        })
    }
}
