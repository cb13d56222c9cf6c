//! Kafka topics.

use std::sync::Arc;

use tailwater_model::{Error, ErrorKind, Result};

use crate::{Connection, Connector};

pub(crate) fn validate(_connection: &Connection) -> Result<()> {
    Err(Error::new(ErrorKind::Unsupported, "this source is not supported"))
}

pub(crate) async fn connect(_connection: &Connection) -> Result<Arc<dyn Connector>> {
    Err(Error::new(ErrorKind::Unsupported, "this source is not supported"))
}
