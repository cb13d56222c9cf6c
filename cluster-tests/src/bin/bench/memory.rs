//! Whether peak memory depends on the amount of data: a load and a backlog, then ten times each.

use crate::Options;
use crate::deployment::Deployment;
use crate::report::{Report, mebibytes, thousands};
use crate::source::{Digest, Source, Work};

const TIMES: u64 = 10;
/// Memory counts as flat if it grows by no more than this factor.
const FLAT: f64 = 1.25;

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(TIMES * options.documents).await;
    let mut peak = async |deployment: &Deployment, source: &Source, work: Work| {
        let (reading, _) = deployment.read(source, work, Digest::of(&source.orders).await).await;
        eprintln!("  Tailwater: {reading}");
        let name = format!("{} of {}, for memory", work.name(), thousands(work.count as f64));
        report.readings(&name, "Tailwater", vec![reading]);
        reading.peak_bytes
    };

    let first = Deployment::new(1);
    let work = source.fill(options.documents).await;
    let load = peak(&first, &source, work).await;
    let work = source.insert(options.backlog()).await;
    let backlog = peak(&first, &source, work).await;
    let work = source.insert(TIMES * options.backlog()).await;
    let long_backlog = peak(&first, &source, work).await;
    drop(first);
    let work = source.fill(TIMES * options.documents).await;
    let large_load = peak(&Deployment::new(1), &source, work).await;

    for (what, small, large) in [("load", load, large_load), ("insert backlog", backlog, long_backlog)] {
        let growth = large as f64 / small as f64;
        let figure = format!("{} → {}, {growth:.2}×", mebibytes(small), mebibytes(large));
        let measure = format!("Peak memory at ten times the {what}");
        report.target(&measure, &figure, &format!("flat: at most {FLAT}×"), Some(growth <= FLAT));
    }
}
