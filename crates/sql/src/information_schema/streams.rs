use tailwater_model::{Result, Stream};

use super::Kind::Text;
use super::ingests::statuses;
use super::{Reading, Row, View};

pub(super) static VIEWS: &[View] = &[View {
    name: "streams",
    columns: &[("stream_name", Text), ("location_name", Text), ("source", Text), ("object", Text), ("position", Text)],
    live_columns: &["position"],
    rows: |reading| Box::pin(streams(reading)),
}];

async fn streams(reading: Reading) -> Result<Vec<Row>> {
    let (statuses, catalog) = (statuses(&reading).await?, &reading.catalog);
    let row = |stream: &Stream| {
        let location = catalog.location_by_id(stream.location);
        let held = stream.held_by.and_then(|table| statuses.get(&table)?.position.as_ref());
        let position = held.unwrap_or(&stream.position);
        row![
            &*stream.name,
            location.map(|location| location.name.as_str()),
            location.map(|location| location.source.as_str()),
            &*stream.origin.object,
            position.token.clone().unwrap_or_else(|| position.whole_through.0.to_string()),
        ]
    };
    Ok(catalog.streams().map(row).collect())
}
