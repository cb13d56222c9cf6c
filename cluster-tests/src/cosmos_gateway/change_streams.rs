//! Tokens and cursors over the change logs.

use std::collections::HashMap;

use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document, bson, doc};

use super::change_log::ChangeLog;
use super::wire::{Upstream, number, refusal};
use super::{Api, Shared};

const MAX_PAGE_BYTES: usize = 4 << 20;
const DEFAULT_PAGE_EVENTS: i64 = 101;

#[derive(Default)]
pub struct ChangeStreams {
    logs: HashMap<String, ChangeLog>,
    cursors: HashMap<i64, Place>,
    last_cursor: i64,
    /// It is here only between uses, so that a use which is cancelled leaves no reply unread.
    upstream: Option<Upstream>,
}

#[derive(Clone, Copy)]
struct Place {
    log: i64,
    partition: usize,
    after: i64,
}

impl Place {
    fn token(self) -> Document {
        let bytes = format!("{} {} {}", self.log, self.partition, self.after).into_bytes();
        doc! {"_data": Binary { subtype: BinarySubtype::Generic, bytes }, "_kind": 1}
    }

    fn parse(token: &Document) -> Option<Self> {
        let mut parts = str::from_utf8(token.get_binary_generic("_data").ok()?).ok()?.split(' ');
        let mut next = || parts.next()?.parse::<i64>().ok();
        let place = Self { log: next()?, partition: next()? as usize, after: next()? };
        (place.token() == *token).then_some(place)
    }
}

fn not_found() -> Document {
    refusal(26, "the collection does not exist")
}

impl ChangeStreams {
    /// Whether the command is one for [`Self::answer`]. Cursors of `mongod` have positive ids, and these negative ones.
    pub fn takes(command: &Document) -> bool {
        let first_stage = command.get_array("pipeline").ok().and_then(|stages| stages.first()?.as_document());
        first_stage.is_some_and(|stage| stage.contains_key("$changeStream"))
            || command.get_str("customAction").is_ok_and(|action| action == "GetChangeStreamTokens")
            || command.get_i64("getMore").is_ok_and(|cursor| cursor < 0)
    }

    pub fn kill(&mut self, cursors: &[Bson]) {
        self.cursors.retain(|id, _| !cursors.contains(&Bson::Int64(*id)));
    }

    pub(super) async fn answer(
        &mut self,
        shared: &Shared,
        database: &str,
        command: &Document,
    ) -> anyhow::Result<Document> {
        let collection = command.get_str("aggregate").or(command.get_str("collection"));
        let (Ok(collection), true) = (collection, shared.api != Api::V3_2) else {
            return Ok(refusal(115, "change streams are supported on one collection, from API 3.6"));
        };
        let namespace = format!("{database}.{collection}");
        self.refresh(shared, database, collection).await?;
        let Some(log) = self.logs.get(&namespace) else { return Ok(not_found()) };

        if command.contains_key("customAction") {
            let is_from_start = command.get_timestamp("startAtOperationTime").is_ok_and(|time| time.time == 0);
            let tokens = log.partitions.iter().enumerate().map(|(partition, it)| {
                Place { log: log.id, partition, after: if is_from_start { 0 } else { it.last_write } }.token()
            });
            return Ok(doc! {"resumeAfterTokens": tokens.collect::<Vec<_>>(), "ok": 1.0});
        }
        let (id, place, batch, limit) = match command.get_i64("getMore") {
            Ok(id) => match self.cursors.get(&id) {
                Some(place) if place.log == log.id => (id, *place, "nextBatch", number(command, "batchSize")),
                Some(_) => return Ok(not_found()),
                None => return Ok(refusal(43, "cursor not found")),
            },
            Err(_) => match resume_after(command) {
                Ok(place) if place.log == log.id && place.partition < log.partitions.len() => {
                    self.last_cursor -= 1;
                    let limit = command.get_document("cursor").ok().and_then(|cursor| number(cursor, "batchSize"));
                    (self.last_cursor, place, "firstBatch", limit)
                }
                Ok(_) => return Ok(refusal(2, "the resume token is that of another collection")),
                Err(why) => return Ok(refusal(2, why)),
            },
        };
        let mut settings = shared.settings();
        let mut limit = (limit.unwrap_or(DEFAULT_PAGE_EVENTS) as usize).min(settings.max_page_documents);
        // On API 3.6 a cursor's first page is always empty.
        if settings.empties_page() || shared.api == Api::V3_6 && batch == "firstBatch" {
            limit = 0;
        }
        let (events, place) = page(log, place, limit)?;
        self.cursors.insert(id, place);
        let mut cursor = doc! {batch: events, "id": id, "ns": namespace};
        if shared.api == Api::V4_2 {
            cursor.insert("postBatchResumeToken", place.token());
        }
        Ok(doc! {"cursor": cursor, "ok": 1.0})
    }

    async fn refresh(&mut self, shared: &Shared, database: &str, collection: &str) -> anyhow::Result<()> {
        let mut upstream = match self.upstream.take() {
            Some(upstream) => upstream,
            None => Upstream::connect(&shared.upstream).await?,
        };
        let namespace = format!("{database}.{collection}");
        if let Some(log) = self.logs.get_mut(&namespace) {
            log.refresh(&mut upstream).await?;
        }
        self.logs.retain(|_, log| !log.is_dropped);
        if !self.logs.contains_key(&namespace) {
            let sharding = shared.settings().sharding.get(&namespace).cloned();
            let log = ChangeLog::open(&mut upstream, (database, collection), sharding).await?;
            self.logs.extend(log.map(|log| (namespace, log)));
        }
        self.upstream = Some(upstream);
        Ok(())
    }
}

/// Every event has the token of the page's end.
fn page(log: &ChangeLog, from: Place, limit: usize) -> anyhow::Result<(Vec<Document>, Place)> {
    let (mut events, mut bytes, mut end) = (Vec::new(), 0, from);
    for (write, event) in log.partitions[from.partition].events.range(from.after + 1..).take(limit) {
        bytes += event.to_vec()?.len();
        if bytes > MAX_PAGE_BYTES && !events.is_empty() {
            break;
        }
        events.push(event);
        end.after = *write;
    }
    let with_token = |event: &Document| doc! {"_id": end.token()}.into_iter().chain(event.clone()).collect();
    Ok((events.into_iter().map(with_token).collect(), end))
}

fn resume_after(command: &Document) -> Result<Place, &'static str> {
    let required = [
        bson!({"$match": {"operationType": {"$in": ["insert", "update", "replace"]}}}),
        bson!({"$project": {"_id": 1, "fullDocument": 1, "ns": 1, "documentKey": 1}}),
    ];
    let stages = command.get_array("pipeline").ok().filter(|stages| stages[1..] == required);
    let first = stages.ok_or("a change stream must be followed by a match and then a project stage")?[0].as_document();
    let options = first.and_then(|stage| stage.get_document("$changeStream").ok()).ok_or("no options")?;
    if options.get_str("fullDocument").ok() != Some("updateLookup") || options.len() != 2 {
        return Err("a change stream takes fullDocument: updateLookup and resumeAfter");
    }
    options.get_document("resumeAfter").ok().and_then(Place::parse).ok_or("the resume token is not valid")
}
