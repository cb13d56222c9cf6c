//! The questions that Postgres clients ask about tables and types.
//!
//! Such a query runs apart from all others: on this node, over tables that are made for it from the catalog, after
//! Postgres' own dialect has been translated into DataFusion's. Any other statement pays one search of its text.

mod functions;
mod objects;
mod pruning;
mod recognize;
mod run;
mod tables;
mod translate;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast;
use tailwater_model::{Error, ErrorKind, RequestId, Result};

use crate::statement::Runnable;
use crate::{Description, Outcome, Output, Session};

/// `None` for a statement that is not about `pg_catalog`.
pub(crate) fn parse(text: &str) -> Result<Option<Arc<dyn Runnable>>> {
    let Some(mut tree) = recognize::catalog_query(text) else { return Ok(None) };
    let parameter_count = crate::parse::check_shape(&mut tree)?.parameters;
    translate::translate(&mut tree)?;
    Ok(Some(Arc::new(CatalogQuery { tree, parameter_count })))
}

#[derive(Debug)]
struct CatalogQuery {
    tree: ast::Statement,
    parameter_count: usize,
}

#[async_trait]
impl Runnable for CatalogQuery {
    fn writes(&self) -> bool {
        false
    }

    async fn describe(&self, session: &Session, hints: &[Option<DataType>]) -> Result<Description> {
        let hinted = |index: usize| hints.get(index).cloned().flatten().unwrap_or(DataType::Utf8);
        let parameter_types: Vec<_> = (0..self.parameter_count.max(hints.len())).map(hinted).collect();
        let samples = parameter_types.iter().map(|data_type| ScalarValue::new_default(data_type).ok());
        let samples = samples.map(|sample| sample.unwrap_or(ScalarValue::Null)).collect();
        let planned = run::plan(session, &self.tree, samples).await?;
        Ok(Description { parameter_types, schema: Some(planned.schema) })
    }

    async fn run(&self, session: &Session, parameters: Vec<ScalarValue>, _request: RequestId) -> Result<Outcome> {
        if parameters.len() < self.parameter_count {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the query has no value for ${}", self.parameter_count),
            ));
        }
        let planned = run::plan(session, &self.tree, parameters).await?;
        let schema = Arc::clone(&planned.schema);
        Ok(Outcome { notices: Vec::new(), output: Output::Rows { schema, batches: planned.rows(session) } })
    }
}
