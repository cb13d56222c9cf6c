//! Kafka streams.

mod examples;
mod locations;
mod logs;
mod messages;
mod offsets;

use tailwater_cluster_tests::kafka::{Broker, Kafka, Topic};
use tailwater_cluster_tests::{Node, Sql, literal};

/// A node with the location `kafka`, and a session on it.
struct Reader {
    node: Node,
    sql: Sql,
}

impl Reader {
    async fn of(brokers: &str) -> Self {
        let node = Node::started().await;
        let sql = node.sql().await;
        sql.run(&format!("CREATE LOCATION kafka WITH (SOURCE = KAFKA, BROKERS = {})", literal(brokers))).await;
        Self { node, sql }
    }

    /// On the mock cluster, or the outside brokers.
    async fn with_kafka() -> (Self, Kafka) {
        let kafka = Kafka::start();
        (Self::of(kafka.brokers()).await, kafka)
    }

    /// On a broker whose topic `t` has these partitions, and is empty.
    async fn with_broker(partitions: usize) -> (Self, Broker) {
        let broker = Broker::start().await;
        broker.put_topic("t", Topic::new(partitions));
        (Self::of(&broker.address()).await, broker)
    }

    /// `stream` is its name, and its columns if it lists any.
    async fn create_stream(&self, stream: &str, topic: &str, options: &str) {
        self.sql.run(&format!("CREATE STREAM {stream} LOCATION = 'kafka' TOPIC = '{topic}' {options}")).await;
    }

    /// The stream `s` of text, and the table that [`Reader::consume`] fills.
    async fn follow(&self, topic: &str) {
        self.create_stream("s", topic, "TYPE = 'RAW_TEXT'").await;
        self.sql.run("CREATE TABLE seen (part BIGINT, at BIGINT, data TEXT)").await;
    }

    /// Consumes from `s`, and returns what this one read gave, as `partition|offset|text`.
    async fn consume(&self, limit: u64) -> Vec<String> {
        self.sql.run(&format!("TRUNCATE seen; {}", consumption(limit))).await;
        self.sql.lines("SELECT * FROM seen ORDER BY part, at").await
    }

    async fn peek(&self, stream: &str) -> Vec<String> {
        self.sql.lines(&peek(stream)).await
    }

    async fn position(&self) -> String {
        self.sql.value("SELECT position FROM information_schema.streams WHERE stream_name = 's'").await
    }
}

fn consumption(limit: u64) -> String {
    format!(r#"INSERT INTO seen SELECT "$partition_id", "$offset", data FROM READ_STREAM(STREAM s, LIMIT => {limit})"#)
}

fn peek(stream: &str) -> String {
    format!(r#"SELECT * FROM READ_STREAM(STREAM {stream}, consume => false) ORDER BY "$partition_id", "$offset""#)
}

const NOTHING: [&str; 0] = [];
