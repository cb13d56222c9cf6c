//! The load and the two backlogs, read by each side in turn from one MongoDB.

use crate::debezium::Debezium;
use crate::deployment::Deployment;
use crate::report::{Reading, Report, mebibytes, thousands};
use crate::source::{Digest, Kind, Source, Work};
use crate::{Options, Scenario, bare_cursor};

/// One of each side for each run, since each has to stand just before a backlog when that is written.
struct Sides {
    single: Vec<Deployment>,
    replicated: Vec<Deployment>,
    debezium: Vec<Debezium>,
    bare_cursors: u32,
}

/// The median run of each side that took part.
struct Medians {
    single: Option<Reading>,
    replicated: Option<Reading>,
    debezium: Option<Reading>,
    bare_cursor: Option<Reading>,
    /// On three nodes, in all runs.
    elections: usize,
}

pub async fn run(options: &Options, report: &mut Report) {
    let single = options.wants_any(&[Scenario::Load, Scenario::Insert, Scenario::Update]);
    let replicated = options.wants_any(&[Scenario::Elections, Scenario::Replicated]);
    if !single && !replicated {
        return;
    }
    let debezium = !options.skip_debezium && (single || options.wants(Scenario::Replicated));
    let runs = |wanted: bool| if wanted { options.runs } else { 0 };
    let sides = Sides {
        single: (0..runs(single)).map(|_| Deployment::new(1)).collect(),
        replicated: (0..runs(replicated)).map(|_| Deployment::new(3)).collect(),
        debezium: (0..runs(debezium)).map(|_| Debezium::new()).collect(),
        bare_cursors: runs(single),
    };

    let mut source = Source::start(options.documents + 2 * options.backlog()).await;
    let load = source.fill(options.documents).await;
    let mut all = vec![sides.read(&source, load, report).await];
    if options.wants(Scenario::Insert) {
        let inserts = source.insert(options.backlog()).await;
        all.push(sides.read(&source, inserts, report).await);
    }
    if options.wants_any(&[Scenario::Update, Scenario::Replicated]) {
        let updates = source.update(options.backlog()).await;
        all.push(sides.read(&source, updates, report).await);
    }
    report_memory(&all, report);
}

impl Sides {
    async fn read(&self, source: &Source, work: Work, report: &mut Report) -> Medians {
        // This scan also leaves the collection in MongoDB's cache for the first side, as it will be for the last.
        let expected = Digest::of(&source.orders).await;
        let mut elections = 0;
        let bare_cursor = async |_| bare_cursor::read(source, work).await;
        let debezium = async |it: &Debezium| it.read(source, work).await;
        let single = async |it: &Deployment| it.read(source, work, expected).await.0;
        let replicated = async |it: &Deployment| {
            let (reading, won) = it.read(source, work, expected).await;
            elections += won;
            reading
        };
        let medians = Medians {
            bare_cursor: median("One bare cursor", work, 0..self.bare_cursors, bare_cursor, report).await,
            debezium: median("Debezium", work, &self.debezium, debezium, report).await,
            single: median("Tailwater", work, &self.single, single, report).await,
            replicated: median("Tailwater, three replicas", work, &self.replicated, replicated, report).await,
            elections,
        };
        report_rates(work, &medians, report);
        medians
    }
}

async fn median<T>(
    side: &str,
    work: Work,
    readers: impl IntoIterator<Item = T>,
    mut read: impl AsyncFnMut(T) -> Reading,
    report: &mut Report,
) -> Option<Reading> {
    let mut runs = Vec::new();
    for reader in readers {
        let reading = read(reader).await;
        eprintln!("  {side}: {reading}");
        runs.push(reading);
    }
    report.readings(&format!("{} of {}", work.name(), thousands(work.count as f64)), side, runs)
}

fn report_rates(work: Work, medians: &Medians, report: &mut Report) {
    let ratio = |ours: Reading, other: Option<Reading>| other.map(|other| ours.per_second / other.per_second);
    let figure = |ours: Reading| {
        let mut parts = vec![format!("{}/s", thousands(ours.per_second))];
        parts.extend(ratio(ours, medians.debezium).map(|ratio| format!("{ratio:.2}× Debezium")));
        parts.extend(ratio(ours, medians.bare_cursor).map(|ratio| format!("{:.0}% of a bare cursor", ratio * 100.0)));
        parts.join(", ")
    };
    let beats_debezium = |ours, times| ratio(ours, medians.debezium).map(|ratio| ratio >= times);
    if let Some(ours) = medians.single {
        let times = match work.kind {
            Kind::Load => 10.0,
            Kind::Inserts => 5.0,
            Kind::Updates | Kind::Deletes => 3.5,
        };
        report.target(work.name(), &figure(ours), &format!("{times}× Debezium"), beats_debezium(ours, times));
        if let Some(theirs) = medians.debezium {
            let share = theirs.cpu_micros_each / ours.cpu_micros_each;
            let measure = format!("{}, CPU each", work.name());
            report.target(&measure, &format!("1/{share:.1} of Debezium's"), "a sixth", Some(share >= 6.0));
        }
    }
    match (medians.replicated, work.kind) {
        (Some(_), Kind::Load) => {
            let elections = medians.elections;
            report.target("Elections in a load on three nodes", &elections.to_string(), "none", Some(elections == 0));
        }
        (Some(ours), Kind::Updates) => {
            report.target(
                "Update backlog on three replicas",
                &figure(ours),
                "1.5× Debezium",
                beats_debezium(ours, 1.5),
            );
        }
        _ => {}
    }
}

fn report_memory(all: &[Medians], report: &mut Report) {
    let peak = |side: fn(&Medians) -> Option<Reading>| all.iter().filter_map(side).map(|it| it.peak_bytes).max();
    let (Some(ours), theirs) = (peak(|medians| medians.single), peak(|medians| medians.debezium)) else { return };
    let share = theirs.map(|theirs| format!(", {:.0}% of Debezium's", ours as f64 * 100.0 / theirs as f64));
    let figure = mebibytes(ours) + &share.unwrap_or_default();
    report.target("Peak memory while ingesting", &figure, "a third of Debezium's", theirs.map(|it| ours * 3 <= it));
}
