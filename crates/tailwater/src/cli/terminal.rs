//! Writing to standard output and standard error. Unlike `println!`, nothing here panics on a closed pipe.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};
use tailwater_model::{Error, Result};

/// Returns false once the reader has gone, as `head` does when it has enough.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => Err(Error::from(cause).context("cannot write the output")),
    }
}

pub fn print_line(line: impl Display) -> Result<()> {
    print(&format!("{line}\n")).map(drop)
}

/// Writes `label: text` to standard error.
pub fn remark(label: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", printable(text));
}

pub fn report(error: &Error) {
    remark("error", &error.message);
    error.hint.iter().for_each(|hint| remark("hint", hint));
}

/// Spells control characters out, so that stored text cannot drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped.into()
}

/// As [`printable`], for text that must not pass for a line of its own.
pub fn one_line(text: impl Display) -> String {
    printable(&text.to_string()).replace('\n', "\\n")
}

pub fn table(header: impl Into<comfy_table::Row>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_FULL_CONDENSED).set_header(header);
    table
}
