//! Kafka streams.
