//! Kafka brokers and producers.
