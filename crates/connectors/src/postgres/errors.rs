//! From Postgres' errors to a kind, which decides how ingestion retries, and the operator's fix.

use std::fmt::Display;

use tailwater_model::{Error, ErrorKind};

pub(super) const NO_FREE_SLOT: &str = "53400";
pub(super) const NO_FREE_CONNECTION: &str = "53300";
pub(super) const MORE_SLOTS: &str = "Each stream takes a replication slot and a WAL sender, and so does each read or \
    VERIFY while it runs. Raise max_replication_slots and max_wal_senders with ALTER SYSTEM, and restart Postgres";

/// An `ErrorResponse`. Its detail is left out, since that can quote a row.
pub(super) fn classify(body: &[u8]) -> Error {
    let field = |tag| body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag])).unwrap_or_default();
    let code = String::from_utf8_lossy(field(b'C'));
    let message = format!("{} (Postgres error {code})", String::from_utf8_lossy(field(b'M')));
    match &*code {
        "28P01" | "28000" | "3D000" => {
            Error::new(ErrorKind::SourceDenied, format!("Postgres refused the login: {message}"))
                .with_hint("Check USER, PASSWORD and the URL's database, and that pg_hba.conf admits this host")
        }
        "42501" => Error::new(ErrorKind::SourceDenied, message)
            .with_hint("The location's USER needs REPLICATION, and SELECT on all rows of the table"),
        NO_FREE_SLOT => Error::new(ErrorKind::SourceUnsuitable, message).with_hint(MORE_SLOTS),
        NO_FREE_CONNECTION => Error::new(ErrorKind::SourceUnreachable, message).with_hint(MORE_SLOTS),
        "58P01" => history_lost(message),
        // Connections, rollbacks, resources, shutdowns and cancels; a slot that is in use; a lock.
        _ if ["08", "40", "53", "57", "55006", "55P03"].iter().any(|class| code.starts_with(class)) => {
            Error::new(ErrorKind::SourceUnreachable, format!("Postgres broke off: {message}"))
        }
        _ => Error::new(ErrorKind::SourceFailed, message),
    }
}

pub(super) fn has_code(error: &Error, code: &str) -> bool {
    error.message.ends_with(&format!("(Postgres error {code})"))
}

pub(super) fn unreachable(cause: impl Display) -> Error {
    Error::new(ErrorKind::SourceUnreachable, format!("cannot reach Postgres: {cause}")).with_hint(
        "Check the location's URL and the network. TLS is on for every host but localhost, unless the URL has \
         sslmode=disable; for a private authority add sslrootcert",
    )
}

pub(super) fn history_lost(why: impl Display) -> Error {
    Error::new(ErrorKind::HistoryLost, format!("history lost: {why}")).with_hint(
        "Run ALTER CDC TABLE … RELOAD to load the table again. A stream with no table starts afresh with a consuming \
         READ_SNAPSHOT",
    )
}

pub(super) fn unsuitable(why: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, why).with_hint(fix)
}

pub(super) fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::SourceFailed, format!("Postgres sent no valid {what}"))
}
