use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::PATIENCE;

/// Names brokers, without TLS or a login, to use in place of the mock cluster.
const OUTSIDE_BROKERS: &str = "TAILWATER_TEST_KAFKA";
/// The most messages that a producer puts into one batch.
const BATCH_MESSAGES: &str = "TAILWATER_TEST_KAFKA_BATCH";

/// librdkafka's mock cluster of three brokers on loopback, which keeps 5 MiB a partition. Or the outside brokers.
pub struct Kafka {
    brokers: String,
    producer: ThreadedProducer<DefaultProducerContext>,
    /// The mock cluster lives as long as this client.
    host: Option<BaseProducer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumed {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
}

impl Kafka {
    pub fn start() -> Self {
        std::env::var(OUTSIDE_BROKERS).map_or_else(|_| Self::start_mock(), |brokers| Self::at(brokers, None))
    }

    /// The mock cluster, whether or not there are outside brokers.
    pub fn start_mock() -> Self {
        let host: BaseProducer =
            ClientConfig::new().set("test.mock.num.brokers", "3").create().expect("a mock cluster");
        let brokers = host.client().mock_cluster().expect("a mock cluster").bootstrap_servers();
        Self::at(brokers, Some(host))
    }

    fn at(brokers: String, host: Option<BaseProducer>) -> Self {
        Self { producer: producer(&brokers, &[]), brokers, host }
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    pub fn mock(&self) -> Option<MockCluster<'_, DefaultProducerContext>> {
        self.host.as_ref()?.client().mock_cluster()
    }

    /// Returns the topic's name, which on outside brokers only begins with `name`.
    pub async fn create_topic(&self, name: &str, partitions: i32) -> String {
        if let Some(mock) = self.mock() {
            mock.create_topic(name, partitions, 3).expect("a topic");
            return name.to_owned();
        }
        let name = format!("{name}-{:08x}", rand::random::<u32>());
        let admin: AdminClient<DefaultClientContext> = config(&self.brokers).create().expect("an admin client");
        let topics = [NewTopic::new(&name, partitions, TopicReplication::Fixed(1))];
        let created = admin.create_topics(&topics, &AdminOptions::new()).await;
        created.expect("an answer").remove(0).expect("a topic")
    }

    /// Returns once the brokers have the messages.
    pub fn produce(&self, topic: &str, partition: i32, messages: impl IntoIterator<Item: AsRef<[u8]>>) {
        Self::send(&self.producer, topic, partition, messages);
    }

    /// A producer with these of librdkafka's settings.
    pub fn producer(&self, settings: &[(&str, &str)]) -> ThreadedProducer<DefaultProducerContext> {
        producer(&self.brokers, settings)
    }

    pub fn send(
        producer: &ThreadedProducer<DefaultProducerContext>,
        topic: &str,
        partition: i32,
        messages: impl IntoIterator<Item: AsRef<[u8]>>,
    ) {
        for message in messages {
            let mut record = BaseRecord::<(), [u8]>::to(topic).partition(partition).payload(message.as_ref());
            while let Err((cause, refused)) = producer.send(record) {
                assert_eq!(cause.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
                producer.flush(PATIENCE).expect("delivery");
                record = refused;
            }
        }
        producer.flush(PATIENCE).expect("delivery");
    }

    /// All that the topic holds, by partition and offset.
    pub fn messages(&self, topic: &str) -> Vec<Consumed> {
        let mut messages = Vec::new();
        Self::drain(&self.consumer(), topic, |message| {
            let (key, value) = (message.key().map(<[u8]>::to_vec), message.payload().unwrap_or_default().to_vec());
            messages.push(Consumed { partition: message.partition(), offset: message.offset(), key, value });
        });
        messages.sort_by_key(|message| (message.partition, message.offset));
        messages
    }

    /// A consumer that never pauses while it has room.
    pub fn consumer(&self) -> BaseConsumer {
        let mut config = config(&self.brokers);
        config.set("group.id", "tests").set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "2").set("fetch.queue.backoff.ms", "2").create().expect("a consumer")
    }

    /// Reads every partition from its start to its end.
    pub fn drain(consumer: &BaseConsumer, topic: &str, mut each: impl FnMut(&rdkafka::message::BorrowedMessage)) {
        let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).expect("metadata");
        let mut unfinished: Vec<_> = metadata.topics()[0].partitions().iter().map(|partition| partition.id()).collect();
        let mut assignment = TopicPartitionList::new();
        for &partition in &unfinished {
            assignment.add_partition_offset(topic, partition, Offset::Beginning).expect("an offset");
        }
        consumer.assign(&assignment).expect("an assignment");
        let started = Instant::now();
        while !unfinished.is_empty() {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => each(&message),
                Some(Err(KafkaError::PartitionEOF(partition))) => unfinished.retain(|other| *other != partition),
                other => assert!(started.elapsed() < PATIENCE, "reading {topic}: {other:?}"),
            }
        }
    }
}

fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers);
    config
}

fn producer(brokers: &str, settings: &[(&str, &str)]) -> ThreadedProducer<DefaultProducerContext> {
    let mut config = config(brokers);
    config.set("max.in.flight", "1");
    if let Ok(messages) = std::env::var(BATCH_MESSAGES) {
        config.set("batch.num.messages", messages);
    }
    for (name, value) in settings {
        config.set(*name, *value);
    }
    config.create().expect("a producer")
}
