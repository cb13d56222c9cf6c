//! The commonest pipeline, `INSERT INTO t SELECT * FROM READ_STREAM(…)`, changes nothing about its rows. A source gives
//! them in the form that a table stores, so they need not go through Arrow.

use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::stream::BoxStream;
use tailwater_model::{Column, Result, RowBatch};

use super::{Read, StreamTable};

pub(crate) struct Verbatim {
    read: Arc<Read>,
    names: Vec<String>,
}

impl Verbatim {
    /// If the plan only picks columns of one read, in their order, and they are as `wanted`.
    pub fn of(plan: &LogicalPlan, wanted: &[Column]) -> Option<Self> {
        let origins = (0..plan.schema().fields().len()).map(|position| origin(plan, position));
        let (mut reads, names): (Vec<_>, Vec<_>) = origins.collect::<Option<_>>()?;
        let read = reads.pop()?;
        let mut given = read.source_columns();
        given.retain(|column| names.contains(&column.name));
        let fits = |(given, wanted): (&Column, &Column)| {
            given.column_type == wanted.column_type && (!wanted.not_null || given.not_null)
        };
        let is_in_order = given.iter().map(|column| &column.name).eq(&names);
        (is_in_order && given.len() == wanted.len() && given.iter().zip(wanted).all(fits))
            .then_some(Self { read, names })
    }

    pub fn pages(self) -> BoxStream<'static, Result<RowBatch>> {
        self.read.demand.lock().columns.extend(self.names);
        self.read.feed().pass()
    }
}

fn origin(plan: &LogicalPlan, position: usize) -> Option<(Arc<Read>, String)> {
    match plan {
        LogicalPlan::Projection(projection) => {
            let value = projection.expr[position].clone().unalias();
            origin(&projection.input, projection.input.schema().maybe_index_of_column(value.try_as_col()?)?)
        }
        LogicalPlan::SubqueryAlias(alias) => origin(&alias.input, position),
        LogicalPlan::TableScan(scan) => {
            let read = Arc::clone(&source_as_provider(&scan.source).ok()?.downcast_ref::<StreamTable>()?.read);
            Some((read, scan.projected_schema.field(position).name().clone()))
        }
        _ => None,
    }
}
