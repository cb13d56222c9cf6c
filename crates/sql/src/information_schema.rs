//! The views of `information_schema`. Each is filled when a plan scans it, and asks the cluster only if it must.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tailwater_catalog::Catalog;
use tailwater_model::{ColumnType, Peer, Result, Table, TableId, TableStatus, UnixMillis};

use self::Kind::{BigInt, Boolean, Double, Text, Time};
use crate::error::carry;
use crate::peer::Node;
use crate::plan::TIME_ZONE;

pub(crate) const NAME: &str = "information_schema";
/// There is one database, whatever name a client connects to.
pub(crate) const CATALOG_NAME: &str = "tailwater";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Text,
    BigInt,
    Double,
    Boolean,
    Time,
}

impl Kind {
    fn types(self) -> (DataType, &'static str) {
        match self {
            Text => (DataType::Utf8, "text"),
            BigInt => (DataType::Int64, "bigint"),
            Double => (DataType::Float64, "double precision"),
            Boolean => (DataType::Boolean, "boolean"),
            Time => (DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())), "timestamp with time zone"),
        }
    }
}

#[derive(Debug)]
struct View {
    name: &'static str,
    columns: &'static [(&'static str, Kind)],
    /// The columns that only the tables' shards know.
    live_columns: &'static [&'static str],
}

#[rustfmt::skip]
static VIEWS: [View; 7] = [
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
    },
    View {
        name: "columns",
        columns: &[
            ("table_catalog", Text), ("table_schema", Text), ("table_name", Text), ("column_name", Text),
            ("ordinal_position", BigInt), ("column_default", Text), ("is_nullable", Text), ("data_type", Text),
        ],
        live_columns: &[],
    },
    View {
        name: "locations",
        columns: &[("location_name", Text), ("source", Text), ("url", Text), ("created", Time)],
        live_columns: &[],
    },
    View {
        name: "nodes",
        columns: &[
            ("node", Text), ("node_id", Text), ("role", Text), ("state", Text), ("version", Text),
            ("leads_catalog", Boolean),
        ],
        live_columns: &[],
    },
    View {
        name: "shards",
        columns: &[
            ("shard", BigInt), ("leader", Text), ("replicas", Text), ("tables", BigInt), ("bytes", BigInt),
            ("settled", Boolean),
        ],
        live_columns: &[],
    },
    View {
        name: "streams",
        columns: &[("stream_name", Text), ("location_name", Text), ("source", Text), ("object", Text), ("position", Text)],
        live_columns: &["position"],
    },
    View {
        name: "tables",
        columns: &[("table_catalog", Text), ("table_schema", Text), ("table_name", Text), ("table_type", Text)],
        live_columns: &[],
    },
];

type Row = Vec<ScalarValue>;

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$(ScalarValue::from($value)),*] };
}

pub(crate) struct ViewProvider {
    view: &'static View,
    catalog: Arc<Catalog>,
    node: Arc<Node>,
}

impl ViewProvider {
    pub fn new(name: &str, catalog: &Arc<Catalog>, node: &Arc<Node>) -> Option<Self> {
        let view = VIEWS.iter().find(|view| view.name == name)?;
        Some(Self { view, catalog: Arc::clone(catalog), node: Arc::clone(node) })
    }

    async fn rows(&self, with_statuses: bool) -> Result<Vec<Row>> {
        let catalog = &*self.catalog;
        let mut statuses = HashMap::new();
        if with_statuses {
            let catalog = Arc::clone(&self.catalog);
            let fetched = self.node.on_host(|backend| async move { backend.table_statuses(&catalog).await }).await?;
            statuses.extend(fetched.into_iter().map(|status| (status.table, status)));
        }
        let cluster = || self.node.on_host(|backend| async move { backend.cluster_status().await });
        Ok(match self.view.name {
            "cdc_ingests" => catalog.tables().map(|table| ingest(catalog, table, statuses.remove(&table.id))).collect(),
            "columns" => columns(catalog),
            "locations" => (catalog.locations())
                .map(|found| row![&*found.name, found.source.as_str(), &*found.url, time(Some(found.created))])
                .collect(),
            "nodes" => (cluster().await?.nodes.into_iter())
                .map(|node| {
                    let (role, state) = (node.role.as_str(), node.state.as_str());
                    row![node.peer.address, node.peer.id.to_string(), role, state, node.version, node.leads_catalog]
                })
                .collect(),
            "shards" => (cluster().await?.shards.into_iter())
                .map(|shard| {
                    let leader = shard.leader.as_ref().map(|leader| leader.address.as_str());
                    let replicas = shard.replicas.iter().map(Peer::to_string).collect::<Vec<_>>().join(",");
                    row![
                        i64::from(shard.shard.0),
                        leader,
                        replicas,
                        shard.tables as i64,
                        shard.bytes as i64,
                        shard.settled
                    ]
                })
                .collect(),
            "streams" => streams(catalog, &statuses),
            _ => (catalog.tables())
                .map(|table| row![CATALOG_NAME, &*table.name.schema, &*table.name.name, "BASE TABLE"])
                .chain(VIEWS.iter().map(|view| row![CATALOG_NAME, NAME, view.name, "VIEW"]))
                .collect(),
        })
    }
}

fn time(millis: Option<UnixMillis>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(millis.map(|millis| millis.0.saturating_mul(1000)), Some(TIME_ZONE.into()))
}

fn ingest(catalog: &Catalog, table: &Table, status: Option<TableStatus>) -> Row {
    let status = status.unwrap_or_default();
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
}

fn columns(catalog: &Catalog) -> Vec<Row> {
    let column = |schema: &str, table: &str, position: i64, name: &str, nullable: &str, data_type: &str| {
        row![CATALOG_NAME, schema, table, name, position, None::<&str>, nullable, data_type]
    };
    let mut rows = Vec::new();
    for table in catalog.tables() {
        rows.extend((1..).zip(&table.columns).map(|(position, found)| {
            let data_type = match found.column_type {
                ColumnType::Text => "text",
                ColumnType::Json => "json",
            };
            column(&table.name.schema, &table.name.name, position, &found.name, "NO", data_type)
        }));
    }
    for view in &VIEWS {
        let found = (1..).zip(view.columns);
        rows.extend(
            found.map(|(position, (name, kind))| column(NAME, view.name, position, name, "YES", kind.types().1)),
        );
    }
    rows
}

fn streams(catalog: &Catalog, statuses: &HashMap<TableId, TableStatus>) -> Vec<Row> {
    let row = |stream: &tailwater_model::Stream| {
        let location = catalog.location_by_id(stream.location);
        let held = stream.held_by.and_then(|table| statuses.get(&table)?.position.as_ref());
        let position = held.unwrap_or(&stream.position);
        row![
            &*stream.name,
            location.map(|location| location.name.as_str()),
            location.map(|location| location.source.as_str()),
            &*stream.object,
            position.token.clone().unwrap_or_else(|| position.whole_through.0.to_string()),
        ]
    };
    catalog.streams().map(row).collect()
}

impl std::fmt::Debug for ViewProvider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.view.name)
    }
}

#[async_trait]
impl TableProvider for ViewProvider {
    fn schema(&self) -> SchemaRef {
        let fields = self.view.columns.iter().map(|(name, kind)| Field::new(*name, kind.types().0, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let is_live = |&column: &usize| self.view.live_columns.contains(&self.view.columns[column].0);
        let with_statuses = projection.map_or(!self.view.live_columns.is_empty(), |wanted| wanted.iter().any(is_live));
        let (mut rows, schema) = (self.rows(with_statuses).await.map_err(carry)?, self.schema());
        let column = |(position, field): (usize, &Arc<Field>)| match rows.is_empty() {
            true => Ok(new_empty_array(field.data_type())),
            false => ScalarValue::iter_to_array(
                rows.iter_mut().map(|row| std::mem::replace(&mut row[position], ScalarValue::Null)),
            ),
        };
        let columns = schema.fields().iter().enumerate().map(column).collect::<datafusion::common::Result<_>>()?;
        let batch = RecordBatch::try_new(Arc::clone(&schema), columns)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], schema, projection.cloned())?)
    }
}
