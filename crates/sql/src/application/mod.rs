//! Statements about applications.

use std::sync::Arc;

use async_trait::async_trait;
use tailwater_model::Result;
use tailwater_model::events::Exception;

use crate::parse::{Piece, Tokens};
use crate::statement::Runnable;

#[async_trait]
pub trait ApplicationBackend: Send + Sync {
    /// What it has skipped or passed over, for `information_schema.exceptions`.
    async fn exceptions(&self) -> Result<Vec<Exception>>;
}

/// `None`, with no token taken, for a statement of another kind.
pub(crate) fn parse(_tokens: &mut Tokens, _piece: &Piece) -> Result<Option<Arc<dyn Runnable>>> {
    Ok(None)
}
