//! `KafkaWriter`: one event a message, keyed by `_id`, so that a document's events stay in order.

use std::collections::VecDeque;

use async_trait::async_trait;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use tailwater_document::write_key_text;
use tailwater_model::application::{Component, bad_property};
use tailwater_model::{Error, ErrorKind, Options, Result, Secret, SourceKind};
use tokio::sync::OnceCell;

use super::event::Renderer;
use super::{Batch, Fence, Ignored, Target};
use crate::Connection;
use crate::kafka::client_config;
use crate::mongo::errors::malformed;

const PRODUCER: [(&str, &str); 8] = [
    // It implies acks=all, and keeps the order through the producer's own retries.
    ("enable.idempotence", "true"),
    // As Java producers choose partitions.
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("linger.ms", "1"),
    ("message.timeout.ms", "15000"),
    // The topic's own limit decides, after compression.
    ("message.max.bytes", "134217728"),
    ("batch.size", "524288"),
    ("queue.buffering.max.kbytes", "131072"),
];
/// What one batch may have on its way.
const UNACKNOWLEDGED_BYTES: usize = 4 << 20;

pub(super) struct KafkaWriter {
    config: ClientConfig,
    topic: String,
    producer: OnceCell<FutureProducer>,
}

impl KafkaWriter {
    pub fn new(target: &Component, password: Option<Secret>) -> Result<Self> {
        target.allow_only(&["BrokerAddress", "Topic", "Username", "Password", "SASLMechanism", "TLS", "TLSCA"])?;
        let topic = target.require("Topic")?.to_owned();
        if !crate::kafka::is_topic_name(&topic) {
            return Err(bad_property("Topic", "must be up to 249 letters, digits, periods, hyphens and underscores"));
        }
        let mut options = Options::default();
        options.0.extend(target.flag("TLS")?.map(|tls| ("tls".to_owned(), tls.to_string())));
        for (property, option) in [("SASLMechanism", "sasl_mechanism"), ("TLSCA", "tls_ca")] {
            options.0.extend(target.get(property).map(|value| (option.to_owned(), value.to_owned())));
        }
        let (url, user) = (target.require("BrokerAddress")?.to_owned(), target.get("Username").map(str::to_owned));
        let connection = Connection { source: SourceKind::Kafka, url, user, password, options };
        let mut config = client_config(&connection).map_err(|error| {
            error.context("the properties BrokerAddress, Username, Password, SASLMechanism and TLSCA")
        })?;
        config.extend(PRODUCER.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(Self { config, topic, producer: OnceCell::new() })
    }

    async fn send(&self, batch: &Batch<'_>, sent: &mut VecDeque<(DeliveryFuture, usize)>) -> Result<()> {
        let producer = self.producer.get_or_try_init(|| async { self.config.create() }).await;
        let producer = producer.map_err(|cause| self.failed(&cause))?;
        let (mut renderer, mut key, mut json) = (Renderer::new(batch.collection), String::new(), String::new());
        let mut unacknowledged = 0;
        for event in batch.events {
            key.clear();
            json.clear();
            write_key_text(event.key, &mut key).map_err(|_| malformed("_id"))?;
            renderer.write(event, &mut json)?;
            let delivery = producer.send_result(FutureRecord::to(&self.topic).key(&key).payload(&json));
            sent.push_back((delivery.map_err(|(cause, _)| self.failed(&cause))?, json.len()));
            unacknowledged += json.len();
            while unacknowledged > UNACKNOWLEDGED_BYTES
                && let Some((delivery, bytes)) = sent.pop_front()
            {
                self.acknowledged(delivery).await?;
                unacknowledged -= bytes;
            }
        }
        Ok(())
    }

    async fn acknowledged(&self, delivery: DeliveryFuture) -> Result<()> {
        delivery
            .await
            .map_err(|_| self.failed(&KafkaError::Canceled))?
            .map(drop)
            .map_err(|(cause, _)| self.failed(&cause))
    }

    fn failed(&self, cause: &KafkaError) -> Error {
        use RDKafkaErrorCode::{
            MessageSizeTooLarge, MessageTimedOut, QueueFull, UnknownTopic, UnknownTopicOrPartition,
        };
        let error = |kind| Error::new(kind, format!("cannot write to topic {}: {cause}", self.topic));
        match cause.rdkafka_error_code() {
            Some(MessageTimedOut | QueueFull | UnknownTopic | UnknownTopicOrPartition) => {
                error(ErrorKind::SourceUnreachable)
                    .with_hint("Check BrokerAddress, TLS and the login, and that the topic exists")
            }
            Some(MessageSizeTooLarge) => {
                error(ErrorKind::SourceFailed).with_hint("Raise the topic's max.message.bytes")
            }
            _ => error(ErrorKind::SourceFailed),
        }
    }
}

#[async_trait]
impl Target for KafkaWriter {
    fn is_keyed(&self) -> bool {
        true
    }

    async fn write(&self, batch: &Batch<'_>, fence: &dyn Fence) -> Result<Vec<Ignored>> {
        fence.confirm().await?;
        let mut sent = VecDeque::new();
        let mut outcome = self.send(batch, &mut sent).await;
        // Also after a failure, so that nothing of this attempt can arrive after the next.
        for (delivery, _) in sent {
            outcome = outcome.and(self.acknowledged(delivery).await);
        }
        outcome.map(|()| Vec::new())
    }
}
