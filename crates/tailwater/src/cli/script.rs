//! Cuts SQL into statements as it arrives, so that a pipe is answered as it goes and a file can be of any size.

use tailwater_client::wire::statement_too_large;
use tailwater_model::limits::MAX_STATEMENT_BYTES;
use tailwater_model::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Script {
    text: Vec<u8>,
    /// Where the current statement starts, or else the first byte that is still needed.
    start: usize,
    scanned: usize,
    inside: Inside,
    /// Whether there has been more than white space and comments since the last statement.
    begun: bool,
    lines_before_start: usize,
}

#[derive(Default)]
enum Inside {
    #[default]
    Code,
    Quotes {
        quote: u8,
        backslash_escapes: bool,
    },
    DollarQuotes(Vec<u8>),
    LineComment,
    BlockComment {
        depth: usize,
    },
}

pub struct Statement {
    pub line: usize,
    pub sql: Result<String>,
}

impl Script {
    pub fn push(&mut self, bytes: &[u8]) {
        self.text.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        self.text.extend_from_slice(bytes);
    }

    /// Whether a statement or a comment is open.
    pub fn is_unfinished(&self) -> bool {
        self.begun || matches!(self.inside, Inside::BlockComment { .. })
    }

    /// The next statement that has its semicolon.
    pub fn next_statement(&mut self) -> Option<Statement> {
        while let Some(&byte) = self.text.get(self.scanned) {
            if byte == b';' && matches!(self.inside, Inside::Code) {
                let statement = self.begun.then(|| self.take());
                self.scanned += 1;
                self.drop_scanned();
                if statement.is_some() {
                    return statement;
                }
                continue;
            }
            let Some(length) = self.step() else { break };
            self.scanned += length;
            if !self.is_unfinished() {
                self.drop_scanned();
            }
        }
        let too_large = self.text.len() - self.start > MAX_STATEMENT_BYTES;
        too_large.then(|| Statement { line: self.lines_before_start + 1, sql: Err(statement_too_large()) })
    }

    /// What is left at the end of the input. If a quote or a comment is open, the server says so.
    pub fn finish(mut self) -> Option<Statement> {
        self.push(b"\n");
        self.next_statement().or_else(|| self.is_unfinished().then(|| self.take()))
    }

    fn take(&mut self) -> Statement {
        self.begun = false;
        let text = str::from_utf8(&self.text[self.start..self.scanned]).ok().filter(|text| !text.contains('\0'));
        let sql = text.map(str::to_owned).ok_or_else(|| {
            Error::new(ErrorKind::BadValue, "the statement is not UTF-8 text, or has a zero byte")
                .with_hint("Save the file as UTF-8")
        });
        Statement { line: self.lines_before_start + 1, sql }
    }

    fn drop_scanned(&mut self) {
        self.lines_before_start += self.text[self.start..self.scanned].iter().filter(|byte| **byte == b'\n').count();
        self.start = self.scanned;
    }

    /// Passes over one piece of syntax and returns its length, or `None` if that depends on input still to come.
    fn step(&mut self) -> Option<usize> {
        let (before, rest) = self.text[self.start..].split_at(self.scanned - self.start);
        let (inside, length) = match (&self.inside, rest) {
            (_, [b'-' | b'/' | b'*' | b'\\' | b'\'']) => return None,
            (Inside::Code, [b'-', b'-', ..]) => (Inside::LineComment, 2),
            (Inside::Code, [b'/', b'*', ..]) => (Inside::BlockComment { depth: 1 }, 2),
            (Inside::Code, [byte, ..]) if byte.is_ascii_whitespace() => return Some(1),
            (Inside::Code, _) => {
                let opened = opening(before, rest)?;
                self.begun = true;
                opened
            }
            (Inside::Quotes { backslash_escapes: true, .. }, [b'\\', ..] | [b'\'', b'\'', ..]) => return Some(2),
            (Inside::Quotes { quote, .. }, [byte, ..]) if byte == quote => (Inside::Code, 1),
            (Inside::DollarQuotes(tag), _) if rest.starts_with(tag) => (Inside::Code, tag.len()),
            (Inside::DollarQuotes(tag), _) if tag.starts_with(rest) => return None,
            (Inside::LineComment, [b'\n' | b'\r', ..]) | (Inside::BlockComment { depth: 1 }, [b'*', b'/', ..]) => {
                (Inside::Code, if rest[0] == b'*' { 2 } else { 1 })
            }
            (Inside::BlockComment { depth }, [b'*', b'/', ..]) => (Inside::BlockComment { depth: depth - 1 }, 2),
            (Inside::BlockComment { depth }, [b'/', b'*', ..]) => (Inside::BlockComment { depth: depth + 1 }, 2),
            _ => return Some(1),
        };
        self.inside = inside;
        Some(length)
    }
}

/// The quotes that `rest` opens, if any.
fn opening(before: &[u8], rest: &[u8]) -> Option<(Inside, usize)> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let ends_in_word = |text: &[u8]| text.last().is_some_and(|byte| is_word(byte) || *byte == b'$');
    Some(match rest[0] {
        quote @ (b'\'' | b'"') => {
            let after_e = matches!(before, [earlier @ .., b'e' | b'E'] if !ends_in_word(earlier));
            (Inside::Quotes { quote, backslash_escapes: quote == b'\'' && after_e }, 1)
        }
        b'$' if !ends_in_word(before) => {
            let end = 1 + rest[1..].iter().position(|byte| !is_word(byte))?;
            match rest[end] == b'$' && !rest[1].is_ascii_digit() {
                true => (Inside::DollarQuotes(rest[..=end].to_vec()), end + 1),
                false => (Inside::Code, 1),
            }
        }
        _ => (Inside::Code, 1),
    })
}
