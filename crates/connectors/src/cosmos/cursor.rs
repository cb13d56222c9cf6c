//! A cursor on the service. Whether a throttled one has moved is not documented, so its user opens another.

use std::time::Duration;

use bson::{RawDocument, RawDocumentBuf, cstr, rawdoc};
use tailwater_document::Value;
use tailwater_model::{Error, ErrorKind, Result};

use super::Client;
use crate::mongo::reply::Reply;

/// After a page that is empty though its cursor goes on.
pub(super) const EMPTY_PAGE_PAUSE: Duration = Duration::from_millis(20);
const MAX_RESULT_BYTES: usize = 64 << 20;

pub(super) struct Cursor {
    client: Client,
    database: String,
    collection: String,
    id: i64,
}

impl Cursor {
    /// One attempt. Returns the first page too.
    pub async fn open(
        client: &Client,
        database: &str,
        collection: &str,
        command: &RawDocument,
    ) -> Result<(Self, RawDocumentBuf)> {
        let reply = client.attempt(database, command).await?;
        let id = Reply::new(&reply).cursor_id()?;
        Ok((
            Self { client: client.clone(), database: database.to_owned(), collection: collection.to_owned(), id },
            reply,
        ))
    }

    pub fn is_open(&self) -> bool {
        self.id != 0
    }

    /// One attempt. `wait` is for change streams.
    pub async fn more(&mut self, documents: usize, wait: Option<Duration>) -> Result<RawDocumentBuf> {
        if !self.is_open() {
            return Err(Error::new(ErrorKind::SourceUnreachable, "Cosmos DB closed a cursor"));
        }
        let mut command =
            rawdoc! { "getMore": self.id, "collection": self.collection.as_str(), "batchSize": documents as i32 };
        if let Some(wait) = wait {
            command.append(cstr!("maxTimeMS"), wait.as_millis() as i32);
        }
        let reply = self.client.attempt(&self.database, &command).await?;
        self.id = Reply::new(&reply).cursor_id()?;
        Ok(reply)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let (true, Ok(runtime)) = (self.is_open(), tokio::runtime::Handle::try_current()) else { return };
        let kill = rawdoc! { "killCursors": self.collection.as_str(), "cursors": [self.id] };
        let (client, database) = (self.client.clone(), std::mem::take(&mut self.database));
        // If this fails, the service times the cursor out.
        runtime.spawn(async move { client.attempt(&database, &kill).await });
    }
}

/// All the pages of a small result.
pub(super) struct Pages(Vec<RawDocumentBuf>);

impl Pages {
    /// Starts again when it is throttled.
    pub async fn of(client: &Client, database: &str, collection: &str, command: &RawDocument) -> Result<Self> {
        let mut backoff = client.backoff();
        loop {
            match Self::attempt(client, database, collection, command).await {
                Ok(pages) => return Ok(pages),
                Err(error) => backoff.after(error).await?,
            }
        }
    }

    async fn attempt(client: &Client, database: &str, collection: &str, command: &RawDocument) -> Result<Self> {
        let (mut cursor, mut page) = Cursor::open(client, database, collection, command).await?;
        let (mut pages, mut bytes) = (Vec::new(), 0);
        loop {
            bytes += page.as_bytes().len();
            if bytes > MAX_RESULT_BYTES {
                return Err(Error::new(ErrorKind::SourceFailed, "Cosmos DB answered a look-up with over 64 MiB"));
            }
            let is_empty = Reply::new(&page).documents()?.next().is_none();
            pages.push(page);
            if !cursor.is_open() {
                return Ok(Self(pages));
            }
            if is_empty {
                tokio::time::sleep(EMPTY_PAGE_PAUSE).await;
            }
            page = cursor.more(i32::MAX as usize, None).await?;
        }
    }

    pub fn documents(&self) -> Result<Vec<Value<'_>>> {
        let pages = self.0.iter().map(|page| Reply::new(page).documents()).collect::<Result<Vec<_>>>()?;
        pages.into_iter().flatten().collect()
    }
}
