//! Statements about the session: settings, transactions and prepared statements.

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::Result;

use super::tokens::Tokens;
use crate::error::unsupported;
use crate::statement::{Command, Deallocate, TransactionControl};

pub(super) const FIRST_WORDS: [&str; 13] = [
    "SET",
    "RESET",
    "SHOW",
    "BEGIN",
    "START",
    "COMMIT",
    "END",
    "ROLLBACK",
    "ABORT",
    "SAVEPOINT",
    "RELEASE",
    "DEALLOCATE",
    "DISCARD",
];

pub(super) fn parse(tokens: &mut Tokens) -> Result<Command> {
    let verb = tokens.take_any(&FIRST_WORDS).ok_or_else(|| tokens.expected("a statement"))?;
    Ok(match verb {
        "SET" => set(tokens)?,
        "RESET" => Command::Reset(setting_or_all(tokens)?),
        "SHOW" if tokens.take("TABLES") => {
            return Err(unsupported("SHOW TABLES").with_hint("Select from information_schema.tables"));
        }
        "SHOW" => Command::Show(setting_or_all(tokens)?),
        "DEALLOCATE" => {
            tokens.take("PREPARE");
            Command::Deallocate(if tokens.take("ALL") { Deallocate::All } else { Deallocate::Named(tokens.name()?) })
        }
        "DISCARD" => tokens.expect("ALL").map(|()| Command::DiscardAll)?,
        _ => Command::Transaction(transaction(verb, tokens)?),
    })
}

fn set(tokens: &mut Tokens) -> Result<Command> {
    if tokens.take("TRANSACTION") {
        return Ok(Command::Transaction(TransactionControl::SetMode { read_only: read_only_mode(tokens)? }));
    }
    if tokens.take("SESSION CHARACTERISTICS AS TRANSACTION") {
        let (name, value) = match read_only_mode(tokens)? {
            Some(read_only) => ("default_transaction_read_only", Some(read_only.to_string())),
            None => ("default_transaction_isolation", None),
        };
        return Ok(Command::Set { name: name.to_owned(), value, local: false });
    }
    let local = tokens.take_any(&["SESSION", "LOCAL"]) == Some("LOCAL");
    let name = setting(tokens)?;
    let _optional = tokens.take_sign(&Token::Eq) || tokens.take("TO");
    if tokens.take("DEFAULT") {
        return Ok(Command::Set { name, value: None, local });
    }
    let mut values = vec![tokens.value()?];
    while tokens.take_sign(&Token::Comma) {
        values.push(tokens.value()?);
    }
    Ok(Command::Set { name, value: Some(values.join(", ")), local })
}

fn setting_or_all(tokens: &mut Tokens) -> Result<Option<String>> {
    if tokens.take("ALL") { Ok(None) } else { setting(tokens).map(Some) }
}

fn setting(tokens: &mut Tokens) -> Result<String> {
    let phrases = [
        ("TIME ZONE", "timezone"),
        ("NAMES", "client_encoding"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
    ];
    if let Some((_, name)) = phrases.into_iter().find(|(phrase, _)| tokens.take(phrase)) {
        return Ok(name.to_owned());
    }
    let mut name = tokens.name()?;
    while tokens.take_sign(&Token::Period) {
        name = format!("{name}.{}", tokens.name()?);
    }
    Ok(name)
}

fn transaction(verb: &str, tokens: &mut Tokens) -> Result<TransactionControl> {
    tokens.take_any(&["TRANSACTION", "WORK"]);
    let savepoint = |tokens: &mut Tokens| {
        tokens.take("SAVEPOINT");
        tokens.name()
    };
    Ok(match verb {
        "BEGIN" | "START" => TransactionControl::Begin { read_only: read_only_mode(tokens)? },
        "COMMIT" | "END" => TransactionControl::Commit,
        "SAVEPOINT" => TransactionControl::Savepoint(tokens.name()?),
        "RELEASE" => TransactionControl::Release(savepoint(tokens)?),
        _ if tokens.take("TO") => TransactionControl::RollbackTo(savepoint(tokens)?),
        _ => TransactionControl::Rollback,
    })
}

/// Reads a list of transaction modes, and returns whether it asks for `READ ONLY` or for `READ WRITE`, if for either.
fn read_only_mode(tokens: &mut Tokens) -> Result<Option<bool>> {
    let mut read_only = None;
    while !tokens.at_end() {
        if tokens.take("ISOLATION LEVEL") {
            if let Some(level) = tokens.take_any(&["REPEATABLE READ", "SERIALIZABLE"]) {
                return Err(unsupported(format!("the isolation level {level}"))
                    .with_hint("Each statement reads a snapshot of its own, as in READ COMMITTED"));
            }
            tokens.take_any(&["READ COMMITTED", "READ UNCOMMITTED"]).ok_or_else(|| tokens.expected("a level"))?;
        } else {
            let mode = tokens.take_any(&["READ ONLY", "READ WRITE", "DEFERRABLE", "NOT DEFERRABLE"]);
            if mode.ok_or_else(|| tokens.expected("a transaction mode"))?.starts_with("READ") {
                read_only = Some(mode == Some("READ ONLY"));
            }
        }
        tokens.take_sign(&Token::Comma);
    }
    Ok(read_only)
}
