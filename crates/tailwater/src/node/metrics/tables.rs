//! The tables that this node leads: totals over all of them, and series for a bounded number.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tailwater_model::{IngestState, LocationId, Table, TableId, TableStatus};

use super::leads;
use super::sheet::{Sheet, labels};
use crate::node::member::Member;

const STATES: [IngestState; 6] = {
    use IngestState::{Detached, Error, Loading, Paused, Retrying, Streaming};
    [Detached, Paused, Loading, Streaming, Retrying, Error]
};
/// A table that lags more is in trouble, when it comes to choosing which get series.
const NOTABLE_LAG: Duration = Duration::from_secs(30);

/// What this node has committed as a leader. Tables' own counts move between nodes and go with a drop or a reload, so
/// a sum of them would not be a counter. This adds up their growth from scrape to scrape.
#[derive(Default)]
pub struct Tally {
    counts: HashMap<TableId, [u64; 2]>,
    /// Any table with a higher id was created after the last scrape, and began at zero.
    newest: Option<TableId>,
    totals: [u64; 2],
}

/// Returns the longest lag among the tables of each location that still need its history.
pub fn read(
    member: &Member,
    tally: &mut Tally,
    max_tables: usize,
    sheet: &mut Sheet,
) -> BTreeMap<LocationId, Duration> {
    let (catalog, replicas) = (member.catalog.current(), member.replicas.read().clone());
    let replicas: BTreeMap<_, _> = replicas
        .iter()
        .map(|(id, replica)| (*id, (replica, replica.shard.tables(), leads(member, &replica.group))))
        .collect();
    let (mut led, mut counts) = (Vec::new(), HashMap::new());
    for table in catalog.tables().filter(|table| table.is_cdc()) {
        let Some((replica, stored, is_led)) = replicas.get(&table.shard()) else { continue };
        let stored = stored.get(&table.id).cloned().unwrap_or_default();
        let now = [stored.rows_loaded, stored.changes_applied];
        counts.insert(table.id, now);
        if *is_led {
            let is_new = tally.newest.is_some_and(|newest| table.id > newest);
            let before = tally.counts.get(&table.id).copied().unwrap_or(if is_new { [0; 2] } else { now });
            for (total, (now, before)) in tally.totals.iter_mut().zip(now.into_iter().zip(before)) {
                *total += now.checked_sub(before).unwrap_or(now);
            }
            led.push((table, replica.status(table.id, &stored)));
        }
    }
    // Before that, the node is still replaying what an earlier run counted.
    if member.is_ready() {
        tally.counts = counts;
        tally.newest = Some(catalog.tables().map(|table| table.id).chain(tally.newest).max().unwrap_or_default());
    }
    sheet.value("tailwater_rows_loaded_total", "Rows that loads committed on this node.", tally.totals[0] as f64);
    sheet.value(
        "tailwater_changes_applied_total",
        "Changes that feeds committed on this node.",
        tally.totals[1] as f64,
    );

    let mut lags = BTreeMap::<_, Duration>::new();
    for (table, status) in led.iter().filter(|(_, status)| status.state != IngestState::Error) {
        if let Some(stream) = table.stream.and_then(|stream| catalog.stream_by_id(stream)) {
            let longest = lags.entry(stream.location).or_default();
            *longest = status.lag.unwrap_or_default().max(*longest);
        }
    }
    write_schemas(&led, sheet);
    write_tables(led, max_tables, sheet);
    lags
}

fn write_schemas(led: &[(&Table, TableStatus)], sheet: &mut Sheet) {
    let mut schemas = BTreeMap::<&str, Vec<&TableStatus>>::new();
    led.iter().for_each(|(table, status)| schemas.entry(&table.name.schema).or_default().push(status));
    let by_state = schemas.iter().flat_map(|(schema, statuses)| {
        STATES.map(|state| {
            let count = statuses.iter().filter(|status| status.state == state).count();
            (labels([("schema", schema), ("state", state.as_str())]), count as f64)
        })
    });
    sheet.series("tailwater_tables", "CDC tables that this node leads.", by_state);
    let longest_lags = schemas.iter().filter_map(|(schema, statuses)| {
        let running = statuses.iter().filter(|status| is_running(status));
        Some((labels([("schema", schema)]), running.filter_map(|status| status.lag).max()?.as_secs_f64()))
    });
    sheet.series("tailwater_lag_seconds", "The longest lag among a schema's running tables.", longest_lags);
}

fn write_tables(mut led: Vec<(&Table, TableStatus)>, max_tables: usize, sheet: &mut Sheet) {
    let omitted = led.len().saturating_sub(max_tables);
    sheet.value("tailwater_tables_omitted", "Tables past --metrics-tables, which have no series.", omitted as f64);
    led.sort_by_key(|(table, status)| {
        let lags = is_running(status) && status.lag > Some(NOTABLE_LAG);
        (status.last_error.is_none() && !lags, table.id)
    });
    led.truncate(max_tables);

    let name = |table: &Table| labels([("schema", &table.name.schema), ("table", &table.name.name)]);
    let states =
        led.iter().map(|(table, status)| ([name(table), labels([("state", status.state.as_str())])].concat(), 1.0));
    sheet.series("tailwater_table_state", "1 for each table's state.", states);
    let mut write = |metric, help, value: fn(&TableStatus) -> Option<f64>| {
        sheet.series(metric, help, led.iter().filter_map(|(table, status)| Some((name(table), value(status)?))));
    };
    write("tailwater_table_lag_seconds", "The age of the newest source moment held whole.", |status| {
        Some(status.lag?.as_secs_f64())
    });
    write("tailwater_table_changes_applied_total", "Changes applied.", |status| Some(status.changes_applied as f64));
    write("tailwater_table_rows_loaded", "Rows of the latest load.", |status| Some(status.rows_loaded as f64));
    write("tailwater_table_rows_estimated", "Rows that a running load expects.", |status| {
        status.rows_estimated.filter(|_| status.state == IngestState::Loading).map(|rows| rows as f64)
    });
}

fn is_running(status: &TableStatus) -> bool {
    matches!(status.state, IngestState::Loading | IngestState::Streaming | IngestState::Retrying)
}
