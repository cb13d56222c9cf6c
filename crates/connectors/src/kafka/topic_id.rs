//! A topic's id, which librdkafka's `DescribeTopics` gives and the `rdkafka` crate does not wrap.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::time::Duration;

use rdkafka::bindings::*;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use uuid::Uuid;

use super::client::Client;

/// A pointer from librdkafka that is not null, and what frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> KafkaResult<Self> {
        if pointer.is_null() { Err(failure(RDKafkaErrorCode::Fail)) } else { Ok(Self(pointer, free)) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came with this function, and nothing else frees it.
        unsafe { (self.1)(self.0) }
    }
}

fn failure(code: impl Into<RDKafkaErrorCode>) -> KafkaError {
    KafkaError::MetadataFetch(code.into())
}

fn check(code: rd_kafka_resp_err_t) -> KafkaResult<()> {
    if code == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(failure(code)) }
}

/// Asks one broker. `None` if it has no ids for topics, as before Kafka 2.8.
pub(super) fn topic_id(client: &Client, broker: i32, topic: &str, timeout: Duration) -> KafkaResult<Option<Uuid>> {
    let name = CString::new(topic)?;
    let mut names = [name.as_ptr()];
    let mut reason = [0; 128];
    let handle = client.consumer.client().native_ptr();
    // SAFETY: `client` keeps the handle alive. The calls copy the name and the options, and write at most
    // `reason.len()` bytes. What is read from the result belongs to `event`, which outlives those reads.
    unsafe {
        let options = rd_kafka_AdminOptions_new(handle, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned::new(options, rd_kafka_AdminOptions_destroy)?;
        let millis = timeout.as_millis() as c_int;
        check(rd_kafka_AdminOptions_set_request_timeout(options.0, millis, reason.as_mut_ptr(), reason.len()))?;
        check(rd_kafka_AdminOptions_set_broker(options.0, broker, reason.as_mut_ptr(), reason.len()))?;
        let topics = rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let topics = Owned::new(topics, rd_kafka_TopicCollection_destroy)?;
        let queue = Owned::new(rd_kafka_queue_new(handle), rd_kafka_queue_destroy)?;
        rd_kafka_DescribeTopics(handle, topics.0, options.0, queue.0);

        // The request's own time limit ends this wait, with an event.
        let event = Owned::new(rd_kafka_queue_poll(queue.0, -1), rd_kafka_event_destroy)?;
        check(rd_kafka_event_error(event.0))?;
        let (result, mut count) = (rd_kafka_event_DescribeTopics_result(event.0), 0);
        if result.is_null() {
            return Err(failure(RDKafkaErrorCode::Fail));
        }
        let descriptions = rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count != 1 {
            return Err(failure(RDKafkaErrorCode::UnknownTopic));
        }
        check(rd_kafka_error_code(rd_kafka_TopicDescription_error(*descriptions)))?;
        let id = rd_kafka_TopicDescription_topic_id(*descriptions);
        let (high, low) = (rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
        Ok(Some(Uuid::from_u64_pair(high as u64, low as u64)).filter(|id| !id.is_nil()))
    }
}
