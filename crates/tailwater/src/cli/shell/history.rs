//! The history that outlasts a session. What may hold a password stays out of it.

use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;
use rustyline::Config;
use rustyline::history::{FileHistory, History};

use crate::cli::terminal::remark;
use crate::cli::vocabulary::{self, is_word_character, may_hold_password};

pub const MAX_ENTRIES: usize = 1000;
const MAX_ENTRY_BYTES: usize = 16 << 10;

#[derive(Args)]
pub struct HistoryOptions {
    /// Where the shell saves statements, except those that may hold a password [default: ~/.tailwater_history]
    #[arg(long, env = "TAILWATER_HISTORY", value_name = "FILE")]
    history: Option<PathBuf>,

    /// Neither reads nor saves a history
    #[arg(long, env = "TAILWATER_NO_HISTORY", value_parser = BoolishValueParser::new())]
    no_history: bool,
}

pub struct SavedHistory {
    path: Option<PathBuf>,
    entries: FileHistory,
}

impl SavedHistory {
    /// Reads the file into the session's own history, which takes every entry and is never saved.
    pub fn open(options: HistoryOptions, session: &mut impl History) -> Self {
        let path = options.history.or_else(|| Some(std::env::home_dir()?.join(".tailwater_history")));
        // Saving sets the file's mode, which must not happen to /dev/null.
        let path = path.filter(|path| !options.no_history && (path.is_file() || !path.exists()));
        let config = Config::builder().max_history_size(MAX_ENTRIES).map(|config| config.build());
        let mut entries = FileHistory::with_config(&config.unwrap_or_default());
        if let Some(path) = &path {
            // There is no file until the first statement, and saving tells of any other trouble.
            let _ = session.load(path).and_then(|()| entries.load(path));
        }
        Self { path, entries }
    }

    pub fn add(&mut self, entry: &str) {
        let Some(path) = self.path.as_ref().filter(|_| is_safe_to_save(entry)) else { return };
        if let Err(cause) = self.entries.add(entry).and_then(|_| self.entries.append(path)) {
            remark("notice", &format!("the history is not saved, as {} cannot be written: {cause}", path.display()));
            self.path = None;
        }
    }
}

/// What does not begin as a statement may be a password that was pasted at the wrong prompt.
fn is_safe_to_save(entry: &str) -> bool {
    let first_word = entry.split(|character| !is_word_character(character)).next().unwrap_or_default();
    let is_statement = vocabulary::verbs().any(|verb| verb.eq_ignore_ascii_case(first_word));
    (is_statement || entry.starts_with('\\')) && entry.len() <= MAX_ENTRY_BYTES && !may_hold_password(entry)
}
