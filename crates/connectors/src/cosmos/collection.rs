use std::sync::Arc;

use async_trait::async_trait;
use bson::{RawDocument, RawDocumentBuf, Timestamp, cstr, rawdoc};
use bytes::Bytes;
use tailwater_document::Value;
use tailwater_model::{Origin, Result, ScanRange, SourcePosition, SourceTime};
use tokio::sync::Semaphore;

use super::changes::{Changes, Rigour};
use super::connector::Account;
use super::cursor::{Cursor, Pages};
use super::deletes::Deletes;
use super::errors::{malformed, no_change_streams};
use super::feed::{ChangeFeed, EndOfLoad};
use super::page::{ChangePage, owned_token};
use super::partition::BRIEF_WAIT;
use super::position::{self, Place};
use super::scan::SortedScan;
use super::{clock, raw};
use crate::mongo::errors::collection_gone;
use crate::mongo::reply::count_in;
use crate::mongo::split_namespace;
use crate::{Feed, LoadPlan, Scan, Source, Tuning};

/// Documents in a page, unless an application says otherwise. A larger one may never fit into a second's budget.
const DEFAULT_FETCH_SIZE: usize = 1000;

#[derive(Clone)]
pub(super) struct Collection {
    pub account: Arc<Account>,
    pub database: String,
    pub name: String,
    identity: Option<Bytes>,
    pub deletes: Deletes,
    pub tuning: Tuning,
    pub large_pages: Arc<Semaphore>,
}

impl Collection {
    pub fn new(account: Arc<Account>, origin: &Origin, tuning: Tuning) -> Result<Self> {
        let (database, name) = split_namespace(&origin.object)?;
        let (identity, deletes) = (origin.identity.clone(), Deletes::new(&origin.options)?);
        let large_pages = account.limits.large_pages.clone();
        Ok(Self {
            account,
            large_pages,
            database: database.to_owned(),
            name: name.to_owned(),
            identity,
            deletes,
            tuning,
        })
    }

    pub fn namespace(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    pub fn fetch_size(&self) -> usize {
        self.tuning.fetch_size.unwrap_or(DEFAULT_FETCH_SIZE).clamp(1, i32::MAX as usize)
    }

    /// Fails if the collection is gone, or if the service shows that another has its name.
    pub async fn ensure_same(&self) -> Result<()> {
        let listed = self.account.collections(&self.database, Some(&self.name)).await?;
        match listed.first().map(|listed| listed.identity.as_ref().zip(self.identity.as_ref())) {
            None => Err(collection_gone("dropped")),
            Some(Some((found, known))) if found != known => Err(collection_gone("dropped and made again")),
            Some(_) => Ok(()),
        }
    }

    /// For each physical partition, a token from which only later writes are read.
    pub async fn fresh_tokens(&self) -> Result<Vec<RawDocumentBuf>> {
        self.tokens_at(None).await
    }

    /// For each physical partition, a token from which all of its documents are read.
    pub async fn first_tokens(&self) -> Result<Vec<RawDocumentBuf>> {
        self.tokens_at(Some(Timestamp { time: 0, increment: 0 })).await
    }

    async fn tokens_at(&self, time: Option<Timestamp>) -> Result<Vec<RawDocumentBuf>> {
        let mut command = rawdoc! { "customAction": "GetChangeStreamTokens", "collection": self.name.as_str() };
        if let Some(time) = time {
            command.append(cstr!("startAtOperationTime"), time);
        }
        let reply = self.account.client.run(&self.database, &command).await?;
        let tokens = Value::document(reply.as_bytes()).get("resumeAfterTokens").unwrap_or(Value::NULL).fields();
        let tokens = tokens.map(|field| owned_token(field.map_or(Value::NULL, |(_, token)| token)));
        Some(tokens.collect::<Result<Vec<_>>>()?).filter(|tokens| !tokens.is_empty()).ok_or_else(|| malformed("tokens"))
    }

    /// Where a stream that is made now starts.
    pub async fn present_position(&self) -> Result<SourcePosition> {
        let whole_through = clock::tick();
        if !self.account.has_change_streams().await? {
            return Ok(SourcePosition { token: None, whole_through });
        }
        let places: Vec<_> =
            self.fresh_tokens().await?.into_iter().map(|token| Place { token, witness: None }).collect();
        Ok(position::encode(places.iter(), whole_through))
    }

    /// One attempt to open a change stream, with the only pipeline that the service takes, and to read a page.
    pub async fn watch(&self, token: &RawDocument, events: usize) -> Result<(Cursor, ChangePage)> {
        let command = rawdoc! {
            "aggregate": self.name.as_str(),
            "pipeline": [
                { "$changeStream": { "fullDocument": "updateLookup", "resumeAfter": token.to_owned() } },
                { "$match": { "operationType": { "$in": ["insert", "update", "replace"] } } },
                { "$project": { "_id": 1, "fullDocument": 1, "ns": 1, "documentKey": 1 } },
            ],
            "cursor": { "batchSize": events as i32 },
        };
        let (mut cursor, first) = self.open_cursor(&command).await?;
        let mut page = ChangePage::parse(first)?;
        if page.is_empty() {
            page = ChangePage::parse(cursor.more(events, Some(BRIEF_WAIT)).await?)?;
        }
        Ok((cursor, page))
    }

    pub async fn open_cursor(&self, command: &RawDocument) -> Result<(Cursor, RawDocumentBuf)> {
        Cursor::open(&self.account.client, &self.database, &self.name, command).await
    }

    /// A `find` command for the documents that meet all the conditions.
    pub fn find_command<'a>(&self, conditions: impl IntoIterator<Item = &'a [u8]>) -> RawDocumentBuf {
        let conditions: Vec<_> = conditions.into_iter().map(Value::document).collect();
        let both = raw::list("$and", conditions.iter().copied());
        let filter = match conditions[..] {
            [] => None,
            [only] => RawDocument::from_bytes(only.bytes).ok().or(Some(&*both)),
            _ => Some(&*both),
        };
        let mut command = rawdoc! { "find": self.name.as_str() };
        filter.into_iter().for_each(|filter| command.append(cstr!("filter"), filter));
        command
    }

    pub async fn find_all(&self, command: &RawDocument) -> Result<Pages> {
        Pages::of(&self.account.client, &self.database, &self.name, command).await
    }

    async fn open_feed(&self, from: &SourcePosition, rigour: Rigour) -> Result<Box<dyn Feed>> {
        Ok(Box::new(ChangeFeed::new(self, Changes::open(self, from, rigour).await?)))
    }
}

#[async_trait]
impl Source for Collection {
    async fn now(&self) -> Result<SourceTime> {
        if !self.account.has_change_streams().await? {
            return Err(no_change_streams());
        }
        let now = clock::tick();
        self.account.proofs_wanted.send_replace(());
        Ok(now)
    }

    /// One range: the account's request units limit a load, and a sample to cut it by would read everything twice.
    async fn plan_load(&self) -> Result<LoadPlan> {
        let position = self.present_position().await?;
        let mut rows_estimated = None;
        if self.tuning.filter.is_none() {
            let counted = self.account.client.attempt(&self.database, &rawdoc! { "count": self.name.as_str() }).await;
            rows_estimated = counted.ok().and_then(|reply| count_in(&reply));
        }
        Ok(LoadPlan { position, ranges: vec![ScanRange::default()], rows_estimated })
    }

    async fn scan(&self, range: ScanRange, feed: &SourcePosition) -> Result<Box<dyn Scan>> {
        clock::observe(feed.whole_through);
        Ok(Box::new(SortedScan::new(self.clone(), range)?))
    }

    async fn feed(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        self.open_feed(from, Rigour::OnDemand).await
    }

    async fn feed_during_load(&self, from: &SourcePosition, settles_at: Option<SourceTime>) -> Result<Box<dyn Feed>> {
        clock::observe(settles_at.unwrap_or_default());
        if !self.account.has_change_streams().await? {
            return Ok(Box::new(EndOfLoad::default()));
        }
        self.open_feed(from, if settles_at.is_some() { Rigour::OnDemand } else { Rigour::Lenient }).await
    }

    async fn peek(&self, from: &SourcePosition) -> Result<Box<dyn Feed>> {
        self.open_feed(from, Rigour::Constant).await
    }
}
