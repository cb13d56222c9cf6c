use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use tailwater_model::events::Exception;
use tailwater_model::{Result, Stream};

use super::Kind::{BigInt, Text, Time};
use super::{Reading, Row, View, time};

#[rustfmt::skip]
pub(super) static VIEWS: &[View] = &[
    View {
        name: "exceptions",
        columns: &[
            ("origin", Text), ("occurred_at", Time), ("object", Text), ("position", Text), ("error", Text),
            ("data", Text),
        ],
        live_columns: &[],
        rows: |reading| Box::pin(exceptions(reading)),
    },
    View {
        name: "streams",
        columns: &[
            ("stream_name", Text), ("location_name", Text), ("source", Text), ("object", Text), ("position", Text),
            ("retained_bytes", BigInt),
        ],
        live_columns: &["position", "retained_bytes"],
        rows: |reading| Box::pin(streams(reading)),
    },
];

async fn streams(Reading { catalog, node, live }: Reading) -> Result<Vec<Row>> {
    let of = Arc::clone(&catalog);
    let details = match live {
        true => node.on_host(|backend| async move { Ok(backend.plain()?.details(&of).await) }).await?,
        false => HashMap::new(),
    };
    let row = |stream: &Stream| {
        let (location, details) = (catalog.location_by_id(stream.location), details.get(&stream.id));
        row![
            &*stream.name,
            location.map(|location| location.name.as_str()),
            location.map(|location| location.source.as_str()),
            &*stream.origin.object,
            details.map(|details| details.position.as_str()),
            details.and_then(|details| details.retained_bytes).map(|bytes| bytes as i64),
        ]
    };
    Ok(catalog.streams().map(row).collect())
}

async fn exceptions(reading: Reading) -> Result<Vec<Row>> {
    let fetching = reading.node.on_host(|backend| async move {
        let (plain, applications) = (backend.plain()?, backend.applications()?);
        tokio::try_join!(plain.exceptions(), applications.exceptions())
    });
    let (mut all, of_applications) = fetching.await?;
    all.extend(of_applications);
    all.sort_by_key(|exception| exception.at);
    let row = |Exception { origin, at, object, position, error, data }| {
        row![origin, time(Some(at)), object, position, error, ScalarValue::Utf8(data)]
    };
    Ok(all.into_iter().map(row).collect())
}
