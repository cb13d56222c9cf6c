//! Figures, and the Markdown tables that show them.

use std::fmt;
use std::time::{Duration, Instant};

/// What it cost one side to read a load or a backlog.
#[derive(Clone, Copy)]
pub struct Reading {
    pub per_second: f64,
    pub cpu_micros_each: f64,
    pub peak_bytes: u64,
}

impl Reading {
    pub fn new(changes: u64, elapsed: Duration, cpu: Duration, peak_bytes: u64) -> Self {
        let per_second = changes as f64 / elapsed.as_secs_f64();
        Self { per_second, cpu_micros_each: micros_each(cpu, changes), peak_bytes }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, memory) = (thousands(self.per_second), mebibytes(self.peak_bytes));
        write!(f, "{rate}/s, {:.1} µs of CPU each, {memory}", self.cpu_micros_each)
    }
}

#[derive(Default)]
pub struct Report {
    readings: Vec<String>,
    targets: Vec<String>,
    tables: Vec<String>,
}

impl Report {
    /// Records one side's runs, and returns the one with the median rate: the slower of the middle two.
    pub fn readings(&mut self, work: &str, side: &str, mut runs: Vec<Reading>) -> Option<Reading> {
        runs.sort_by(|a, b| a.per_second.total_cmp(&b.per_second));
        let median = *runs.get(runs.len().checked_sub(1)? / 2)?;
        let mut rate = thousands(median.per_second);
        if let [slowest, .., fastest] = &runs[..] {
            rate += &format!(" ({}–{})", thousands(slowest.per_second), thousands(fastest.per_second));
        }
        let (cpu, memory) = (median.cpu_micros_each, mebibytes(median.peak_bytes));
        self.readings.push(format!("| {work} | {side} | {rate} | {cpu:.1} µs | {memory} |"));
        Some(median)
    }

    /// A table of its own. The first row is the header.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |", row.join(" | "))).collect();
        lines.insert(1, format!("|---|{}", "--:|".repeat(rows[0].len() - 1)));
        self.tables.push(lines.join("\n"));
    }

    /// `met` is `None` if the run lacked what it takes to tell.
    pub fn target(&mut self, measure: &str, figure: &str, target: &str, met: Option<bool>) {
        eprintln!("{measure}: {figure}");
        let met = met.map_or("not compared", |met| if met { "yes" } else { "**no**" });
        self.targets.push(format!("| {measure} | {figure} | {target} | {met} |"));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.readings.is_empty() {
            writeln!(f, "\n| Work | Reader | Per second | CPU each | Peak memory |\n|---|---|--:|--:|--:|")?;
            writeln!(f, "{}", self.readings.join("\n"))?;
        }
        self.tables.iter().try_for_each(|table| writeln!(f, "\n{table}"))?;
        writeln!(f, "\n| Measure | Figure | Target | Met |\n|---|---|---|---|\n{}", self.targets.join("\n"))
    }
}

/// The median time of `runs` runs.
pub async fn median_time(runs: usize, mut work: impl AsyncFnMut(usize)) -> Duration {
    let mut times = Vec::new();
    for run in 0..runs {
        let started = Instant::now();
        work(run).await;
        times.push(started.elapsed());
    }
    percentile(&mut times, 50)
}

/// The nearest-rank percentile.
pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort_unstable();
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

pub fn micros_each(cpu: Duration, changes: u64) -> f64 {
    cpu.as_secs_f64() * 1e6 / changes as f64
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", thousands((bytes >> 20) as f64))
}

pub fn thousands(number: f64) -> String {
    let mut digits = format!("{number:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}
