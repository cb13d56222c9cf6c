//! The codes that Postgres has for errors finer than an [`ErrorKind`]. Drivers pick their exceptions by them.

use crate::{Error, ErrorKind};

/// A kind, how its message begins, what the message goes on to say, and the code. The first match counts.
const FINER: [(ErrorKind, &str, &str, &str); 26] = {
    use ErrorKind::*;
    [
        (Invalid, "column ", " does not exist", "42703"),
        (Invalid, "", "Ambiguous reference", "42702"),
        (Invalid, "Invalid function", "", "42883"),
        (Invalid, "No function matches", "", "42883"),
        (Invalid, "", "must appear in the GROUP BY", "42803"),
        (Invalid, "there is no setting", "", "42704"),
        (BadValue, "division by zero", "", "22012"),
        (BadValue, "column ", " is NOT NULL", "23502"),
        (BadValue, "Cannot cast string", "", "22P02"),
        (BadValue, "cannot read $", "", "22P02"),
        (BadValue, "Error parsing timestamp", "", "22007"),
        (BadValue, "", " out of range", "22003"),
        (NotFound, "savepoint ", "", "3B001"),
        (NotFound, "prepared statement ", "", "26000"),
        (NotFound, "portal ", "", "34000"),
        (NotFound, "location ", "", "42704"),
        (NotFound, "stream ", "", "42704"),
        (NotFound, "mirror ", "", "42704"),
        (NotFound, "application ", "", "42704"),
        (AlreadyExists, "table ", "", "42P07"),
        (AlreadyExists, "CDC table ", "", "42P07"),
        (AlreadyExists, "view ", "", "42P07"),
        (AlreadyExists, "prepared statement ", "", "42P05"),
        (AlreadyExists, "portal ", "", "42P03"),
        (PermissionDenied, "", " in a read-only transaction", "25006"),
        (WrongState, "", " can only be used after BEGIN", "25P01"),
    ]
};

impl Error {
    pub fn sqlstate(&self) -> &'static str {
        let matches = |(kind, start, part, _): &&(ErrorKind, &str, &str, &str)| {
            *kind == self.kind && self.message.strip_prefix(start).is_some_and(|rest| rest.contains(part))
        };
        FINER.iter().find(matches).map_or(self.kind.sqlstate(), |(.., code)| code)
    }
}
