//! From the service's replies to a kind of error, which decides what is retried, and the operator's fix.

use tailwater_document::Value;
use tailwater_model::{Error, ErrorKind, Result};

use crate::mongo::errors::collection_gone;

const UNAUTHORIZED: i32 = 13;
const AUTHENTICATION_FAILED: i32 = 18;
const NAMESPACE_NOT_FOUND: i32 = 26;
const EXCEEDED_TIME_LIMIT: i32 = 50;
const COMMAND_NOT_FOUND: i32 = 59;
const COMMAND_NOT_SUPPORTED: i32 = 115;
const CHANGE_STREAM_FATAL: i32 = 280;
const HISTORY_LOST: i32 = 286;
const TOO_MANY_REQUESTS: i32 = 16500;
/// A backend that is unavailable, networks, a cursor that has timed out, and a change of region.
const PASSING: [i32; 12] = [1, 6, 7, 43, 89, 91, 189, 9001, 10107, 11600, 11602, 13435];
/// The service appends pages of diagnostics.
const MAX_MESSAGE_CHARS: usize = 600;

/// The kind of a throttled attempt, which a [`Backoff`](super::Backoff) waits out.
pub(super) const THROTTLED: ErrorKind = ErrorKind::LimitExceeded;

/// Code 50 is what is left of 16500 once the service's own retries have run out of time.
fn is_throttling(code: i32) -> bool {
    matches!(code, TOO_MANY_REQUESTS | EXCEEDED_TIME_LIMIT)
}

/// Fails unless the reply says `ok`.
pub(super) fn check(reply: Value<'_>) -> Result<()> {
    if reply.get("ok").is_some_and(|ok| ok.as_f64() == Some(1.0) || ok.as_bool() == Some(true)) {
        return Ok(());
    }
    let code = reply.get("code").and_then(Value::as_f64).unwrap_or(0.0) as i32;
    let said = ["errmsg", "errMsg", "$err"].into_iter().find_map(|name| reply.get(name)?.as_str());
    let message = format!("{:.MAX_MESSAGE_CHARS$} (Cosmos DB error {code})", said.unwrap_or("a command failed"));
    Err(match code {
        code if is_throttling(code) => Error::new(THROTTLED, message),
        UNAUTHORIZED | AUTHENTICATION_FAILED => denied(&message),
        NAMESPACE_NOT_FOUND => collection_gone("dropped"),
        COMMAND_NOT_FOUND | COMMAND_NOT_SUPPORTED => Error::new(ErrorKind::SourceUnsuitable, message)
            .with_hint("SOURCE = 'COSMOSDB' is for accounts with request units. For other servers write 'MONGODB'"),
        CHANGE_STREAM_FATAL | HISTORY_LOST => history_lost(&message),
        code if PASSING.contains(&code) => {
            Error::new(ErrorKind::SourceUnreachable, format!("Cosmos DB broke off a request: {message}"))
        }
        _ => Error::new(ErrorKind::SourceFailed, message),
    })
}

pub(super) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::SourceUnreachable, format!("cannot reach Cosmos DB: {cause}")).with_hint(
        "Check the URL, the network and the account's firewall. TLS is on for every host but localhost, unless the \
         URL has tls=true or tls=false; for a private authority add tlsCAFile",
    )
}

pub(super) fn denied(why: &str) -> Error {
    Error::new(ErrorKind::SourceDenied, format!("Cosmos DB refused the login or the request: {why}"))
        .with_hint("Give the user name and the password from the account's connection string")
}

pub(super) fn history_lost(why: &str) -> Error {
    Error::new(ErrorKind::HistoryLost, format!("history lost: {why}"))
        .with_hint("Run ALTER CDC TABLE … RELOAD to load the table again")
}

pub(super) fn no_change_streams() -> Error {
    Error::new(ErrorKind::SourceUnsuitable, "API 3.2 has no change streams, so it serves initial loads only")
        .with_hint("Upgrade the account to API 3.6 or later. Until then, load again to see later changes")
}

pub(super) fn repeated_id(namespace: &str) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, format!("{namespace} has an _id under two shard keys"))
        .with_hint("An _id must be unique across shards. Delete one of the two documents, or give it another _id")
}

pub(super) fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::SourceFailed, format!("Cosmos DB sent a reply with no valid {what}"))
}
