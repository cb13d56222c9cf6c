//! A session's settings and its transaction.
//!
//! Drivers open transactions unasked, so they are accepted. But every statement commits by itself, and all that a
//! rollback can undo is `SET`. After a write it is an error, since drivers show no notices unless they are asked to.

use tailwater_model::{Error, ErrorKind, Result};

use super::Outcome;
use super::settings::Settings;
use crate::statement::TransactionControl;

const MAX_SAVEPOINTS: usize = 1_000;

#[derive(Default)]
pub(super) struct State {
    values: Values,
    /// How many statements have written, or may have.
    writes: u64,
    /// The start of the open transaction, then its savepoints.
    marks: Vec<Mark>,
}

#[derive(Clone, Default)]
struct Values {
    current: Settings,
    /// The same without what `SET LOCAL` did.
    lasting: Settings,
    /// The open transaction's own mode, if it has named one.
    read_only: Option<bool>,
}

struct Mark {
    savepoint: Option<String>,
    values: Values,
    writes: u64,
}

impl State {
    pub fn settings(&self) -> &Settings {
        &self.values.current
    }

    pub fn in_transaction(&self) -> bool {
        !self.marks.is_empty()
    }

    pub fn read_only(&self) -> bool {
        self.values.read_only.unwrap_or_else(|| self.values.current.read_only())
    }

    pub fn note_write(&mut self) {
        self.writes += 1;
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// A statement that began at `writes_before` has failed. Unless its outcome is unknown, it wrote nothing.
    pub fn note_failure(&mut self, writes_before: u64, error: &Error) {
        use ErrorKind::{Cancelled, Internal, Storage, Timeout, Unavailable};
        if !matches!(error.kind, Cancelled | Internal | Storage | Timeout | Unavailable) {
            self.writes = writes_before;
        }
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.values.current.set(name, value)?;
        self.values.lasting.set(name, value)
    }

    pub fn set_local(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.require_transaction("SET LOCAL")?;
        self.values.current.set(name, value)
    }

    pub fn reset_all(&mut self) {
        self.values = Values { read_only: self.values.read_only, ..Values::default() };
    }

    pub fn control(&mut self, control: &TransactionControl) -> Result<Outcome> {
        let (tag, notice) = match control {
            TransactionControl::Begin { .. } if self.in_transaction() => {
                ("BEGIN", Some("there is already a transaction in progress"))
            }
            TransactionControl::Begin { read_only } => {
                self.mark(None);
                self.values.read_only = *read_only;
                ("BEGIN", None)
            }
            TransactionControl::SetMode { read_only } => {
                self.require_transaction("SET TRANSACTION")?;
                self.values.read_only = read_only.or(self.values.read_only);
                ("SET", None)
            }
            TransactionControl::Commit => {
                self.marks.clear();
                self.values.current = self.values.lasting.clone();
                self.values.read_only = None;
                ("COMMIT", None)
            }
            TransactionControl::Rollback if !self.in_transaction() => {
                ("ROLLBACK", Some("there is no transaction in progress"))
            }
            TransactionControl::Rollback => {
                let undone = self.roll_back_to(0);
                self.marks.clear();
                undone.map(|()| ("ROLLBACK", None))?
            }
            TransactionControl::Savepoint(name) => {
                self.require_transaction("SAVEPOINT")?;
                if self.marks.len() > MAX_SAVEPOINTS {
                    let message = format!("a transaction can have {MAX_SAVEPOINTS} savepoints");
                    return Err(Error::new(ErrorKind::LimitExceeded, message));
                }
                self.mark(Some(name.clone()));
                ("SAVEPOINT", None)
            }
            TransactionControl::Release(name) => {
                self.marks.truncate(self.savepoint(name)?);
                ("RELEASE", None)
            }
            TransactionControl::RollbackTo(name) => {
                self.roll_back_to(self.savepoint(name)?).map(|()| ("ROLLBACK", None))?
            }
        };
        Ok(Outcome { notices: notice.into_iter().map(str::to_owned).collect(), ..Outcome::done(tag) })
    }

    fn mark(&mut self, savepoint: Option<String>) {
        self.marks.push(Mark { savepoint, values: self.values.clone(), writes: self.writes });
    }

    fn savepoint(&self, name: &str) -> Result<usize> {
        let found = self.marks.iter().rposition(|mark| mark.savepoint.as_deref() == Some(name));
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("savepoint {name} does not exist")))
    }

    fn roll_back_to(&mut self, mark: usize) -> Result<()> {
        self.marks.truncate(mark + 1);
        self.values = self.marks[mark].values.clone();
        if self.writes == self.marks[mark].writes {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, "ROLLBACK cannot undo a write: each statement commits when it runs")
            .with_hint("What this transaction wrote stands. End a transaction that writes with COMMIT"))
    }

    fn require_transaction(&self, statement: &str) -> Result<()> {
        if self.in_transaction() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::WrongState, format!("{statement} can only be used after BEGIN")))
    }
}
