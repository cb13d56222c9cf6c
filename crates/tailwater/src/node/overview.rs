//! The views of `information_schema` that the console and the metrics show, read as any read-only client would.

use std::time::Duration;

use futures::TryStreamExt;
use tailwater_client::write_json_lines;
use tailwater_consensus::blocking;
use tailwater_model::{RequestId, Result};
use tailwater_sql::{Access, Output};

use super::Node;

#[derive(Clone, Copy)]
pub enum Topic {
    Nodes,
    Shards,
    Tables,
    Applications,
}

impl Topic {
    fn query(self) -> &'static str {
        match self {
            Self::Nodes => "SELECT * FROM information_schema.nodes",
            Self::Shards => "SELECT * FROM information_schema.shards",
            Self::Tables => {
                "SELECT table_schema, table_name, state, worker, shard, rows_loaded, rows_estimated, changes_applied, \
                 lag_seconds, last_commit_at, last_error FROM information_schema.cdc_ingests"
            }
            Self::Applications => "SELECT * FROM information_schema.applications",
        }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.member.record.peer.address
    }

    /// One JSON object a line.
    pub async fn overview(&self, topic: Topic, patience: Duration) -> Result<String> {
        let session = self.engine.session(Access::ReadOnly);
        session.set("statement_timeout", &format!("{}ms", patience.as_millis()))?;
        let mut found = Vec::new();
        for statement in tailwater_sql::parse(topic.query())? {
            if let Output::Rows { batches, .. } =
                session.execute(&statement, Vec::new(), RequestId::random()).await?.output
            {
                found = batches.try_collect().await?;
            }
        }
        blocking(move || {
            let mut lines = String::new();
            found.iter().try_for_each(|batch| write_json_lines(batch, &mut lines)).map(|()| lines)
        })
        .await
    }
}
