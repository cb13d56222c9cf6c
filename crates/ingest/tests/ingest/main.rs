//! The error policy. The actors are tested in `cluster-tests`, against real servers.

use std::time::Duration;

use tailwater_ingest::{Attempts, Recovery};
use tailwater_model::{ErrorKind, OnHistoryLost};
use tailwater_store::TableState;

fn recoveries(kind: ErrorKind, policy: OnHistoryLost, mut between: impl FnMut(&mut TableState)) -> Vec<Recovery> {
    let (mut attempts, mut table) = (Attempts::default(), TableState::default());
    let fail = |_| {
        between(&mut table);
        attempts.after(kind, &table, policy)
    };
    (0..100).map(fail).collect()
}

#[test]
fn a_persistent_failure_ends_well_inside_thirty_seconds() {
    for kind in [ErrorKind::HistoryLost, ErrorKind::SourceDenied, ErrorKind::SourceObjectGone, ErrorKind::Internal] {
        let all = recoveries(kind, OnHistoryLost::Error, |_| {});
        let delays: Vec<_> =
            all.iter().map_while(|next| if let Recovery::Retry(delay) = next { Some(*delay) } else { None }).collect();
        assert!(!delays.is_empty() && delays.iter().sum::<Duration>() < Duration::from_secs(10));
        assert_eq!(all[delays.len()], Recovery::Fail);
    }
}

#[test]
fn an_outage_or_a_failure_with_progress_in_between_is_retried_without_end() {
    let outage = recoveries(ErrorKind::SourceUnreachable, OnHistoryLost::Error, |_| {});
    let now_and_then = recoveries(ErrorKind::SourceFailed, OnHistoryLost::Error, |table| table.position.commits += 1);
    assert!(
        outage.iter().chain(&now_and_then).all(|next| matches!(next, Recovery::Retry(delay) if delay.as_secs() < 5))
    );
}

#[test]
fn reloads_stop_when_they_never_catch_up() {
    let after_streaming = recoveries(ErrorKind::HistoryLost, OnHistoryLost::Reload, |_| {});
    assert!(after_streaming.iter().all(|next| *next == Recovery::Reload));
    let while_loading = recoveries(ErrorKind::HistoryLost, OnHistoryLost::Reload, |table| table.needs_load = true);
    assert_eq!((while_loading[0], while_loading[99]), (Recovery::Reload, Recovery::Fail));
}
