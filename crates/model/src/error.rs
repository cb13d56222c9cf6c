use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong and, where it is known, how to mend it. It holds no passwords and no documents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Syntax,
    /// A statement or setting that parses but makes no sense.
    Invalid,
    /// A value that a cast or a function cannot take.
    BadValue,
    Unsupported,
    NotFound,
    AlreadyExists,
    /// Something depends on the object.
    InUse,
    /// The object is not in a state that allows this, such as `SYNC` on a paused table.
    WrongState,
    /// A table is loading, or older than `max_staleness`.
    Stale,
    LimitExceeded,
    OutOfMemory,
    Cancelled,
    Timeout,
    Unauthenticated,
    PermissionDenied,
    /// This node does not lead the group. Nothing was done, and the leader can be asked.
    NotLeader,
    /// A node or a quorum is out of reach. A write may or may not have been applied.
    Unavailable,
    /// A commit did not start from the stored position.
    Fenced,
    /// The source cannot be reached, or is between primaries.
    SourceUnreachable,
    /// The source refuses the login or the role.
    SourceDenied,
    /// The source does not meet a prerequisite.
    SourceUnsuitable,
    /// The source no longer has changes, or document images, that the table needs.
    HistoryLost,
    /// The collection was dropped, renamed or replaced.
    SourceObjectGone,
    /// Any other error from the source.
    SourceFailed,
    Storage,
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts what was being done before the cause.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    /// Whether the cluster may answer the same call once it has a leader again.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::NotLeader | ErrorKind::Unavailable)
    }
}

impl ErrorKind {
    pub fn sqlstate(self) -> &'static str {
        match self {
            Self::Syntax => "42601",
            Self::Invalid => "42000",
            Self::BadValue => "22000",
            Self::Unsupported => "0A000",
            Self::NotFound => "42P01",
            Self::AlreadyExists => "42710",
            Self::InUse => "2BP01",
            Self::WrongState | Self::Stale => "55000",
            Self::LimitExceeded => "54000",
            Self::OutOfMemory => "53200",
            Self::Cancelled | Self::Timeout => "57014",
            Self::Unauthenticated => "28P01",
            Self::PermissionDenied => "42501",
            Self::NotLeader | Self::Unavailable => "57P03",
            Self::Fenced => "40001",
            Self::SourceUnreachable => "HV00N",
            Self::SourceDenied
            | Self::SourceUnsuitable
            | Self::HistoryLost
            | Self::SourceObjectGone
            | Self::SourceFailed => "HV000",
            Self::Storage => "58030",
            Self::Internal => "XX000",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, ". {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Storage, cause.to_string())
    }
}
