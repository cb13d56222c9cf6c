//! The interactive shell. Its history stays in memory, since statements can hold passwords.

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tailwater_model::{Error, ErrorKind, Result};

use super::script::Script;
use super::sql::Runner;
use super::terminal::{print_line, report};

const HELP: &str = "End a statement with a semicolon. Ctrl-C cancels it, and \\q or Ctrl-D leaves.";

pub async fn run(mut runner: Runner) -> Result<()> {
    let unusable = |cause| Error::new(ErrorKind::Invalid, format!("cannot read the terminal: {cause}"));
    let mut editor = DefaultEditor::new().map_err(unusable)?;
    print_line(HELP)?;
    let (mut script, mut typed) = (Script::default(), String::new());
    loop {
        let line = match editor.readline(if script.is_unfinished() { "       ... " } else { "tailwater> " }) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (script, typed) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(unusable(cause)),
        };
        match line.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            _ if script.is_unfinished() => script.push(line.as_bytes()),
            "\\q" | "quit" | "exit" => return Ok(()),
            word if word == "help" || word.starts_with('\\') => print_line(HELP)?,
            _ => script.push(line.as_bytes()),
        }
        typed.push_str(&line);
        if let Err(error) = run_complete_statements(&mut runner, &mut script).await {
            report(&error);
            script = Script::default();
        }
        if !script.is_unfinished() {
            editor.add_history_entry(std::mem::take(&mut typed).trim()).map_err(unusable)?;
        }
    }
}

async fn run_complete_statements(runner: &mut Runner, script: &mut Script) -> Result<()> {
    while let Some(statement) = script.next_statement() {
        tokio::select! {
            ran = runner.run(statement) => ran?,
            _ = tokio::signal::ctrl_c() => return Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled")),
        }
    }
    Ok(())
}
