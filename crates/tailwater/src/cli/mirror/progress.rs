//! A mirror's progress: bars on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tailwater_model::Result;

use super::counted;
use crate::cli::ingest::Ingest;
use crate::cli::terminal::{one_line, print_line, remark};

const MAX_TABLE_BARS: usize = 8;
const LINE_INTERVAL: Duration = Duration::from_secs(5);
const TOTAL_BAR: &str = "{spinner:.cyan} {prefix:28!.bold} {bar:24.cyan/blue} {percent:>3}% {wide_msg}";
const TABLE_BAR: &str = "  {prefix:28!} {bar:24.green/blue} {percent:>3}% {wide_msg:.dim}";

pub struct Progress {
    display: Display,
    /// The causes of retries that have been told. A source that is down gives every table the same one.
    told: HashSet<String>,
}

enum Display {
    Bars { all: MultiProgress, total: ProgressBar, tables: Vec<ProgressBar> },
    Lines { loaded: HashSet<String>, last_line: Instant },
}

impl Progress {
    pub fn new() -> Self {
        let all = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let display = if all.is_hidden() {
            Display::Lines { loaded: HashSet::new(), last_line: Instant::now() }
        } else {
            let total = all.add(bar(TOTAL_BAR));
            total.enable_steady_tick(Duration::from_millis(100));
            Display::Bars { all, total, tables: Vec::new() }
        };
        Self { display, told: HashSet::new() }
    }

    pub fn show(&mut self, ingests: &[Ingest]) -> Result<()> {
        let tables: Vec<_> = ingests.iter().filter(|table| !matches!(&*table.state, "skipped" | "error")).collect();
        self.tell_of_retries(&tables);
        let done = tables.iter().filter(|table| table.is_streaming()).count() as u64;
        let of_tables = format!("{} of {}", HumanCount(done), counted(tables.len() as u64, "table"));
        let rows = tables.iter().map(|table| table.rows_loaded).sum();
        let expected = tables.iter().map(|table| expected_rows(table)).sum();
        let of_rows = if done == tables.len() as u64 { "catching up".to_owned() } else { rows_of(rows, expected) };
        match &mut self.display {
            Display::Bars { all, total, tables: bars } => {
                update(total, of_tables, rows, expected, of_rows);
                let mut loading: Vec<_> = tables.into_iter().filter(|table| !table.is_streaming()).collect();
                loading.sort_by_key(|table| table.rows_loaded == 0);
                loading.truncate(MAX_TABLE_BARS);
                bars.drain(loading.len().min(bars.len())..).for_each(|bar| all.remove(&bar));
                bars.resize_with(loading.len(), || all.add(bar(TABLE_BAR)));
                for (bar, table) in bars.iter().zip(loading) {
                    let (rows, expected) = (table.rows_loaded, expected_rows(table));
                    let message = match &*table.state {
                        "retrying" | "paused" => table.state.clone(),
                        _ if expected == 0 => "waiting".to_owned(),
                        _ => rows_of(rows, expected),
                    };
                    update(bar, one_line(&table.table_name), rows, expected, message);
                }
            }
            Display::Lines { loaded, last_line } => {
                for table in tables.iter().filter(|table| table.is_streaming()) {
                    if loaded.insert(table.table_name.clone()) {
                        print_line(format_args!(
                            "{}: {} loaded",
                            one_line(table.name()),
                            counted(table.rows_loaded, "row")
                        ))?;
                    }
                }
                if last_line.elapsed() >= LINE_INTERVAL {
                    *last_line = Instant::now();
                    print_line(format_args!("{of_tables}, {of_rows}"))?;
                }
            }
        }
        Ok(())
    }

    fn tell_of_retries(&mut self, tables: &[&Ingest]) {
        for table in tables.iter().filter(|table| table.state == "retrying") {
            let Some(cause) = table.last_error.as_ref().filter(|cause| !self.told.contains(*cause)) else { continue };
            self.told.insert(cause.clone());
            let tell = || remark("retrying", &one_line(format_args!("{}: {cause}", table.name())));
            match &self.display {
                Display::Bars { all, .. } => all.suspend(tell),
                Display::Lines { .. } => tell(),
            }
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Self::Bars { all, total, tables } = self {
            tables.iter().chain([&*total]).for_each(ProgressBar::finish_and_clear);
            let _ = all.clear();
        }
    }
}

/// The source's count is an estimate, which a load may pass or fall short of.
fn expected_rows(table: &Ingest) -> u64 {
    if table.is_streaming() { table.rows_loaded } else { table.rows_estimated.unwrap_or(0).max(table.rows_loaded) }
}

fn rows_of(rows: u64, expected: u64) -> String {
    format!("{} of {}", HumanCount(rows), counted(expected, "row"))
}

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─");
    ProgressBar::with_draw_target(Some(1), ProgressDrawTarget::hidden()).with_style(style)
}

fn update(bar: &ProgressBar, name: String, rows: u64, expected: u64, message: String) {
    bar.update(|state| {
        state.set_len(expected.max(1));
        state.set_pos(rows);
    });
    bar.set_prefix(name);
    bar.set_message(message);
}
