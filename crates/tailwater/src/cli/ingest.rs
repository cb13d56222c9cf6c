use serde::Deserialize;
use tailwater_client::{Client, Request};
use tailwater_model::{Result, TableName};

const STATEMENT_TIMEOUT: &str = "30s";
const SELECT: &str = "SELECT table_schema, table_name, state, worker, shard, rows_loaded, rows_estimated, \
                      changes_applied, last_error FROM information_schema.cdc_ingests";

/// A row of `information_schema.cdc_ingests`.
#[derive(Clone, Deserialize)]
pub struct Ingest {
    pub table_schema: String,
    pub table_name: String,
    pub state: String,
    pub worker: Option<String>,
    pub shard: Option<u32>,
    pub rows_loaded: u64,
    pub rows_estimated: Option<u64>,
    pub changes_applied: u64,
    pub last_error: Option<String>,
}

impl Ingest {
    pub async fn all(client: &Client) -> Result<Vec<Self>> {
        client.execute(bounded(&format!("{SELECT} ORDER BY table_schema, table_name"))).await?.rows()
    }

    pub async fn in_schema(client: &Client, schema: &str) -> Result<Vec<Self>> {
        let request = bounded(&format!("{SELECT} WHERE table_schema = $1 ORDER BY table_name")).bind(schema);
        client.execute(request).await?.rows()
    }

    pub fn name(&self) -> TableName {
        TableName { schema: self.table_schema.clone(), name: self.table_name.clone() }
    }

    pub fn is_streaming(&self) -> bool {
        self.state == "streaming"
    }

    pub fn describe(&self) -> String {
        let cause = self.last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        format!("table {} is in the state {}{cause}", self.name(), self.state)
    }
}

pub fn bounded(sql: &str) -> Request {
    Request::new(sql).set("statement_timeout", STATEMENT_TIMEOUT)
}
