use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use tailwater_model::{MirrorState, Pattern, Result, TableId, TableStatus};

use super::Kind::{BigInt, Boolean, Double, Text, Time};
use super::{Reading, Row, View, time};

#[rustfmt::skip]
pub(super) static VIEWS: &[View] = &[
    View {
        name: "cdc_ingests",
        columns: &[
            ("table_schema", Text), ("table_name", Text), ("stream_name", Text), ("state", Text), ("worker", Text),
            ("shard", BigInt), ("rows_loaded", BigInt), ("rows_estimated", BigInt), ("changes_applied", BigInt),
            ("lag_seconds", Double), ("last_commit_at", Time), ("last_error", Text),
        ],
        live_columns: &[
            "state", "worker", "rows_loaded", "rows_estimated", "changes_applied", "lag_seconds", "last_commit_at",
            "last_error",
        ],
        rows: |reading| Box::pin(ingests(reading)),
    },
    View {
        name: "locations",
        columns: &[("location_name", Text), ("source", Text), ("url", Text), ("created", Time)],
        live_columns: &[],
        rows: |reading| Box::pin(locations(reading)),
    },
    View {
        name: "mirrors",
        columns: &[
            ("mirror_name", Text), ("location_name", Text), ("collections", Text), ("exclude", Text),
            ("enable_images", Boolean), ("consistent", Boolean), ("state", Text), ("tables", BigInt),
        ],
        live_columns: &[],
        rows: |reading| Box::pin(mirrors(reading)),
    },
];

/// Empty unless the query uses a live column.
pub(super) async fn statuses(reading: &Reading) -> Result<HashMap<TableId, TableStatus>> {
    if !reading.live {
        return Ok(HashMap::new());
    }
    let catalog = Arc::clone(&reading.catalog);
    let fetched = reading.node.on_host(|backend| async move { backend.table_statuses(&catalog).await }).await?;
    Ok(fetched.into_iter().map(|status| (status.table, status)).collect())
}

async fn ingests(reading: Reading) -> Result<Vec<Row>> {
    let (mut statuses, catalog) = (statuses(&reading).await?, &reading.catalog);
    let tables = catalog.tables().filter(|table| table.is_cdc()).map(|table| {
        let status = statuses.remove(&table.id).unwrap_or_default();
        row![
            &*table.name.schema,
            &*table.name.name,
            table.stream.and_then(|stream| catalog.stream_by_id(stream)).map(|stream| stream.name.as_str()),
            status.state.as_str(),
            status.worker.as_deref(),
            i64::from(table.shard().0),
            status.rows_loaded as i64,
            status.rows_estimated.map(|rows| rows as i64),
            status.changes_applied as i64,
            status.lag.map(|lag| lag.as_secs_f64()),
            time(status.last_commit_at),
            ScalarValue::Utf8(status.last_error.map(|error| error.to_string())),
        ]
    });
    let skipped = catalog.mirrors().flat_map(|mirror| {
        mirror.skipped.iter().map(|(name, why)| {
            let (text, count) = (None::<&str>, None::<i64>);
            row![
                &*mirror.name,
                &**name,
                text,
                "skipped",
                text,
                count,
                0i64,
                count,
                0i64,
                None::<f64>,
                time(None),
                &**why
            ]
        })
    });
    Ok(tables.chain(skipped).collect())
}

async fn locations(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let found = catalog.locations();
    Ok(found.map(|found| row![&*found.name, found.source.as_str(), &*found.url, time(Some(found.created))]).collect())
}

async fn mirrors(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let list = |patterns: &[Pattern]| patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(", ");
    let rows = catalog.mirrors().map(|mirror| {
        row![
            &*mirror.name,
            catalog.location_by_id(mirror.location).map(|location| location.name.as_str()),
            list(&mirror.spec.collections.include),
            list(&mirror.spec.collections.exclude),
            mirror.spec.enable_images,
            mirror.spec.consistent,
            match mirror.state {
                MirrorState::Running => "running",
                MirrorState::Paused => "paused",
                MirrorState::Dropping => "dropping",
            },
            catalog.tables_in(&mirror.name).count() as i64,
        ]
    });
    Ok(rows.collect())
}
