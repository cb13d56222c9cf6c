//! The requests that a consumer sends, each in one version.

use std::collections::HashMap;

use bytes::{Buf, BufMut};

use super::sasl::{Login, MECHANISMS};
use super::wire::{Get, Put};
use super::{Log, Topic};

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const LIST_OFFSETS: i16 = 2;
const METADATA: i16 = 3;
const FIND_COORDINATOR: i16 = 10;
const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const SASL_AUTHENTICATE: i16 = 36;

/// A client takes the highest. It looks at `PRODUCE` to learn the message format.
const VERSIONS: [(i16, i16); 8] = [
    (PRODUCE, 3),
    (FETCH, 4),
    (LIST_OFFSETS, 2),
    (METADATA, 10),
    (FIND_COORDINATOR, 0),
    (SASL_HANDSHAKE, 1),
    (API_VERSIONS, 3),
    (SASL_AUTHENTICATE, 0),
];

const OFFSET_OUT_OF_RANGE: i16 = 1;
const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
const GROUP_AUTHORIZATION_FAILED: i16 = 30;
const UNSUPPORTED_SASL_MECHANISM: i16 = 33;
const SASL_AUTHENTICATION_FAILED: i16 = 58;
const BROKER_ID: i32 = 1;

type Change = Box<dyn FnOnce(&mut HashMap<String, Topic>) + Send>;

pub struct State {
    pub port: u16,
    pub cluster_id: String,
    /// User and password.
    pub login: Option<(String, String)>,
    pub topics: HashMap<String, Topic>,
    pub before_next_fetch: Option<Change>,
}

#[derive(Default)]
pub struct Conversation {
    login: Login,
}

impl Conversation {
    /// `None` hangs up.
    pub fn answer(&mut self, state: &mut State, mut request: &[u8]) -> Option<Vec<u8>> {
        let (api, _version) = (request.get_i16(), request.get_i16());
        let mut reply = request.get_i32().to_be_bytes().to_vec();
        let _client_id = request.get_string();
        match api {
            API_VERSIONS => api_versions(&mut reply),
            SASL_HANDSHAKE => {
                self.login = Login::by(&request.get_string());
                reply.put_i16(if self.login == Login::None { UNSUPPORTED_SASL_MECHANISM } else { 0 });
                reply.put_i32(MECHANISMS.len() as i32);
                MECHANISMS.iter().for_each(|name| reply.put_string(name));
            }
            SASL_AUTHENTICATE => {
                let (user, password) = state.login.as_ref()?;
                let answer = self.login.answer(str::from_utf8(&request[4..]).ok()?, user, password);
                reply.put_i16(if answer.is_some() { 0 } else { SASL_AUTHENTICATION_FAILED });
                reply.put_string(if answer.is_some() { "" } else { "Invalid username or password" });
                let answer = answer.unwrap_or_default();
                reply.put_i32(answer.len() as i32);
                reply.put_slice(answer.as_bytes());
            }
            _ if state.login.is_some() && self.login != Login::Done => return None,
            // As for a user who may read topics and nothing else.
            FIND_COORDINATOR => {
                reply.put_i16(GROUP_AUTHORIZATION_FAILED);
                reply.put_i32(-1);
                reply.put_string("");
                reply.put_i32(-1);
            }
            METADATA => state.metadata(request, &mut reply),
            LIST_OFFSETS => state.list_offsets(request, &mut reply),
            FETCH => state.fetch(request, &mut reply),
            _ => return None,
        }
        Some(reply)
    }
}

fn api_versions(reply: &mut Vec<u8>) {
    reply.put_i16(0);
    reply.put_compact_len(VERSIONS.len());
    for (api, highest) in VERSIONS {
        [api, 0, highest].into_iter().for_each(|number| reply.put_i16(number));
        reply.put_no_tags();
    }
    reply.put_i32(0); // No throttling.
    reply.put_no_tags();
}

impl State {
    fn metadata(&self, mut request: &[u8], reply: &mut Vec<u8>) {
        request.advance(1); // The header's tags.
        reply.put_no_tags();
        reply.put_i32(0); // No throttling.
        reply.put_compact_len(1);
        reply.put_i32(BROKER_ID);
        reply.put_compact_string("127.0.0.1");
        reply.put_i32(self.port.into());
        reply.put_u8(0); // No rack.
        reply.put_no_tags();
        reply.put_compact_string(&self.cluster_id);
        reply.put_i32(BROKER_ID); // The controller.
        let count = request.get_compact_len();
        reply.put_compact_len(count);
        for _ in 0..count {
            let (_id, len) = (request.get_u128(), request.get_compact_len());
            let (name, _tags) = (request.get_text(len), request.get_u8());
            let topic = self.topics.get(&name);
            reply.put_i16(topic.map_or(UNKNOWN_TOPIC_OR_PARTITION, |_| 0));
            reply.put_compact_string(&name);
            reply.put_u128(topic.map_or(0, |topic| topic.id));
            reply.put_u8(0); // Not internal.
            let partitions = topic.map_or(0, |topic| topic.partitions.len());
            reply.put_compact_len(partitions);
            for partition in 0..partitions {
                reply.put_i16(0);
                [partition as i32, BROKER_ID, 0].into_iter().for_each(|number| reply.put_i32(number));
                // Replicas: all, those in step, and those offline.
                for replicas in [&[BROKER_ID][..], &[BROKER_ID], &[]] {
                    reply.put_compact_len(replicas.len());
                    replicas.iter().for_each(|replica| reply.put_i32(*replica));
                }
                reply.put_no_tags();
            }
            reply.put_i32(i32::MIN); // No list of rights on the topic,
            reply.put_no_tags();
        }
        reply.put_i32(i32::MIN); // nor on the cluster.
        reply.put_no_tags();
    }

    fn list_offsets(&self, mut request: &[u8], reply: &mut Vec<u8>) {
        let (_replica, committed_only) = (request.get_i32(), request.get_u8() == 1);
        self.for_each_partition(request, reply, |log, request, reply| {
            let oldest = request.get_i64() == -2;
            reply.put_i16(log.map_or(UNKNOWN_TOPIC_OR_PARTITION, |_| 0));
            reply.put_i64(-1); // No timestamp.
            reply.put_i64(log.map_or(-1, |log| if oldest { log.start } else { log.visible_end(committed_only) }));
        });
    }

    fn fetch(&mut self, mut request: &[u8], reply: &mut Vec<u8>) {
        if let Some(change) = self.before_next_fetch.take() {
            change(&mut self.topics);
        }
        request.advance(16); // The replica, the longest wait, and the least and most bytes.
        let committed_only = request.get_u8() == 1;
        self.for_each_partition(request, reply, |log, request, reply| {
            let (offset, _most_bytes) = (request.get_i64(), request.get_i32());
            let none = Log::default();
            let (error, log) = match log {
                Some(log) if (log.start..=log.end).contains(&offset) => (0, log),
                Some(_) => (OFFSET_OUT_OF_RANGE, &none),
                None => (UNKNOWN_TOPIC_OR_PARTITION, &none),
            };
            reply.put_i16(error);
            reply.put_i64(log.end);
            reply.put_i64(log.visible_end(true));
            let aborted = if committed_only { log.aborted_from(offset) } else { Vec::new() };
            reply.put_i32(aborted.len() as i32);
            aborted.into_iter().flat_map(<[i64; 2]>::from).for_each(|number| reply.put_i64(number));
            let batches = log.read(offset, committed_only);
            reply.put_i32(batches.len() as i32);
            reply.put_slice(&batches);
        });
    }

    /// Walks a request's topics and partitions, and mirrors them in the reply.
    fn for_each_partition(
        &self,
        mut request: &[u8],
        reply: &mut Vec<u8>,
        answer: impl Fn(Option<&Log>, &mut &[u8], &mut Vec<u8>),
    ) {
        let echo = |request: &mut &[u8], reply: &mut Vec<u8>| {
            let number = request.get_i32();
            reply.put_i32(number);
            number
        };
        reply.put_i32(0); // No throttling.
        for _ in 0..echo(&mut request, reply) {
            let name = request.get_string();
            reply.put_string(&name);
            for _ in 0..echo(&mut request, reply) {
                let partition = echo(&mut request, reply) as usize;
                answer(self.topics.get(&name).and_then(|topic| topic.partitions.get(partition)), &mut request, reply);
            }
        }
    }
}
