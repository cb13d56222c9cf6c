use tailwater_model::events::{ReadPosition, ReadRequest};
use tailwater_model::{Error, ErrorKind, Result};

use super::collection::Collection;
use crate::Events;

pub(super) async fn read(_collection: Collection, _from: &ReadPosition, _request: &ReadRequest) -> Result<Events> {
    Err(Error::new(ErrorKind::Unsupported, "reading events is not supported"))
}
