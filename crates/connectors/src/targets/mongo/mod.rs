//! `MongoDBWriter`, for MongoDB and Cosmos DB.

mod bulk;
mod mapping;
mod order;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::{Either, select};
use parking_lot::Mutex;
use tailwater_model::application::{Adapter, Component, bad_property};
use tailwater_model::{Error, ErrorKind, Result, Secret, SourceKind};
use tokio::sync::OnceCell;

use self::bulk::{Bulk, DUPLICATE_KEY, Refusal};
use self::mapping::Mapping;
use self::order::KEY_NOT_FOUND;
use super::{Batch, Fence, Ignored, Namespace, Server, Target, mongo_connection};
use crate::{Connection, cosmos};

const PROPERTIES: [&str; 8] = [
    "AuthDB",
    "Collections",
    "ConnectionRetryPolicy",
    "ConnectionURL",
    "IgnorableExceptionCode",
    "Password",
    "UpsertMode",
    "Username",
];
const CODES: [(&str, i64); 3] =
    [("DUPLICATE_KEY", DUPLICATE_KEY), ("KEY_NOT_FOUND", KEY_NOT_FOUND), ("DOCUMENT_VALIDATION_FAILURE", 121)];
/// That of API 4.2. The driver takes later ones.
const LAST_COSMOS_WIRE_VERSION: i32 = 8;
/// A collection can be sharded while it is written to.
const SHARD_KEY_LIFE: Duration = Duration::from_secs(30);

pub(super) struct MongoWriter {
    connection: Connection,
    mapping: Mapping,
    upserts: bool,
    ignorable: Vec<i64>,
    server: OnceCell<Server>,
    collections: Mutex<HashMap<String, (Arc<Namespace>, Instant)>>,
}

impl MongoWriter {
    pub fn new(target: &Component, password: Option<Secret>) -> Result<Self> {
        target.allow_only(&PROPERTIES)?;
        let is_cosmos = target.adapter == Adapter::CosmosWriter
            || target.require("ConnectionURL")?.to_ascii_lowercase().contains(".mongo.cosmos.azure.");
        let kind = if is_cosmos { SourceKind::CosmosDb } else { SourceKind::MongoDb };
        let mapping = target.parse("Collections", Mapping::parse)?;
        Ok(Self {
            connection: mongo_connection(target, kind, password)?,
            mapping: mapping.ok_or_else(|| bad_property("Collections", "is required"))?,
            upserts: target.flag("UpsertMode")?.unwrap_or(false),
            ignorable: target.parse("IgnorableExceptionCode", parse_codes)?.unwrap_or_default(),
            server: OnceCell::new(),
            collections: Mutex::default(),
        })
    }

    /// The driver cannot talk to Cosmos DB, whatever name that is reached under, so both ways are tried at once.
    async fn connect(&self) -> Result<Server> {
        let server = Server::connect(&self.connection).await?;
        if self.connection.source == SourceKind::CosmosDb {
            return Ok(server);
        }
        let as_cosmos = async {
            let client = cosmos::Client::new(&Connection { source: SourceKind::CosmosDb, ..self.connection.clone() })?;
            let is_cosmos = client.wire_version().await? <= LAST_COSMOS_WIRE_VERSION;
            Result::<_>::Ok(is_cosmos.then(|| Server(Arc::new(client))))
        };
        let as_mongo = async { server.is_replicated().await.map(|_| server.clone()) };
        let (as_mongo, as_cosmos) = (pin!(as_mongo), pin!(as_cosmos));
        let (mongo, cosmos) = match select(as_mongo, as_cosmos).await {
            Either::Left((Ok(server), _)) | Either::Right((Ok(Some(server)), _)) => return Ok(server),
            Either::Left((Err(cause), _)) if cause.kind == ErrorKind::SourceDenied => return Err(cause),
            Either::Left((mongo, cosmos)) => (mongo, cosmos.await),
            Either::Right((cosmos, mongo)) => (mongo.await, cosmos),
        };
        match (mongo, cosmos) {
            (Err(_), Ok(Some(account))) => Ok(account),
            (Err(cause), Err(refusal)) if refusal.kind == ErrorKind::SourceDenied && cause.kind != refusal.kind => {
                Err(refusal)
            }
            (mongo, _) => mongo,
        }
    }

    async fn collection(&self, server: &Server, source: &Namespace) -> Result<Arc<Namespace>> {
        let known = self.collections.lock().get(&source.to_string()).cloned();
        if let Some((collection, _)) = known.filter(|(_, asked)| asked.elapsed() < SHARD_KEY_LIFE) {
            return Ok(collection);
        }
        let mut collection = self.mapping.target_of(source)?;
        collection.shard_key = server.0.shard_key(&collection.database, &collection.name).await?;
        let collection = Arc::new(collection);
        self.collections.lock().insert(source.to_string(), (collection.clone(), Instant::now()));
        Ok(collection)
    }
}

#[async_trait]
impl Target for MongoWriter {
    fn check_covers(&self, collection: &Namespace) -> Result<()> {
        self.mapping.target_of(collection).map(drop)
    }

    fn is_keyed(&self) -> bool {
        true
    }

    fn refuses_repeats(&self) -> bool {
        !self.upserts
    }

    async fn write(&self, batch: &Batch<'_>, fence: &dyn Fence) -> Result<Vec<Ignored>> {
        let server = self.server.get_or_try_init(|| self.connect()).await?;
        let collection = self.collection(server, batch.collection).await?;
        let may_repeat = self.upserts || batch.may_repeat;
        let bulk = Bulk { server, collection: &collection, events: batch.events, fence, may_repeat };
        let refusals = match may_repeat {
            true => bulk.converge(self.upserts && self.ignorable.contains(&KEY_NOT_FOUND)).await?,
            false => bulk.replay(|code| self.ignorable.contains(&code)).await?,
        };
        let judge = |Refusal { event, code }| {
            // The server's own message quotes the document.
            let error = format!("{}: a write to {collection} was refused", name_of(code));
            if self.ignorable.contains(&code) {
                return Ok(Ignored { event, error });
            }
            let upserts = if self.upserts { "" } else { "with UpsertMode: 'true', or " };
            Err(Error::new(ErrorKind::SourceFailed, error).with_hint(format!(
                "Mend the target and START the application, or create it {upserts}with this code in IgnorableExceptionCode"
            )))
        };
        refusals.into_iter().map(judge).collect()
    }
}

fn name_of(code: i64) -> String {
    let named = CODES.iter().find(|(_, known)| *known == code);
    named.map_or_else(|| format!("MongoDB error {code}"), |(name, _)| (*name).to_owned())
}

fn parse_codes(text: &str) -> Result<Vec<i64>> {
    let parse = |word: &str| {
        let named = CODES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, code)| *code);
        named.or_else(|| word.parse::<u32>().ok().map(i64::from)).ok_or_else(|| {
            let names = CODES.map(|(name, _)| name).join(", ");
            Error::new(ErrorKind::Invalid, "it has an unknown code")
                .with_hint(format!("Give {names} or numbers of MongoDB errors, with commas between them"))
        })
    };
    text.split(',').map(str::trim).map(parse).collect()
}
