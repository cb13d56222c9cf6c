//! What Tab offers. The cluster is asked only then, so names are never stale and an idle shell costs nothing.

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use serde_json::Value;
use tailwater_client::Client;
use tailwater_model::{DEFAULT_SCHEMA, Identifier, TableName};
use tokio::runtime::Handle;

use crate::cli::quoting::{identifier, table_name};
use crate::cli::vocabulary::{self, is_word_character};

const COMMANDS: [&str; 6] = ["\\?", "\\d", "\\format", "\\q", "\\status", "\\timing"];
const SETTINGS: [&str; 2] = ["max_staleness", "statement_timeout"];
const SAMPLED_DOCUMENTS: usize = 10;

pub struct Completion {
    client: Client,
    /// The statement's lines before the one being edited.
    earlier: String,
}

impl Completion {
    pub fn new(client: Client, earlier: String) -> Self {
        Self { client, earlier }
    }

    /// All that could stand where `word` does, after `before`.
    async fn candidates(&self, before: &str, word: &str, statement: &str) -> Vec<String> {
        let client = &self.client;
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let in_typed_case = |keyword: &str| match word.starts_with(char::is_lowercase) {
            true => keyword.to_lowercase(),
            false => keyword.to_owned(),
        };
        let previous = before.split_whitespace().next_back().filter(|previous| !previous.ends_with(';'));
        let previous = previous.map(|previous| previous.rsplit('(').next().unwrap_or_default().to_lowercase());
        match previous.as_deref() {
            None if word.starts_with('\\') => owned(&COMMANDS),
            None => vocabulary::verbs().map(in_typed_case).collect(),
            Some("\\format") => owned(&["csv", "json", "table"]),
            Some("set" | "show" | "reset") if before.split_whitespace().count() == 1 => owned(&SETTINGS),
            Some(kind @ ("stream" | "mirror" | "location" | "application")) => {
                let sql = format!("SELECT {kind}_name AS name FROM information_schema.{kind}s");
                vocabulary::names(client, sql).await.iter().map(|name| Identifier(name).to_string()).collect()
            }
            Some("from" | "join" | "table" | "into" | "view" | "truncate" | "\\d" | "\\dt") => {
                let tables = vocabulary::tables(client).await;
                let in_a_schema = word.contains('.');
                let name = |table: &TableName| match table.to_string() {
                    whole if in_a_schema || table.schema == DEFAULT_SCHEMA => whole,
                    _ => format!("{}.", Identifier(&table.schema)),
                };
                let stream = (previous.as_deref() == Some("from")).then(|| in_typed_case("READ_STREAM"));
                tables.iter().map(name).chain(stream).collect()
            }
            Some(_) => {
                let tables = vocabulary::tables(client).await;
                let tables = vocabulary::tables_named(statement, &tables);
                let columns = vocabulary::columns(client, &tables).await;
                let Some((parent, _)) = word.rsplit_once('.') else {
                    let columns = columns.iter().map(|column| Identifier(column).to_string());
                    return columns.chain(vocabulary::keywords().map(in_typed_case)).collect();
                };
                // What comes before the first column's name is a table or its alias.
                let parts: Vec<_> = parent.split('.').map(|part| part.trim_matches('"')).collect();
                let members = match parts.iter().position(|part| columns.iter().any(|column| column == part)) {
                    Some(column) => self.fields(&tables, &parts[column..]).await,
                    None => columns.iter().map(|column| Identifier(column).to_string()).collect(),
                };
                members.iter().map(|member| format!("{parent}.{member}")).collect()
            }
        }
    }

    /// The fields that the first few documents have at a path.
    async fn fields(&self, tables: &[&TableName], path: &[&str]) -> Vec<String> {
        let path = path.iter().map(|part| identifier(part)).collect::<Vec<_>>().join(".");
        let sample = |table: &&TableName| {
            let sql = format!("SELECT {path} AS value FROM {} LIMIT {SAMPLED_DOCUMENTS}", table_name(table));
            vocabulary::look_up::<Value>(&self.client, sql)
        };
        let rows = futures::future::join_all(tables.iter().map(sample)).await.concat();
        let fields = rows.iter().filter_map(|row| row["value"].as_object()).flat_map(|object| object.keys());
        // A field keeps its letter case without quotes.
        let spelled =
            |field: &String| match field.chars().all(is_word_character) && !field.starts_with(char::is_numeric) {
                true => field.clone(),
                false => identifier(field),
            };
        fields.map(spelled).collect()
    }
}

/// Where the dotted name that ends `line` starts. Blanks in its quoted parts belong to it.
fn word_start(line: &str) -> usize {
    let (mut start, mut quoted) = (0, false);
    for (at, character) in line.char_indices() {
        quoted ^= character == '"';
        if !quoted && !is_word_character(character) && !['.', '"', '\\'].contains(&character) {
            start = at + character.len_utf8();
        }
    }
    start
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let start = word_start(&line[..cursor]);
        let (before, word) = (format!("{}{}", self.earlier, &line[..start]), &line[start..cursor]);
        if before.matches('\'').count() % 2 == 1 {
            return Ok((cursor, Vec::new()));
        }
        let mut found = Handle::current().block_on(self.candidates(&before, word, &format!("{}{line}", self.earlier)));
        let bare = |text: &str| text.replace('"', "").to_lowercase();
        let typed = bare(word);
        // The editor prints candidates as they are, so a name that could drive the terminal is not offered.
        found.retain(|candidate| bare(candidate).starts_with(&typed) && !candidate.contains(char::is_control));
        found.sort();
        found.dedup();
        Ok((start, found))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl Helper for Completion {}
