//! Applications, which deliver a source's events to outside targets.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, ShardId, SourcePosition, StoredSecret, TableId, UnixMillis};

/// How many checkpoints `SHOW … CHECKPOINT HISTORY` gives.
pub const HISTORY_LENGTH: u64 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    /// Its checkpoints are the rows of a table with this id, which no query can name.
    pub id: TableId,
    pub name: String,
    pub shard: ShardId,
    pub components: Vec<Component>,
    /// Where the collections of its `Incremental` sources stood when it was created.
    pub starts: Vec<Start>,
    pub created: UnixMillis,
    pub order: Order,
}

/// The last statement about an application. The number tells a second `START` from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub number: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Start,
    Quiesce,
    Stop,
    Drop,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub source: String,
    pub namespace: String,
    pub identity: Option<Bytes>,
    pub position: SourcePosition,
}

/// A source or a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    pub adapter: Adapter,
    /// What a source outputs to, or a target takes its input from.
    pub channel: String,
    /// All but the password, with their names as typed.
    pub properties: Vec<(String, String)>,
    pub password: Option<StoredSecret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adapter {
    CosmosReader,
    MongoReader,
    CosmosWriter,
    MongoWriter,
    FileWriter,
    KafkaWriter,
}

impl Adapter {
    pub const READERS: &[Self] = &[Self::CosmosReader, Self::MongoReader];
    pub const WRITERS: &[Self] = &[Self::MongoWriter, Self::CosmosWriter, Self::FileWriter, Self::KafkaWriter];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::CosmosReader => "MongoCosmosDBReader",
            Self::MongoReader => "MongoDBReader",
            Self::CosmosWriter => "MongoCosmosDBWriter",
            Self::MongoWriter => "MongoDBWriter",
            Self::FileWriter => "FileWriter",
            Self::KafkaWriter => "KafkaWriter",
        }
    }

    pub fn is_reader(self) -> bool {
        Self::READERS.contains(&self)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.adapter.is_reader() { "source" } else { "target" }, self.name)
    }
}

impl Component {
    /// Refuses a property that is not `known`, or that is given twice.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        let names = self.properties.iter().map(|(name, _)| name.as_str());
        let mut seen = Vec::new();
        for name in names.chain(self.password.as_ref().map(|_| "Password")) {
            let adapter = self.adapter.as_str();
            let Some(name) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
                return Err(Error::new(ErrorKind::Invalid, format!("{adapter} has no property {name}"))
                    .with_hint(format!("It takes {}", known.join(", "))));
            };
            if seen.contains(&name) {
                return Err(bad_property(name, "is given twice"));
            }
            seen.push(name);
        }
        Ok(())
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.properties.iter().find(|(given, _)| given.eq_ignore_ascii_case(name))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| bad_property(name, "is required"))
    }

    /// Parses a property, if it is given. An error names it.
    pub fn parse<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(parse).transpose().map_err(|error| error.context(format!("the property {name}")))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let choose = |value: &str| {
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
            let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
            chosen.map(|(_, choice)| *choice).ok_or_else(|| bad_property(name, format!("must be one of {}", words())))
        };
        self.get(name).map(choose).transpose()
    }

    pub fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let wrong = || bad_property(name, format!("must be a whole number from {} to {}", range.start(), range.end()));
        let parse = |value: &str| value.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong);
        self.get(name).map(parse).transpose()
    }

    /// What is not given of `retryInterval=60, maxRetries=3` comes from `default`.
    pub fn retry_policy(&self, name: &str, default: RetryPolicy) -> Result<RetryPolicy> {
        let wrong = || bad_property(name, "must look like 'retryInterval=30, maxRetries=3', with no negative number");
        let mut policy = default;
        for part in self.get(name).into_iter().flat_map(|value| value.split(',')) {
            let (key, number) = part.split_once('=').ok_or_else(wrong)?;
            let number: u32 = number.trim().parse().map_err(|_| wrong())?;
            match key.trim().to_ascii_lowercase().as_str() {
                "retryinterval" => policy.interval = Duration::from_secs(number.into()),
                "maxretries" => policy.attempts = number,
                _ => return Err(wrong()),
            }
        }
        Ok(policy)
    }
}

/// It does not repeat the value, since a stray quote can put a password there.
pub fn bad_property(name: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("the property {name} {why}"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    pub interval: Duration,
    /// The first one included.
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplicationState {
    Created,
    Running,
    Quiescing,
    Quiesced,
    Stopped,
    Error,
}

impl ApplicationState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Running => "running",
            Self::Quiescing => "quiescing",
            Self::Quiesced => "quiesced",
            Self::Stopped => "stopped",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationStatus {
    pub state: ApplicationState,
    /// Those that every target holds.
    pub events: u64,
    /// What stopped it, or what it is retrying after.
    pub last_error: Option<Error>,
    pub last_checkpoint_at: Option<UnixMillis>,
    pub worker: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub number: u64,
    pub at: UnixMillis,
    pub events: u64,
    /// By collection.
    pub tokens: BTreeMap<String, String>,
}

/// A statement that changes an application.
#[derive(Clone, Debug)]
pub enum Statement {
    Open(String),
    /// Without a name, it goes to the application that was opened last.
    Add {
        application: Option<String>,
        component: Component,
    },
    End(String),
    Order {
        name: String,
        action: Action,
        if_exists: bool,
    },
}
