//! Cosmos DB for MongoDB.

use std::sync::Arc;

use tailwater_model::{Error, ErrorKind, Result};

use crate::sources::FeedLimits;
use crate::{Connection, Connector};

pub(crate) fn validate(_connection: &Connection) -> Result<()> {
    Err(Error::new(ErrorKind::Unsupported, "this source is not supported"))
}

pub(crate) async fn connect(_connection: &Connection, _limits: Arc<FeedLimits>) -> Result<Arc<dyn Connector>> {
    Err(Error::new(ErrorKind::Unsupported, "this source is not supported"))
}
