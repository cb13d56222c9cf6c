//! The types of a statement's parameters.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use tailwater_catalog::Catalog;

use super::output;
use crate::parse::Limit;
use crate::plan::{Planner, parameter_types};
use crate::statement::Query;

pub(crate) fn types_of(parameters: &[ScalarValue]) -> Vec<Option<DataType>> {
    parameters.iter().map(|value| Some(value.data_type())).collect()
}

/// What is known of each parameter before planning.
pub(crate) fn hints_for(query: &Query, given: &[Option<DataType>]) -> Vec<Option<DataType>> {
    let mut hints: Vec<_> = given.iter().map(|hint| hint.as_ref().map(output::plain_type)).collect();
    hints.resize(hints.len().max(query.parameter_count), None);
    for read in &query.reads {
        if let Limit::Parameter(position) = read.limit {
            hints[position].get_or_insert(DataType::Int64);
        }
    }
    hints
}

/// A parameter is text unless it has a hint or the plan implies a type, as also when no plan can be made without it.
pub(crate) fn infer_parameters(
    planner: &Planner,
    query: &Query,
    catalog: &Arc<Catalog>,
    hints: Vec<Option<DataType>>,
) -> Vec<DataType> {
    let infer = || planner.resolve(query, Arc::clone(catalog), &hints).and_then(|found| parameter_types(&found.plan));
    let mut inferred = hints.contains(&None).then(infer).and_then(Result::ok).unwrap_or_default();
    let parameter_type = |(hint, number): (Option<DataType>, usize)| {
        let found = hint.or_else(|| inferred.remove(&format!("${number}")).flatten());
        found.filter(|found| !found.is_null()).map_or(DataType::Utf8, |found| output::parameter_type(&found))
    };
    hints.into_iter().zip(1..).map(parameter_type).collect()
}
