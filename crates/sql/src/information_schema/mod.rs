//! The views of `information_schema`. Each is filled when a plan scans it, and asks the cluster only if it must.

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$(datafusion::common::ScalarValue::from($value)),*] };
}

mod applications;
mod cluster;
mod ingests;
mod relations;
mod streams;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use tailwater_catalog::Catalog;
use tailwater_model::{Result, UnixMillis};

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
            Self::Text => (DataType::Utf8, "text"),
            Self::BigInt => (DataType::Int64, "bigint"),
            Self::Double => (DataType::Float64, "double precision"),
            Self::Boolean => (DataType::Boolean, "boolean"),
            Self::Time => {
                (DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())), "timestamp with time zone")
            }
        }
    }
}

type Row = Vec<ScalarValue>;

struct View {
    name: &'static str,
    columns: &'static [(&'static str, Kind)],
    /// The columns that only shards or sources know.
    live_columns: &'static [&'static str],
    rows: fn(Reading) -> BoxFuture<'static, Result<Vec<Row>>>,
}

struct Reading {
    catalog: Arc<Catalog>,
    node: Arc<Node>,
    /// Whether the query uses any of the live columns.
    live: bool,
}

fn views() -> impl Iterator<Item = &'static View> {
    [applications::VIEWS, cluster::VIEWS, ingests::VIEWS, relations::VIEWS, streams::VIEWS].into_iter().flatten()
}

fn time(millis: Option<UnixMillis>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(millis.map(|millis| millis.0.saturating_mul(1000)), Some(TIME_ZONE.into()))
}

pub(crate) struct ViewProvider {
    view: &'static View,
    catalog: Arc<Catalog>,
    node: Arc<Node>,
}

impl ViewProvider {
    pub fn new(name: &str, catalog: &Arc<Catalog>, node: &Arc<Node>) -> Option<Self> {
        let view = views().find(|view| view.name == name)?;
        Some(Self { view, catalog: Arc::clone(catalog), node: Arc::clone(node) })
    }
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
        let live = projection.is_none_or(|wanted| wanted.iter().any(is_live));
        let reading = Reading { catalog: Arc::clone(&self.catalog), node: Arc::clone(&self.node), live };
        let (mut rows, schema) = ((self.view.rows)(reading).await.map_err(carry)?, self.schema());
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
