use std::time::Duration;

use bson::{Document, doc};
use tailwater_model::{ErrorKind, Result, UnixMillis};

use super::Deployment;
use super::deployment::is_router;
use super::errors::classify;

const MAX_TIME: Duration = Duration::from_secs(5);

impl Deployment {
    /// The time of the oplog's first entry. A router shows no oplog, and a role needs `find` on `local.oplog.rs`.
    pub(super) async fn oplog_start(&self) -> Result<Option<UnixMillis>> {
        if is_router(&self.hello().await?) {
            return Ok(None);
        }
        let oplog = self.client.database("local").collection::<Document>("oplog.rs");
        let first = oplog.find_one(doc! {}).sort(doc! { "$natural": 1 }).projection(doc! { "_id": 0, "ts": 1 });
        match first.max_time(MAX_TIME).selection_criteria(self.reads.clone()).await.map_err(classify) {
            Ok(entry) => {
                let time = entry.and_then(|entry| entry.get_timestamp("ts").ok());
                Ok(time.map(|time| UnixMillis(i64::from(time.time) * 1000)))
            }
            Err(error) if error.kind == ErrorKind::SourceDenied => Ok(None),
            Err(error) => Err(error),
        }
    }
}
