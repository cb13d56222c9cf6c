use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tailwater_client::{Client, Event, Request, Settings};
use tailwater_model::{Error, Result};

use super::connection::Connection;
use super::format::{Format, Printer};
use super::script::{Script, Statement};
use super::{diagnosis, shell, terminal};

#[derive(Args)]
pub struct Sql {
    /// The statements to run
    #[arg(short, long, env = "TAILWATER_EXECUTE", value_name = "SQL", conflicts_with = "file")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    execute: Option<String>,

    /// A file of statements to run, or - for standard input
    #[arg(short, long, env = "TAILWATER_FILE")]
    file: Option<PathBuf>,

    /// How to print rows
    #[arg(long, env = "TAILWATER_FORMAT", value_enum, ignore_case = true, default_value = "table")]
    format: Format,

    #[command(flatten)]
    history: shell::HistoryOptions,

    #[command(flatten)]
    connection: Connection,
}

impl Sql {
    pub async fn run(self) -> Result<()> {
        let file = self.file.as_deref().filter(|path| *path != "-").map(|path| {
            let name = path.display().to_string();
            File::open(path).map_err(|cause| unreadable(&name, cause)).map(|file| (file, name))
        });
        let file = file.transpose()?;
        let client = self.connection.open().await?;
        let mut runner = Runner { client, format: self.format, settings: Settings::new(), output_is_read: true };
        match (self.execute, file) {
            (Some(sql), _) => runner.run_script(sql.as_bytes(), None).await,
            (_, Some((file, name))) => runner.run_script(file, Some(&name)).await,
            _ if self.file.is_none() && io::stdin().is_terminal() => shell::run(runner, self.history).await,
            _ => runner.run_script(io::stdin(), Some("standard input")).await,
        }
    }
}

fn unreadable(name: &str, cause: io::Error) -> Error {
    Error::from(cause).context(format_args!("cannot read {name}"))
}

/// Runs statements one after another, carrying `SET` from each to the next.
pub struct Runner {
    pub client: Client,
    pub format: Format,
    settings: Settings,
    output_is_read: bool,
}

impl Runner {
    /// Stops at the first failure.
    async fn run_script(&mut self, input: impl Read, name: Option<&str>) -> Result<()> {
        let mut input = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let (mut script, mut chunk) = (Script::default(), vec![0; 64 << 10]);
        loop {
            let length = input.read(&mut chunk).map_err(|cause| unreadable(name.unwrap_or_default(), cause))?;
            if length == 0 {
                break;
            }
            script.push(&chunk[..length]);
            while let Some(statement) = script.next_statement() {
                self.run_from(statement, name).await?;
            }
        }
        match script.finish() {
            Some(statement) => self.run_from(statement, name).await,
            None => Ok(()),
        }
    }

    async fn run_from(&mut self, statement: Statement, source: Option<&str>) -> Result<()> {
        let line = statement.line;
        self.run(statement).await.map_err(|error| match source {
            Some(source) => error.context(format_args!("{source}, statement at line {line}")),
            None => error,
        })
    }

    pub async fn run(&mut self, statement: Statement) -> Result<()> {
        let sql = statement.sql?;
        match self.print(Request::new(&sql)).await {
            Err(error) => Err(diagnosis::explain(error, &sql, &self.client).await),
            done => done,
        }
    }

    /// Once the output's reader has gone, rows are no longer fetched. Later statements still run.
    pub async fn print(&mut self, request: Request) -> Result<()> {
        let mut results = self.client.query(request.with_settings(self.settings.clone())).await?;
        let mut printer = Printer::new(self.format);
        while let Some(event) = results.next().await? {
            let text = printer.render(&event)?;
            self.output_is_read = self.output_is_read && terminal::print(&text)?;
            match event {
                Event::Done { settings, .. } => self.settings = settings,
                Event::Batch(_) if !self.output_is_read => break,
                _ => {}
            }
        }
        Ok(())
    }
}
