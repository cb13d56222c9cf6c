//! One client's connection.

use std::sync::Arc;

use anyhow::{Context, ensure};
use bson::{Bson, Document, doc};
use rand::RngExt;
use tokio::io::{AsyncRead, AsyncWrite};

use super::change_log::show_id;
use super::change_streams::ChangeStreams;
use super::wire::{Message, Upstream, batch_of, number, refusal};
use super::{Api, Gateway, Shared};

/// Options of MongoDB that the service is not documented to take.
const UNSUPPORTED: [&str; 6] = ["min", "max", "hint", "collectionUUID", "lsid", "txnNumber"];
const WRITES: [(&str, &str); 3] = [("insert", "documents"), ("update", "updates"), ("delete", "deletes")];
const OTHER_COMMANDS: [&str; 9] =
    ["find", "getMore", "aggregate", "count", "create", "drop", "listCollections", "listDatabases", "ping"];

struct Session {
    shared: Arc<Shared>,
    upstream: Upstream,
    is_logged_in: bool,
}

pub(super) async fn serve(mut client: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) -> anyhow::Result<()> {
    let mut session = Session { upstream: Upstream::connect(&shared.upstream).await?, shared, is_logged_in: false };
    loop {
        let mut request = Message::read(&mut client).await?;
        ensure!(!request.is_op_msg || session.shared.api != Api::V3_2, "API 3.2 has no OP_MSG");
        let reply = session.answer(&request.database, std::mem::take(&mut request.body)).await?;
        request.answer(&mut client, &reply).await?;
    }
}

impl Session {
    async fn answer(&mut self, database: &str, command: Document) -> anyhow::Result<Document> {
        let name = command.keys().next().context("an empty command")?.clone();
        let offers_sha_256 = matches!(self.shared.api, Api::V4_0 | Api::V4_2);
        match name.as_str() {
            "isMaster" | "ismaster" => {
                let mut hello = doc! {"ismaster": true, "maxWireVersion": self.shared.api.wire_version()};
                hello.extend(doc! {"minWireVersion": 0, "maxWriteBatchSize": 1000, "setName": "globaldb", "ok": 1.0});
                hello.extend(doc! {"maxBsonObjectSize": 16 << 20, "maxMessageSizeBytes": 48_000_000});
                if offers_sha_256 && command.contains_key("saslSupportedMechs") {
                    hello.insert("saslSupportedMechs", vec!["SCRAM-SHA-1", "SCRAM-SHA-256"]);
                }
                return Ok(hello);
            }
            "saslStart" if !offers_sha_256 && command.get_str("mechanism")? != "SCRAM-SHA-1" => {
                return Ok(refusal(18, "the mechanism is not supported"));
            }
            "saslStart" | "saslContinue" => {
                let reply = self.upstream.run(database, command).await?;
                self.is_logged_in = reply.get_bool("done").unwrap_or(false);
                return Ok(reply);
            }
            _ if !self.is_logged_in => return Ok(refusal(13, "the command requires authentication")),
            "killCursors" => {
                self.shared.streams.lock().await.kill(command.get_array("cursors")?);
                return self.upstream.run(database, command).await;
            }
            _ => {}
        }
        let statements = WRITES.iter().find(|(write, _)| *write == name).map(|(_, statements)| *statements);
        let is_known = statements.is_some() || name == "customAction" || OTHER_COMMANDS.contains(&name.as_str());
        if !is_known || UNSUPPORTED.iter().any(|option| command.contains_key(option)) {
            return Ok(refusal(115, &format!("this form of {name} is not supported")));
        }
        let throttled = self.shared.settings().throttled_reply();
        match (throttled, statements) {
            (Some(refusal), Some(statements)) => self.write_in_part(database, command, statements, refusal).await,
            (Some(refusal), None) => Ok(refusal),
            _ if ChangeStreams::takes(&command) => self.change_stream(database, command).await,
            _ if name == "customAction" => self.custom_action(database, &command).await,
            _ if name == "find" || name == "getMore" => self.query(database, command).await,
            _ if name == "listCollections" => self.list_collections(database, command).await,
            _ => self.upstream.run(database, command).await,
        }
    }

    async fn change_stream(&self, database: &str, command: Document) -> anyhow::Result<Document> {
        let (shared, database) = (self.shared.clone(), database.to_owned());
        // In a task of its own, so that a connection that is cut loses none of mongod's events.
        let answer = async move { shared.streams.lock().await.answer(&shared, &database, &command).await };
        let mut reply = tokio::spawn(answer).await??;
        self.pass_page(&mut reply).await?;
        Ok(reply)
    }

    async fn custom_action(&mut self, database: &str, command: &Document) -> anyhow::Result<Document> {
        let (Ok("GetCollection"), Ok(name)) = (command.get_str("customAction"), command.get_str("collection")) else {
            return Ok(refusal(115, "the custom action is not supported"));
        };
        let mut listed = self.upstream.run(database, doc! {"listCollections": 1, "filter": {"name": name}}).await?;
        if batch_of(&mut listed).is_none_or(|batch| batch.is_empty()) {
            return Ok(refusal(26, "the collection does not exist"));
        }
        let mut reply = doc! {"database": database, "collection": name, "provisionedThroughput": 400, "ok": 1.0};
        if let Some((key, _)) = self.shared.settings().sharding.get(&format!("{database}.{name}")) {
            reply.insert("shardKeyDefinition", doc! {key: "Hash"});
        }
        Ok(reply)
    }

    async fn list_collections(&mut self, database: &str, command: Document) -> anyhow::Result<Document> {
        let mut reply = self.upstream.run(database, command).await?;
        for entry in batch_of(&mut reply).into_iter().flatten().filter_map(Bson::as_document_mut) {
            if self.shared.api == Api::V3_2 {
                entry.remove("info");
            }
        }
        Ok(reply)
    }

    async fn query(&mut self, database: &str, mut command: Document) -> anyhow::Result<Document> {
        let collection = command.get_str("find").or(command.get_str("collection"))?;
        let namespace = format!("{database}.{collection}");
        let (is_sharded, limit) = {
            let mut settings = self.shared.settings();
            if let Ok(id) = command.get_i64("getMore")
                && settings.empties_page()
            {
                return Ok(doc! {"cursor": {"nextBatch": [], "id": id, "ns": namespace}, "ok": 1.0});
            }
            (settings.sharding.contains_key(&namespace), settings.max_page_documents.min(i32::MAX as usize) as i64)
        };
        command.insert("batchSize", number(&command, "batchSize").unwrap_or(limit).min(limit));
        let is_look_up = command.contains_key("projection");
        if is_sharded && let Ok(projection) = command.get_document_mut("projection") {
            projection.insert(Gateway::SHOWN_ID, 1);
        }
        let mut reply = self.upstream.run(database, command).await?;
        if is_sharded {
            batch_of(&mut reply).into_iter().flatten().filter_map(Bson::as_document_mut).for_each(show_id);
        }
        if !is_look_up {
            self.pass_page(&mut reply).await?;
        }
        Ok(reply)
    }

    /// Counts a page's documents, once it may be sent.
    async fn pass_page(&self, reply: &mut Document) -> anyhow::Result<()> {
        let documents = batch_of(reply).map_or(0, |batch| batch.len());
        let mut changes = self.shared.pages_left.subscribe();
        let mut may_pass = documents == 0;
        while !may_pass {
            self.shared.pages_left.send_if_modified(|left| {
                may_pass = *left != Some(0);
                *left = left.map(|pages| pages.saturating_sub(1));
                false
            });
            if !may_pass {
                self.shared.settings().counts.held += 1;
                changes.changed().await?;
            }
        }
        self.shared.settings().counts.documents += documents as u64;
        Ok(())
    }

    /// The service charges statement by statement, so a write can be throttled after some have been applied.
    async fn write_in_part(
        &mut self,
        database: &str,
        mut command: Document,
        statements: &str,
        refusal: Document,
    ) -> anyhow::Result<Document> {
        let is_ordered = command.get_bool("ordered").unwrap_or(true);
        let statements = command.get_array_mut(statements)?;
        let all = statements.len();
        let applied = self.shared.settings().random.random_range(0..=2 * all);
        if applied >= all || refusal.get_i32("code")? != 16500 {
            return Ok(refusal);
        }
        statements.truncate(applied);
        let mut reply = if applied == 0 {
            doc! {"n": 0, "ok": 1.0}
        } else {
            self.upstream.run(database, command).await?
        };
        let mut errors = reply.get_array("writeErrors").cloned().unwrap_or_default();
        let refused = match is_ordered {
            true => applied..applied + usize::from(errors.is_empty()),
            false => applied..all,
        };
        errors.extend(
            refused.map(|index| doc! {"index": index as i32, "code": 16500, "errmsg": refusal.get("errmsg")}.into()),
        );
        reply.insert("writeErrors", errors);
        Ok(reply)
    }
}
