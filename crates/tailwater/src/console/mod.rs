//! The read-only console: a static page that polls four views. Their history is kept in the page, so a node does
//! nothing for the console while nobody looks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tailwater_model::{Result, UnixMillis};
use tokio::sync::Mutex;

use crate::node::{Node, Topic};

/// Nothing comes from elsewhere, and the browser refuses to make markup of any string.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Viewers share an answer for this long, so that many cost no more than two.
const FRESH_FOR: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(20);
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/assets/", $name), $media_type, include_str!(concat!("assets/", $name)))
    };
}

const ASSETS: [(&str, &str, &str); 9] = [
    asset!("console.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("charts.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("history.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("panels.js", SCRIPT),
    asset!("tables.js", SCRIPT),
];

pub fn page() -> Response {
    Html(include_str!("assets/index.html")).into_response()
}

/// What the page needs before it has a token.
pub fn assets<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.into_iter().fold(Router::new(), |routes, (path, media_type, text)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}

pub fn routes<S: Clone + Send + Sync + 'static>(node: Arc<Node>) -> Router<S> {
    let topics = [
        ("/api/nodes", Topic::Nodes),
        ("/api/shards", Topic::Shards),
        ("/api/tables", Topic::Tables),
        ("/api/applications", Topic::Applications),
    ];
    topics.into_iter().fold(Router::new().route("/", get(async || page())), |routes, (path, topic)| {
        let view = Arc::new(View { node: node.clone(), topic, latest: Mutex::default() });
        routes.route(path, get(move || async move { view.respond().await }))
    })
}

struct View {
    node: Arc<Node>,
    topic: Topic,
    latest: Mutex<Option<(Instant, Result<Bytes>)>>,
}

impl View {
    async fn respond(&self) -> Response {
        let mut latest = self.latest.lock().await;
        let (read_at, answer) = match latest.take().filter(|(read_at, _)| read_at.elapsed() < FRESH_FOR) {
            Some(fresh) => fresh,
            None => {
                let answer = self.read().await;
                (Instant::now(), answer)
            }
        };
        *latest = Some((read_at, answer.clone()));
        match answer {
            Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"error": error.to_string()}))).into_response(),
        }
    }

    async fn read(&self) -> Result<Bytes> {
        let rows = self.node.overview(self.topic, PATIENCE).await?.trim_end().replace('\n', ",");
        let (node, at) = (Value::from(self.node.name()), UnixMillis::now().0);
        Ok(format!(r#"{{"node":{node},"at":{at},"rows":[{rows}]}}"#).into())
    }
}
