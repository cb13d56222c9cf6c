//! One librdkafka consumer, and what its failures mean. Every call blocks.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};
use tailwater_model::{Error, ErrorKind, Result};

use super::topic::Shape;

/// How long brokers may be out of reach, or a partition without a leader, before a statement fails.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_ATTEMPT: Duration = Duration::from_millis(500);
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(50);

const SETTINGS: [(&str, &str); 15] = [
    // librdkafka assigns partitions only with a group's name at hand. The group is never joined.
    ("group.id", "tailwater"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("check.crcs", "true"),
    // A read fetches only what it knows to be there, and a waiting fetch holds up the connection.
    ("fetch.wait.max.ms", "2"),
    ("fetch.error.backoff.ms", "50"),
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.max.bytes", "4194304"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "30000"),
    ("socket.nagle.disable", "true"),
];

pub(super) struct Client {
    pub consumer: BaseConsumer<Reports>,
    /// The topics that librdkafka has cached, as they were then.
    pub seen: HashMap<String, Shape>,
}

/// A call that cannot connect only times out. The cause is reported here.
#[derive(Default)]
pub(super) struct Reports {
    last: Mutex<Option<(Code, String)>>,
}

impl ClientContext for Reports {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = code_of(&error);
        if code != Code::AllBrokersDown && code != Code::PartitionEOF && !is_about_the_group(code) {
            *self.last.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Reports {}

impl Client {
    pub fn new(location: &ClientConfig) -> Result<Self> {
        let mut config = location.clone();
        for (name, value) in SETTINGS {
            config.set(name, value);
        }
        let consumer = config.create_with_context(Reports::default()).map_err(|cause| {
            // The whole error would repeat a setting's value.
            let cause = match cause {
                KafkaError::ClientConfig(_, _, name, _) => format!("{name} is refused"),
                other => other.to_string(),
            };
            Error::new(ErrorKind::SourceFailed, format!("cannot start a Kafka client: {cause}"))
        })?;
        Ok(Self { consumer, seen: HashMap::new() })
    }

    /// Discards what was fetched ahead or reported for an earlier statement.
    pub fn forget(&self) {
        while self.consumer.poll(Duration::ZERO).is_some() {}
        self.consumer.context().last.lock().take();
    }

    /// Repeats a call, with the time that it may take, while it fails in a way that can pass. Nothing may be assigned.
    pub fn ask<T>(&self, topic: &str, mut call: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        let (deadline, mut allowance) = (Instant::now() + PATIENCE, FIRST_ATTEMPT);
        loop {
            let started = Instant::now();
            let code = match call(allowance) {
                Ok(answer) => return Ok(answer),
                Err(cause) => code_of(&cause),
            };
            if !can_pass(code) {
                return Err(self.explain(topic, code));
            }
            allowance = allowance.max(2 * started.elapsed());
            let resume = Instant::now() + PAUSE_BETWEEN_ATTEMPTS;
            while let Some(pause) = resume.checked_duration_since(Instant::now()) {
                self.consumer.poll(pause);
            }
            let reported = self.consumer.context().last.lock().as_ref().map(|(code, _)| *code);
            if let Some(refusal) = reported.filter(|code| is_refusal(*code)) {
                return Err(self.explain(topic, refusal));
            }
            match deadline.checked_duration_since(Instant::now()) {
                Some(left) => allowance = allowance.min(left).max(FIRST_ATTEMPT),
                None => return Err(self.explain(topic, code)),
            }
        }
    }

    pub fn explain(&self, topic: &str, code: Code) -> Error {
        let reported = self.consumer.context().last.lock().take();
        let reported = reported.filter(|(reported, _)| *reported == code || can_pass(code));
        let cause = reported.map_or_else(|| code.to_string(), |(_, reason)| reason);
        match code {
            Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownTopicId => {
                Error::new(ErrorKind::SourceObjectGone, format!("topic {topic} does not exist"))
            }
            Code::TopicAuthorizationFailed => {
                Error::new(ErrorKind::SourceDenied, format!("Kafka does not let this user read topic {topic}"))
                    .with_hint("Grant it Read on the topic")
            }
            Code::SSL => Error::new(ErrorKind::SourceDenied, format!("TLS to Kafka failed: {cause}")).with_hint(
                "For a private authority give the location TLS_CA, and for brokers without TLS, TLS = FALSE",
            ),
            _ if is_refusal(code) => Error::new(ErrorKind::SourceDenied, format!("Kafka refused the login: {cause}"))
                .with_hint("Check the location's USER, PASSWORD and SASL_MECHANISM"),
            _ if can_pass(code) => Error::new(ErrorKind::SourceUnreachable, format!("cannot reach Kafka: {cause}"))
                .with_hint("Check the location's BROKERS, and whether they expect TLS or a login"),
            _ => Error::new(ErrorKind::SourceFailed, format!("cannot read topic {topic}: {cause}")),
        }
    }
}

pub(super) fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}

/// Whether librdkafka gets over this by itself, with no record passed over.
pub(super) fn can_pass(code: Code) -> bool {
    use Code::*;
    let connection =
        [BrokerTransportFailure, AllBrokersDown, Resolve, OperationTimedOut, TimedOutQueue, NetworkException];
    let broker = [RequestTimedOut, BrokerNotAvailable, DestroyBroker, KafkaStorageError, ReplicaNotAvailable];
    let election =
        [LeaderNotAvailable, NotLeaderForPartition, FencedLeaderEpoch, UnknownLeaderEpoch, OffsetNotAvailable];
    connection.contains(&code) || broker.contains(&code) || election.contains(&code) || is_about_the_group(code)
}

fn is_about_the_group(code: Code) -> bool {
    use Code::*;
    matches!(code, GroupAuthorizationFailed | CoordinatorNotAvailable | CoordinatorLoadInProgress | NotCoordinator)
}

fn is_refusal(code: Code) -> bool {
    matches!(code, Code::SSL | Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism)
}
