use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tailwater_model::{Error, ErrorKind, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use super::terminal;

/// The target of what ends the process or a task. No filter hides it.
const FATAL: &str = "tailwater::fatal";

#[derive(Args)]
pub struct Logging {
    /// What to log: a level, or a filter such as info,openraft=debug
    #[arg(long, env = "TAILWATER_LOG", value_name = "FILTER", default_value = "info")]
    log: String,

    /// How to write the log, which goes to standard error
    #[arg(long, env = "TAILWATER_LOG_FORMAT", value_name = "FORMAT", value_enum, ignore_case = true)]
    #[arg(default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    pub fn is_json(&self) -> bool {
        self.log_format == LogFormat::Json
    }

    pub fn start(&self) -> Result<()> {
        // openraft logs every failed call to a node that is down. A later directive overrides this one.
        let wanted = EnvFilter::try_new(format!("openraft=off,{},{FATAL}=error", self.log))
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("--log {} is not a filter: {cause}", self.log)))?;
        // Below a warning, libraries print statements, parameters and frames, which hold passwords and documents.
        // openraft sees commands only as their sizes.
        let safe = Targets::new().with_default(Level::WARN);
        let safe = safe.with_target("tailwater", Level::TRACE).with_target("openraft", Level::TRACE);
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(safe).with(wanted).init();
        if self.is_json() {
            std::panic::set_hook(Box::new(|panic| tracing::error!(target: FATAL, "{panic}")));
        }
        Ok(())
    }
}

/// Makes the reason for an exit the log's last line.
pub fn report(error: &Error) {
    if tracing::enabled!(target: FATAL, Level::ERROR) {
        tracing::error!(target: FATAL, hint = error.hint, "{}", error.message);
    } else {
        terminal::report(error);
    }
}
