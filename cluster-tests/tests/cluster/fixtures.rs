//! Set-ups that several topics share.

use bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::Collection;
use serde_json::Value;
use tailwater_cluster_tests::{Mongo, MongoSetup, Node, Sql, assert_equals_source};

/// A MongoDB, one node, and a session on it.
pub struct Pair {
    pub mongo: Mongo,
    pub node: Node,
    pub sql: Sql,
}

impl Pair {
    pub async fn start() -> Self {
        Self::with(Mongo::setup()).await
    }

    pub async fn with(setup: MongoSetup) -> Self {
        let (mongo, node) = tokio::join!(setup.start(), Node::started());
        Self { sql: node.sql().await, mongo, node }
    }

    /// The collection that a table of this name follows.
    pub fn source(&self, table: &str) -> Collection<Document> {
        self.mongo.collection(&namespace(table))
    }

    /// Creates the table's collection, with documents whose ids are `0..documents`.
    pub async fn create(&self, table: &str, documents: i32) -> Collection<Document> {
        let collection = self.mongo.create_collection(&namespace(table)).await;
        if documents > 0 {
            collection.insert_many((0..documents).map(|id| doc! {"_id": id, "n": 0})).await.unwrap();
        }
        collection
    }

    pub async fn attach(&self, table: &str) {
        self.sql.attach(&self.mongo, &namespace(table), table).await;
    }

    pub async fn follow(&self, table: &str) {
        self.sql.follow(&self.mongo, &namespace(table), table).await;
    }

    /// [`Pair::create`], then [`Pair::follow`].
    pub async fn followed(&self, table: &str, documents: i32) -> Collection<Document> {
        let collection = self.create(table, documents).await;
        self.follow(table).await;
        collection
    }

    /// As [`Pair::followed`], with `ON_HISTORY_LOST = 'reload'`.
    pub async fn followed_with_reloads(&self, table: &str, documents: i32) -> Collection<Document> {
        let collection = self.create(table, documents).await;
        self.sql.create_location(self.mongo.url()).await;
        self.sql.attach_with(&namespace(table), table, "WITH (ON_HISTORY_LOST = 'reload')").await;
        self.sql.alter(table, "RESUME").await;
        self.sql.sync(table).await;
        collection
    }

    /// Puts the documents in the table `loaded` by a load, and in `fed` by the feed.
    pub async fn load_and_feed(&self, loaded: &str, fed: &str, documents: &[RawDocumentBuf]) {
        for collection in [self.create(loaded, 0).await, self.followed(fed, 0).await] {
            collection.clone_with_type::<RawDocumentBuf>().insert_many(documents).await.unwrap();
        }
        self.follow(loaded).await;
        self.sql.sync(fed).await;
    }

    /// SIGKILL, a start, and a new session.
    pub async fn restart(&mut self) {
        self.node.restart().await;
        self.sql = self.node.sql().await;
    }

    /// As [`Pair::restart`], into a run that dies the `pass`th time that it passes `failpoint`.
    pub async fn restart_with_failpoint(&mut self, failpoint: &str, pass: u32) {
        self.node.kill();
        self.node.spawn_with_failpoint(failpoint, pass);
        self.node.ready().await;
        self.sql = self.node.sql().await;
    }

    /// Waits for the node to die at `failpoint`, and starts it again.
    pub async fn recover_from(&mut self, failpoint: &str) {
        self.node.died_at(failpoint).await;
        self.restart().await;
    }

    pub async fn assert_in_step(&self, table: &str) {
        assert_equals_source(&self.sql, table, &self.source(table)).await;
    }

    /// Waits for the table to stop in `error`, and asserts that it gives `cause`.
    pub async fn assert_fails_with(&self, table: &str, cause: &str) {
        self.sql.wait_for_state(table, "error").await;
        let error: String = self.sql.ingest(table, "last_error").await;
        assert!(error.to_lowercase().contains(cause), "{table}: no {cause:?} in: {error}");
    }

    /// The table's documents, in the order of their integer ids.
    pub async fn documents(&self, table: &str) -> Vec<Value> {
        let texts = self.sql.lines(&format!("SELECT doc FROM {table} ORDER BY doc._id::BIGINT")).await;
        texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
    }
}

pub fn namespace(table: &str) -> String {
    format!("app.{table}")
}

pub fn raw(document: &Document) -> RawDocumentBuf {
    RawDocumentBuf::try_from(document).unwrap()
}

/// Inserts a document for each id, with `padding_bytes` of text.
pub async fn insert_padded(collection: &Collection<Document>, ids: impl Iterator<Item = Bson>, padding_bytes: usize) {
    let padding = "p".repeat(padding_bytes);
    collection.insert_many(ids.map(|id| doc! {"_id": id, "padding": &padding})).await.unwrap();
}
