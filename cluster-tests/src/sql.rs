use std::fmt::{self, Debug};
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage};

use crate::{Mongo, PATIENCE, eventually};

/// Values as text, and `None` for NULL.
pub type Row = Vec<Option<String>>;

/// A session on a node's Postgres wire.
pub struct Sql {
    client: Client,
    notices: Arc<Mutex<Vec<String>>>,
}

#[derive(Clone, Debug)]
pub struct SqlError {
    /// The SQLSTATE. `None` if the node did not answer.
    pub code: Option<String>,
    /// The message, then the hint.
    pub text: String,
}

/// `text` as a SQL string.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Sql {
    pub async fn try_connect(port: u16, password: &str) -> Result<Self, SqlError> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(port).user("tailwater").password(password);
        let (client, mut connection) = answer_of(config.connect(NoTls)).await?;
        let notices = Arc::new(Mutex::new(Vec::new()));
        let received = notices.clone();
        tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notice(notice) = message {
                    received.lock().unwrap().push(notice.message().to_owned());
                }
            }
        });
        Ok(Self { client, notices })
    }

    /// For parameters and typed rows.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The notices since the last call.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap())
    }

    pub async fn try_rows(&self, statements: &str) -> Result<Vec<Row>, SqlError> {
        let messages = answer_of(self.client.simple_query(statements)).await?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    pub async fn rows(&self, statements: &str) -> Vec<Row> {
        self.try_rows(statements).await.unwrap_or_else(|error| panic!("{statements:.500}: {error}"))
    }

    pub async fn run(&self, statements: &str) {
        self.rows(statements).await;
    }

    /// Each row as its values joined by `|`, with NULL spelled out.
    pub async fn lines(&self, query: &str) -> Vec<String> {
        let line = |row: &Row| row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|");
        self.rows(query).await.iter().map(line).collect()
    }

    /// The only value of the only row.
    pub async fn try_value<T: FromStr<Err: Debug>>(&self, query: &str) -> anyhow::Result<T> {
        let rows = self.try_rows(query).await?;
        ensure!(rows.len() == 1 && rows[0].len() == 1, "expected one value, got {rows:?}");
        let text = rows[0][0].as_deref().context("the value is NULL")?;
        text.parse().map_err(|cause| anyhow::anyhow!("cannot read {text:?}: {cause:?}"))
    }

    pub async fn value<T: FromStr<Err: Debug>>(&self, query: &str) -> T {
        self.try_value(query).await.unwrap_or_else(|error| panic!("{query:.500}: {error:#}"))
    }

    pub async fn count(&self, table: &str) -> u64 {
        self.value(&format!("SELECT count(*) FROM {table}")).await
    }

    /// Asserts that the node refuses the statement with each of `words` in message or hint, in any letter case.
    pub async fn refuses(&self, statement: &str, words: &[&str]) -> SqlError {
        let error = match self.try_rows(statement).await {
            Ok(rows) => panic!("{statement:.500}: expected a refusal, got {rows:?}"),
            Err(error) => error,
        };
        assert!(error.code.is_some(), "{statement:.500}: expected a refusal, got no answer: {error}");
        for word in words {
            assert!(
                error.text.to_lowercase().contains(&word.to_lowercase()),
                "{statement:.500}: no {word:?} in: {error}"
            );
        }
        error
    }

    /// Creates the location `source` if there is none, the stream `<table>_changes`, and the table, attached but
    /// not yet resumed.
    pub async fn attach(&self, mongo: &Mongo, namespace: &str, table: &str) {
        self.create_location(mongo.url()).await;
        self.attach_with(namespace, table, "").await;
    }

    /// Creates the location `source` if there is none.
    pub async fn create_location(&self, url: &str) {
        self.run(&format!("CREATE LOCATION IF NOT EXISTS source WITH (SOURCE = 'MONGODB', URL = {})", literal(url)))
            .await;
    }

    /// As [`Sql::attach`] once the location exists, with a `WITH (…)` clause for the table.
    pub async fn attach_with(&self, namespace: &str, table: &str, with: &str) {
        self.run(&format!("CREATE STREAM {table}_changes LOCATION = 'source' COLLECTION = {}", literal(namespace)))
            .await;
        self.run(&format!("CREATE CDC TABLE {table} (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED) {with}"))
            .await;
        self.alter(table, &format!("ATTACH STREAM {table}_changes")).await;
    }

    /// [`Sql::attach`], `RESUME` and `SYNC`.
    pub async fn follow(&self, mongo: &Mongo, namespace: &str, table: &str) {
        self.attach(mongo, namespace, table).await;
        self.alter(table, "RESUME").await;
        self.sync(table).await;
    }

    pub async fn alter(&self, table: &str, action: &str) {
        self.run(&format!("ALTER CDC TABLE {table} {action}")).await;
    }

    pub async fn sync(&self, table: &str) {
        self.run(&format!("SYNC CDC TABLE {table}")).await;
    }

    /// A column of the table's row in `information_schema.cdc_ingests`.
    pub async fn try_ingest<T: FromStr<Err: Debug>>(&self, table: &str, column: &str) -> anyhow::Result<T> {
        self.try_value(&ingest_query(table, column)).await
    }

    pub async fn ingest<T: FromStr<Err: Debug>>(&self, table: &str, column: &str) -> T {
        self.value(&ingest_query(table, column)).await
    }

    /// Waits until a SQL condition holds on the table's row in `information_schema.cdc_ingests`.
    pub async fn wait_for_ingest(&self, table: &str, condition: &str) {
        eventually(&format!("{table} to have {condition}"), async || {
            let columns =
                format!("CASE WHEN {condition} THEN 'holds' END, state, rows_loaded, lag_seconds, last_error");
            let rows = self.try_rows(&ingest_query(table, &columns)).await?;
            ensure!(rows.first().is_some_and(|row| row[0].is_some()), "it has {rows:?}");
            Ok(())
        })
        .await;
    }

    pub async fn wait_for_state(&self, table: &str, state: &str) {
        self.wait_for_ingest(table, &format!("state = {}", literal(state))).await;
    }
}

fn ingest_query(table: &str, columns: &str) -> String {
    format!("SELECT {columns} FROM information_schema.cdc_ingests WHERE table_name = {}", literal(table))
}

async fn answer_of<T>(call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, SqlError> {
    let unanswered = |text| SqlError { code: None, text };
    let answer = tokio::time::timeout(PATIENCE, call).await.map_err(|_| unanswered(format!("waited {PATIENCE:?}")))?;
    answer.map_err(|error| match error.as_db_error() {
        Some(refusal) => SqlError {
            code: Some(refusal.code().code().to_owned()),
            text: [Some(refusal.message()), refusal.hint()].into_iter().flatten().collect::<Vec<_>>().join(". "),
        },
        None => unanswered(format!("{:#}", anyhow::Error::from(error))),
    })
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.text, self.code.as_deref().unwrap_or("no answer"))
    }
}

impl std::error::Error for SqlError {}
