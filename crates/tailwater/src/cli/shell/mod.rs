//! The interactive shell.

mod completion;
mod history;

use std::time::Instant;

use clap::ValueEnum;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};
use tailwater_client::Request;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::task::block_in_place;

use self::completion::Completion;
pub use self::history::HistoryOptions;
use self::history::{MAX_ENTRIES, SavedHistory};
use super::format::Format;
use super::script::Script;
use super::sql::Runner;
use super::terminal::{print_line, remark, report};
use super::vocabulary;

const GREETING: &str = "End a statement with a semicolon. Tab completes, \\? lists commands, and \\q leaves.";
const HELP: &str = "\
\\d              list the tables and views
\\d TABLE        list a table's columns
\\status         show each CDC table's state, lag and error
\\format FORMAT  print rows as table, json or csv
\\timing         turn the time of each statement off, or on again
\\q              leave, as Ctrl-D does

End a statement with a semicolon. Ctrl-C cancels it, and Ctrl-R searches earlier ones.
Tab completes keywords, names, and after doc. the fields of the table in the statement.";

const TABLES: &str = "SELECT table_schema, table_name, table_type FROM information_schema.tables \
                      WHERE table_schema NOT IN ('information_schema', 'pg_catalog') ORDER BY 1, 2";
const COLUMNS: &str = "SELECT column_name, data_type, is_nullable FROM information_schema.columns \
                       WHERE table_schema = $1 AND table_name = $2 ORDER BY ordinal_position";
const STATUS: &str = "SELECT table_schema, table_name, state, rows_loaded, changes_applied, lag_seconds, last_error \
                      FROM information_schema.cdc_ingests ORDER BY 1, 2";

struct Shell {
    runner: Runner,
    script: Script,
    timing: bool,
}

pub async fn run(runner: Runner, history: HistoryOptions) -> Result<()> {
    let unusable = |cause| Error::new(ErrorKind::Invalid, format!("cannot read the terminal: {cause}"));
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(MAX_ENTRIES);
    let config = config.map_err(unusable)?.build();
    let mut editor = Editor::<Completion, DefaultHistory>::with_config(config).map_err(unusable)?;
    let mut saved = SavedHistory::open(history, editor.history_mut());
    print_line(GREETING)?;
    let (mut shell, mut typed) = (Shell { runner, script: Script::default(), timing: true }, String::new());
    loop {
        editor.set_helper(Some(Completion::new(shell.runner.client.clone(), typed.clone())));
        let goes_on = shell.script.is_unfinished();
        let line = match block_in_place(|| editor.readline(if goes_on { "       ... " } else { "tailwater> " })) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (shell.script, typed) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(unusable(cause)),
        };
        let command = (!goes_on).then(|| line.trim().trim_end_matches(';'));
        let command = match command.map(str::to_ascii_lowercase).as_deref() {
            Some("\\q" | "quit" | "exit") => return Ok(()),
            Some("help") => Some("\\?"),
            _ => command.filter(|command| command.starts_with('\\')),
        };
        let outcome = tokio::select! {
            outcome = shell.take(&line, command) => outcome,
            _ = tokio::signal::ctrl_c() => Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled")),
        };
        if let Err(error) = outcome {
            report(&error);
            shell.script = Script::default();
        }
        typed.push_str(&line);
        if !shell.script.is_unfinished() {
            let entry = std::mem::take(&mut typed);
            editor.add_history_entry(entry.trim()).map_err(unusable)?;
            saved.add(entry.trim());
        }
    }
}

impl Shell {
    async fn take(&mut self, line: &str, command: Option<&str>) -> Result<()> {
        if let Some(command) = command {
            return self.obey(command).await;
        }
        self.script.push(line.as_bytes());
        while let Some(statement) = self.script.next_statement() {
            let started = Instant::now();
            self.runner.run(statement).await?;
            if self.timing {
                remark("time", &format!("{:.1?}", started.elapsed()));
            }
        }
        Ok(())
    }

    async fn obey(&mut self, command: &str) -> Result<()> {
        let invalid = |message: &str, hint: &str| Error::new(ErrorKind::Invalid, message).with_hint(hint);
        let (command, argument) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match (command, argument.trim()) {
            ("\\?" | "\\h" | "\\help", _) => print_line(HELP),
            ("\\d" | "\\dt", "") => self.runner.print(TABLES.into()).await,
            ("\\d" | "\\dt", name) => {
                let tables = vocabulary::tables(&self.runner.client).await;
                let exact = tables.iter().find(|table| table.to_string() == name);
                let table = exact.or(vocabulary::tables_named(name.trim_start_matches("public."), &tables).pop());
                let table = table.ok_or_else(|| invalid("there is no such table", "\\d lists them"))?;
                self.runner.print(Request::new(COLUMNS).bind(&table.schema).bind(&table.name)).await
            }
            ("\\status", "") => self.runner.print(STATUS.into()).await,
            ("\\format", format) => {
                let format = Format::from_str(format, true);
                self.runner.format =
                    format.map_err(|_| invalid("there is no such format", "Give table, json or csv"))?;
                Ok(())
            }
            ("\\timing", wanted @ ("" | "on" | "off")) => {
                self.timing = if wanted.is_empty() { !self.timing } else { wanted == "on" };
                print_line(if self.timing { "Timing is on." } else { "Timing is off." })
            }
            _ => Err(invalid("there is no such command", "\\? lists them")),
        }
    }
}
