//! The questions that Postgres clients ask about tables and types.

use std::sync::Arc;

use tailwater_model::Result;

use crate::statement::Runnable;

/// `None` for a statement that is not about `pg_catalog`.
pub(crate) fn parse(_text: &str) -> Result<Option<Arc<dyn Runnable>>> {
    Ok(None)
}
