use futures::future::join_all;
use tailwater_model::application::{Action, Application, ApplicationStatus};
use tailwater_model::{Error, Result};

use super::Kind::{BigInt, Text, Time};
use super::{Reading, Row, View, time};

pub(super) static VIEWS: &[View] = &[View {
    name: "applications",
    columns: &[
        ("application_name", Text),
        ("state", Text),
        ("events", BigInt),
        ("last_error", Text),
        ("last_checkpoint_at", Time),
        ("worker", Text),
        ("shard", BigInt),
        ("sources", Text),
        ("targets", Text),
        ("created", Time),
    ],
    live_columns: &["state", "events", "last_error", "last_checkpoint_at", "worker"],
    rows: |reading| Box::pin(applications(reading)),
}];

async fn applications(Reading { catalog, node, live }: Reading) -> Result<Vec<Row>> {
    node.on_host(move |backend| async move {
        let mut rows = Vec::new();
        for application in catalog.applications().filter(|application| application.order.action != Action::Drop) {
            let backend = backend.applications()?;
            rows.push(
                async move { row(application, if live { Some(backend.status(application).await) } else { None }) },
            );
        }
        Ok(join_all(rows).await)
    })
    .await
}

/// If its shard does not answer, an application is shown with its last order and that error.
fn row(application: &Application, answer: Option<Result<ApplicationStatus>>) -> Row {
    let (status, silence) = answer.map_or((None, None), |answer| (answer.clone().ok(), answer.err()));
    let status = status.as_ref();
    let ordered = match application.order.action {
        Action::Create => "created",
        Action::Start => "running",
        Action::Quiesce => "quiescing",
        Action::Stop | Action::Drop => "stopped",
    };
    let components = |readers: bool| {
        let components = application.components.iter().filter(|component| component.adapter.is_reader() == readers);
        components
            .map(|component| format!("{} ({})", component.name, component.adapter.as_str()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let last_error = status.and_then(|status| status.last_error.as_ref()).or(silence.as_ref()).map(Error::to_string);
    row![
        &*application.name,
        status.map_or(ordered, |status| status.state.as_str()),
        status.map(|status| status.events as i64),
        last_error.as_deref(),
        time(status.and_then(|status| status.last_checkpoint_at)),
        status.and_then(|status| status.worker.as_deref()),
        i64::from(application.shard.0),
        components(true),
        components(false),
        time(Some(application.created)),
    ]
}
