use tailwater_model::{Result, UnixMillis};

use super::Deployment;

impl Deployment {
    pub(super) async fn oplog_start(&self) -> Result<Option<UnixMillis>> {
        Ok(None)
    }
}
