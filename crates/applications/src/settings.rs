//! The properties of `MongoCosmosDBReader` and `MongoDBReader`.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use serde_json::value::RawValue;
use tailwater_connectors::Connection;
use tailwater_connectors::cosmos::Deletes;
use tailwater_connectors::mongo::check_query;
use tailwater_connectors::targets::mongo_connection;
use tailwater_document::{parse_json, tag};
use tailwater_model::application::{Adapter, Component, RetryPolicy, bad_property};
use tailwater_model::{Error, ErrorKind, Options, Pattern, Result, Secret, Selection, SourceKind};

const COMMON_PROPERTIES: [&str; 12] = [
    "Collections",
    "ConnectionRetryPolicy",
    "ConnectionURL",
    "ExcludeCollections",
    "FetchSize",
    "Mode",
    "MongoDBConfig",
    "OverloadRetryPolicy",
    "Password",
    "QuiesceOnILCompletion",
    "ThreadPoolSize",
    "Username",
];
pub(crate) const CONNECTION_RETRIES: RetryPolicy = RetryPolicy { interval: Duration::from_secs(60), attempts: 3 };
const OVERLOAD_RETRIES: RetryPolicy = RetryPolicy { interval: Duration::from_secs(30), attempts: 10 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    InitialLoad,
    Incremental,
    InitialLoadAndIncremental,
}

const MODES: [(&str, Mode); 3] = [
    ("InitialLoad", Mode::InitialLoad),
    ("Incremental", Mode::Incremental),
    ("InitialLoadAndIncremental", Mode::InitialLoadAndIncremental),
];

#[derive(Clone)]
pub(crate) struct Settings {
    pub name: String,
    pub channel: String,
    pub mode: Mode,
    pub collections: Selection,
    pub retries: RetryPolicy,
    pub quiesces: bool,
    pub threads: usize,
    pub deletes: Deletes,
    pub stream_options: Options,
    /// Queries in BSON, by `database.collection`.
    pub filters: HashMap<String, Bytes>,
    pub fetch_size: usize,
    pub connection: Connection,
}

impl Settings {
    pub fn new(source: &Component, password: Option<Secret>) -> Result<Self> {
        let (kind, own_property) = match source.adapter {
            Adapter::CosmosReader => (SourceKind::CosmosDb, "CosmosDBConfig"),
            _ => (SourceKind::MongoDb, "AuthDB"),
        };
        source.allow_only(&[&COMMON_PROPERTIES[..], &[own_property]].concat())?;
        let include = source.parse("Collections", Pattern::parse_list)?.filter(|patterns| !patterns.is_empty());
        let collections = Selection {
            include: include.ok_or_else(|| bad_property("Collections", "is required"))?,
            exclude: source.parse("ExcludeCollections", Pattern::parse_list)?.unwrap_or_default(),
        };
        let mode = source.choice("Mode", &MODES)?.unwrap_or(Mode::InitialLoad);
        let quiesces = source.flag("QuiesceOnILCompletion")?.unwrap_or(false);
        if quiesces && mode == Mode::InitialLoadAndIncremental {
            return Err(bad_property("QuiesceOnILCompletion", "needs Mode: 'InitialLoad'"));
        }
        let mut connection = mongo_connection(source, kind, password)?;
        let overload = source.retry_policy("OverloadRetryPolicy", OVERLOAD_RETRIES)?;
        let (mut deletes, mut stream_options) = (Deletes::Ignored, Options::default());
        if kind == SourceKind::CosmosDb {
            let soft_delete = source.parse("CosmosDBConfig", parse_soft_delete)?.flatten();
            stream_options = soft_delete.unwrap_or_else(|| options([("ignore_deletes", "true".to_owned())]));
            deletes = Deletes::new(&stream_options)?;
            connection.options = options([
                ("overload_retry_interval_ms", overload.interval.as_millis().to_string()),
                ("overload_max_retries", overload.attempts.to_string()),
            ]);
        }
        let filters = |text: &str| {
            let filters = parse_filters(text, &collections)?;
            if kind == SourceKind::MongoDb && mode != Mode::InitialLoad {
                filters.values().try_for_each(|query| check_query(query))?;
            }
            Ok(filters)
        };
        Ok(Self {
            name: source.name.clone(),
            channel: source.channel.clone(),
            mode,
            retries: source.retry_policy("ConnectionRetryPolicy", CONNECTION_RETRIES)?,
            quiesces: quiesces && mode == Mode::InitialLoad,
            threads: source.number("ThreadPoolSize", 1..=1000)?.unwrap_or(10),
            deletes,
            stream_options,
            filters: source.parse("MongoDBConfig", filters)?.unwrap_or_default(),
            fetch_size: source.number("FetchSize", 1..=i32::MAX as usize)?.unwrap_or(1000),
            collections,
            connection,
        })
    }

    pub fn is_cosmos(&self) -> bool {
        self.connection.source == SourceKind::CosmosDb
    }

    pub fn follows(&self) -> bool {
        self.mode != Mode::InitialLoad
    }
}

fn options<const N: usize>(options: [(&str, String); N]) -> Options {
    Options(options.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn parse_soft_delete(text: &str) -> Result<Option<Options>> {
    let wrong = || {
        Error::new(ErrorKind::Invalid, "it is not the JSON of a soft delete")
            .with_hint(r#"Write {"Operations": {"SoftDelete": {"FieldName": "IsDeleted", "FieldValue": "true"}}}"#)
    };
    let mut config: serde_json::Value = serde_json::from_str(text).map_err(|_| wrong())?;
    for name in ["Operations", "SoftDelete"] {
        let fields = config.as_object_mut().filter(|fields| fields.keys().all(|key| key == name)).ok_or_else(wrong)?;
        let Some(inner) = fields.remove(name) else { return Ok(None) };
        config = inner;
    }
    let field = config["FieldName"].as_str().filter(|field| !field.is_empty()).ok_or_else(wrong)?.to_owned();
    let value = match &config["FieldValue"] {
        serde_json::Value::String(text) => text.clone(),
        scalar if scalar.is_boolean() || scalar.is_number() => scalar.to_string(),
        _ => return Err(wrong()),
    };
    config.as_object().filter(|fields| fields.len() == 2).ok_or_else(wrong)?;
    Ok(Some(options([("soft_delete_field", field), ("soft_delete_value", value)])))
}

fn parse_filters(text: &str, collections: &Selection) -> Result<HashMap<String, Bytes>> {
    let wrong = |why: String| {
        Error::new(ErrorKind::Invalid, why).with_hint(r#"Write {"database.collection": {"status": "open"}}"#)
    };
    let queries: HashMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|_| wrong("it is not a JSON object".to_owned()))?;
    let parse = |(namespace, query): (String, &RawValue)| {
        if !namespace
            .split_once('.')
            .is_some_and(|(database, name)| collections.contains(database, name) && !name.contains('$'))
        {
            return Err(wrong(format!("{namespace:?} is not one of Collections")));
        }
        match parse_json(query.get(), &mut Vec::new()) {
            Ok(query) if query.tag == tag::DOCUMENT => Ok((namespace, Bytes::copy_from_slice(query.bytes))),
            _ => Err(wrong(format!("the query for {namespace} is not an object in Extended JSON"))),
        }
    };
    queries.into_iter().map(parse).collect()
}
