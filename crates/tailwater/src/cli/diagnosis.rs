//! Adds to a statement's error the place that it is about, and the word that was probably meant.

use std::ops::Range;

use tailwater_client::Client;
use tailwater_model::{Error, ErrorKind, Identifier, TableName};

use super::terminal::printable;
use super::vocabulary::{self, is_word_character, may_hold_password, nearest};

/// How much of a long line is shown on each side of the place.
const CONTEXT_CHARACTERS: usize = 50;
/// A longer statement was written by a program.
const MAX_STATEMENT_BYTES: usize = 64 << 10;

pub async fn explain(mut error: Error, sql: &str, client: &Client) -> Error {
    if sql.len() > MAX_STATEMENT_BYTES || may_hold_password(sql) {
        return error;
    }
    let missing = |kind: &str| error.message.strip_prefix(kind)?.strip_suffix(" does not exist");
    let (place, meant) = if error.kind == ErrorKind::Syntax {
        let place = syntax_place(&error.message, sql);
        match place.as_ref().and_then(|place| mistyped_keyword(sql, place)) {
            Some((place, keyword)) => (Some(place), Some(keyword.to_owned())),
            None => (place, None),
        }
    } else if let Some(name) = missing("table ") {
        (find_name(sql, name), similar_table(name, &vocabulary::tables(client).await))
    } else if let Some(name) = missing("column ") {
        let tables = vocabulary::tables(client).await;
        let columns = vocabulary::columns(client, &vocabulary::tables_named(sql, &tables)).await;
        let last_part = name.rsplit('.').next().unwrap_or(name).trim_matches('"');
        let similar = nearest(last_part, columns).filter(|column| column != last_part);
        (find_name(sql, name), similar.map(|column| Identifier(&column).to_string()))
    } else {
        (
            error.message.strip_prefix("Invalid function '").and_then(|rest| find_name(sql, rest.split('\'').next()?)),
            None,
        )
    };
    if let Some(place) = place {
        error.message += &excerpt(sql, place);
    }
    match (meant, &error.hint) {
        (Some(meant), None) => error.with_hint(format!("Did you mean {meant}?")),
        (Some(meant), Some(hint)) if !hint.starts_with("Did you mean") => {
            let hint = format!("Did you mean {meant}? {hint}");
            error.with_hint(hint)
        }
        _ => error,
    }
}

/// The bytes of the word at the line and column that a syntax error gives.
fn syntax_place(message: &str, sql: &str) -> Option<Range<usize>> {
    if message.ends_with("found the end") {
        return Some(sql.trim_end().len()..sql.trim_end().len());
    }
    let (line, rest) = message.strip_prefix("syntax error at line ")?.split_once(", column ")?;
    let [line, column] = [line, rest.split(':').next()?].map(|number| number.parse::<usize>().ok()?.checked_sub(1));
    let line_start: usize = sql.split_inclusive('\n').take(line?).map(str::len).sum();
    let (offset, first) = sql[line_start..].lines().next()?.char_indices().nth(column?)?;
    let start = line_start + offset;
    let length = sql[start..].find(|character| !is_word_character(character)).unwrap_or(sql.len() - start);
    Some(start..start + length.max(first.len_utf8()))
}

/// A mistyped keyword is often taken for an alias, and the parser then stops at the word after it.
fn mistyped_keyword(sql: &str, place: &Range<usize>) -> Option<(Range<usize>, &'static str)> {
    let before = sql[..place.start].trim_end();
    let previous = before.trim_end_matches(is_word_character).len()..before.len();
    let earlier = before[..previous.start].trim_end();
    let earlier_word = &earlier[earlier.trim_end_matches(is_word_character).len()..];
    let could_be_alias =
        !earlier.ends_with(['.', ',']) && !vocabulary::keywords().any(|known| known.eq_ignore_ascii_case(earlier_word));
    [place.clone()].into_iter().chain(could_be_alias.then_some(previous)).find_map(|range| {
        let word = &sql[range.clone()];
        let keyword = nearest(word, vocabulary::keywords()).filter(|keyword| !keyword.eq_ignore_ascii_case(word));
        Some((range, keyword.filter(|_| word.len() > 3)?))
    })
}

/// Where the statement first has this name as a whole.
fn find_name(sql: &str, name: &str) -> Option<Range<usize>> {
    let (lowercase, name) = (sql.to_ascii_lowercase(), name.to_ascii_lowercase());
    let mut places = lowercase.match_indices(&name).map(|(start, _)| start..start + name.len());
    let is_part = |character| is_word_character(character) || character == '.' || character == '\'';
    places.find(|place| !sql[..place.start].ends_with(is_part) && !sql[place.end..].starts_with(is_word_character))
}

/// A table that is spelled nearly so, or that has the name in another schema.
fn similar_table(name: &str, tables: &[TableName]) -> Option<String> {
    let plain = name.replace('"', "");
    let spelled = |table: &TableName| table.to_string().replace('"', "");
    let by_whole_name = nearest(&plain, tables.iter().map(spelled));
    let by_last_part = nearest(plain.rsplit('.').next()?, tables.iter().map(|table| &table.name));
    let found = by_whole_name.and_then(|near| tables.iter().find(|table| spelled(table) == near));
    found.or_else(|| tables.iter().find(|table| Some(&table.name) == by_last_part)).map(TableName::to_string)
}

/// The line that holds `place`, with marks under it.
fn excerpt(sql: &str, place: Range<usize>) -> String {
    let shown = |text: &str| printable(&text.replace('\t', " ")).into_owned();
    let before: Vec<_> = shown(sql[..place.start].rsplit('\n').next().unwrap_or_default()).chars().collect();
    let cut = before.len().saturating_sub(CONTEXT_CHARACTERS);
    let before: String = (cut > 0).then_some(&'…').into_iter().chain(&before[cut..]).collect();
    let marked = shown(sql[place.clone()].lines().next().unwrap_or_default());
    let after = shown(sql[place.end..].lines().next().unwrap_or_default());
    let after: String = after.chars().take(CONTEXT_CHARACTERS).collect();
    let number = (sql[..place.start].matches('\n').count() + 1).to_string();
    // A table's cell measures text as a terminal does, with wide characters taking two columns.
    let width = |text: &str| {
        let mut table = comfy_table::Table::new();
        usize::from(table.add_row([format!("|{text}")]).column_max_content_widths()[0]) - 1
    };
    let (margin, indent) = (" ".repeat(number.len()), " ".repeat(width(&before)));
    format!("\n  {number} | {before}{marked}{after}\n  {margin} | {indent}{}", "^".repeat(width(&marked).max(1)))
}
