//! From the driver's errors to a kind, which decides how ingestion retries, and the operator's fix.

use mongodb::error::ErrorKind as DriverKind;
use tailwater_model::{Error, ErrorKind};

const UNAUTHORIZED: i32 = 13;
const AUTHENTICATION_FAILED: i32 = 18;
const NAMESPACE_NOT_FOUND: i32 = 26;
const CAPPED_POSITION_LOST: i32 = 136;
const CHANGE_STREAM_FATAL: i32 = 280;
const HISTORY_LOST: i32 = 286;
const UUID_MISMATCH: i32 = 361;
const TOO_LARGE: i32 = 10334;

/// Elections, shutdowns, networks, time-outs, stale routing, overload, and cursors that were killed.
const PASSING: [i32; 31] = [
    6, 7, 24, 43, 50, 63, 64, 89, 91, 133, 134, 150, 175, 189, 202, 234, 237, 262, 292, 317, 358, 384, 462, 9001,
    10107, 11600, 11601, 11602, 13388, 13435, 13436,
];

pub(crate) fn classify(cause: mongodb::error::Error) -> Error {
    let unreachable = |message| {
        Error::new(ErrorKind::SourceUnreachable, format!("cannot reach MongoDB: {message}")).with_hint(
            "Check the location's URL and the network. TLS is on for every host but localhost, unless the URL has \
             tls=false; for a private authority add tlsCAFile",
        )
    };
    let login_refused = |message| {
        Error::new(ErrorKind::SourceDenied, format!("MongoDB refused the login: {message}"))
            .with_hint("Check USER and PASSWORD, and that authSource in the URL names the user's database")
    };
    match *cause.kind {
        DriverKind::Command(error) => {
            let message = format!("{} (MongoDB error {})", error.message, error.code);
            match error.code {
                AUTHENTICATION_FAILED => login_refused(message),
                UNAUTHORIZED => Error::new(ErrorKind::SourceDenied, "MongoDB does not authorize the location's user")
                    .with_hint("The location needs a USER whose role has find and changeStream on the collection"),
                CAPPED_POSITION_LOST | CHANGE_STREAM_FATAL | HISTORY_LOST => history_lost(message),
                NAMESPACE_NOT_FOUND | UUID_MISMATCH => collection_gone("dropped, renamed or replaced"),
                TOO_LARGE => Error::new(ErrorKind::HistoryLost, format!("{OVERSIZED}: {message}")).with_hint(RELOAD),
                code if PASSING.contains(&code) => {
                    Error::new(ErrorKind::SourceUnreachable, format!("MongoDB broke off a read: {message}"))
                }
                _ => Error::new(ErrorKind::SourceFailed, message),
            }
        }
        DriverKind::Authentication { message, .. } => login_refused(message),
        DriverKind::ServerSelection { message, .. } | DriverKind::IncompatibleServer { message, .. }
            if message.contains("wire version") =>
        {
            too_old()
        }
        DriverKind::ServerSelection { message, .. }
        | DriverKind::DnsResolve { message, .. }
        | DriverKind::ConnectionPoolCleared { message, .. } => unreachable(message),
        DriverKind::Io(error) => unreachable(error.to_string()),
        other => Error::new(ErrorKind::SourceFailed, other.to_string()),
    }
}

const OVERSIZED: &str = "MongoDB cannot send a change";

/// Such an error does not say which collection the change is in.
pub(crate) fn is_oversized_change(error: &Error) -> bool {
    error.message.starts_with(OVERSIZED)
}

pub(crate) const RELOAD: &str = "Run ALTER CDC TABLE … RELOAD to load the table again";

fn history_lost(message: String) -> Error {
    Error::new(ErrorKind::HistoryLost, format!("history lost, the oplog does not reach back far enough: {message}"))
        .with_hint(format!("{RELOAD}, and size the oplog to outlast the longest pause"))
}

pub(crate) fn collection_gone(how: &str) -> Error {
    Error::new(ErrorKind::SourceObjectGone, format!("the collection was {how}")).with_hint(
        "A mirror follows a new collection of that name by itself. For any other table create a new stream, DETACH \
         STREAM, ATTACH STREAM the new one and RESUME",
    )
}

pub(crate) fn too_old() -> Error {
    Error::new(
        ErrorKind::SourceUnsuitable,
        "the server's version is older than MongoDB 6.0, the first with post-images",
    )
    .with_hint("Upgrade it to 6.0 or later, then run db.adminCommand({setFeatureCompatibilityVersion: \"6.0\"})")
}

pub(crate) fn foreign_shard_key(namespace: &str) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, format!("{namespace} has a shard key other than _id, so _id may repeat"))
        .with_hint(format!("Run sh.reshardCollection({namespace:?}, {{_id: \"hashed\"}})"))
}

pub(crate) fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::SourceFailed, format!("MongoDB sent a reply with no valid {what}"))
}
