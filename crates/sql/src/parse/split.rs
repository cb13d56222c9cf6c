//! Cuts a script into statements, and refuses what is too large before any memory is spent on its tokens.

use tailwater_model::limits::MAX_EXPRESSION_DEPTH;
use tailwater_model::{Error, ErrorKind, Result};

use super::{over_limit, shape};

/// A token and its part of the syntax tree take some hundreds of bytes.
const MAX_TOKENS: usize = 1_000_000;
/// `sqlparser` makes a token of every blank, so a longer run is shortened to one.
const MAX_BLANK_RUN: usize = 64;

#[derive(Default)]
pub(crate) struct Piece {
    pub text: String,
    pub tokens: usize,
    /// How many lines of the script come before the text.
    pub lines_before: u64,
}

pub(super) fn statements(script: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut piece = Piece::default();
    let (mut rest, mut lines, mut tokens, mut depth) = (script, 0, 0, 0usize);
    let mut repetition = Repetition::default();
    while let Some(first) = rest.chars().next() {
        let (length, blank) = lexeme(rest, first).ok_or_else(|| {
            Error::new(ErrorKind::Syntax, format!("a quote or comment that opens on line {} is not closed", lines + 1))
        })?;
        let (text, tail) = rest.split_at(length);
        match first {
            ';' if piece.text.is_empty() => {}
            ';' => pieces.push(std::mem::take(&mut piece)),
            _ if blank && piece.text.is_empty() => {}
            _ => {
                if piece.text.is_empty() {
                    piece.lines_before = lines;
                }
                let added = append(&mut piece.text, text, first, tail);
                piece.tokens += added;
                tokens += added;
            }
        }
        match first {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if !blank {
            repetition.add(text);
        }
        if depth.max(repetition.count) > MAX_EXPRESSION_DEPTH {
            return Err(shape::too_deep());
        }
        if tokens > MAX_TOKENS {
            return Err(over_limit(format!("a request can have {MAX_TOKENS} words, signs and spaces"))
                .with_hint("Pass a long list as one array parameter"));
        }
        lines += text.bytes().filter(|&byte| byte == b'\n').count() as u64;
        rest = tail;
    }
    pieces.extend((!piece.text.is_empty()).then_some(piece));
    Ok(pieces)
}

/// Counts the nesting that needs no parentheses and that `sqlparser` does not count itself:
/// `INTERVAL INTERVAL …`, `ARRAY<ARRAY<…`, `INT[][]…` and `doc.a.a…`.
#[derive(Default)]
struct Repetition {
    count: usize,
    after_period: bool,
}

impl Repetition {
    fn add(&mut self, lexeme: &str) {
        let is_field = std::mem::replace(&mut self.after_period, lexeme == ".");
        if is_field {
            return;
        }
        if [".", "[", "array", "interval"].iter().any(|opener| opener.eq_ignore_ascii_case(lexeme)) {
            self.count += 1;
        } else if !["]", "<"].contains(&lexeme) && !lexeme.bytes().all(|byte| byte.is_ascii_digit()) {
            self.count = 0;
        }
    }
}

/// Adds a lexeme to a statement, and returns how many tokens it makes.
fn append(statement: &mut String, text: &str, first: char, tail: &str) -> usize {
    if is_blank(first) {
        let kept = if text.len() > MAX_BLANK_RUN { "\n" } else { text };
        statement.extend(kept.chars().map(|blank| if blank.is_ascii() { blank } else { ' ' }));
        return kept.len();
    }
    // `sqlparser` takes the `._` of `items[0]._id` for a malformed number.
    let before_underscore = first == '.' && tail.starts_with('_') && statement.ends_with([']', ')']);
    statement.push_str(text);
    if before_underscore {
        statement.push(' ');
    }
    1
}

/// The length of the lexeme that starts `text`, and whether it means nothing. `None` if it is not closed.
fn lexeme(text: &str, first: char) -> Option<(usize, bool)> {
    let run = |belongs: fn(char) -> bool| text.find(|c| !belongs(c)).unwrap_or(text.len());
    Some(match text.as_bytes() {
        [b'-', b'-', ..] => (text.find(['\n', '\r']).unwrap_or(text.len()), true),
        [b'/', b'*', ..] => (block_comment(text.as_bytes())?, true),
        [b'e' | b'E', b'\'', ..] => (1 + escaped_string(&text.as_bytes()[1..])?, false),
        [b'\'' | b'"', ..] => (text[1..].find(first)? + 2, false),
        [b'$', ..] => (dollar_quoted(text)?, false),
        _ if is_blank(first) => (run(is_blank), true),
        _ if is_word_part(first) => (run(|c| is_word_part(c) || c == '$'), false),
        _ => (first.len_utf8(), false),
    })
}

/// Also what a web page or an editor adds unseen: no-break and zero-width spaces, and byte-order marks.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn block_comment(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

fn escaped_string(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match text.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

/// `$tag$…$tag$`, or else a parameter such as `$1`.
fn dollar_quoted(text: &str) -> Option<usize> {
    let tag_end = text[1..].find(|c| !is_word_part(c)).map_or(text.len(), |length| length + 1);
    if !text[tag_end..].starts_with('$') {
        return Some(tag_end);
    }
    let (delimiter, body) = text.split_at(tag_end + 1);
    Some(body.find(delimiter)? + 2 * delimiter.len())
}
