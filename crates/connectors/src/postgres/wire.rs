//! One connection, for simple queries or for replication. After an error it is of no more use.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures::FutureExt;
use postgres_protocol::message::frontend;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, timeout_at};

use super::errors::{classify, malformed, unreachable};
use super::values::{Datum, data_row};

const HEADER_BYTES: usize = 5;
const READ_BYTES: usize = 128 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// A connection that has said nothing for this long is taken to be cut off.
const SILENCE: Duration = Duration::from_secs(300);

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub(super) struct Wire {
    pub inbox: Inbox,
    pub outbox: Outbox,
}

pub(super) struct Inbox {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    heard_at: Instant,
}

pub(super) struct Outbox(WriteHalf<Box<dyn Socket>>);

pub(super) struct Message {
    pub tag: u8,
    pub body: BytesMut,
}

impl Inbox {
    /// The next message, if all of it has arrived.
    pub fn take(&mut self) -> Result<Option<Message>> {
        while let Some(&[tag, ref length @ ..]) = self.buffer.first_chunk::<HEADER_BYTES>() {
            let length = (u32::from_be_bytes(*length) as usize).checked_sub(4).ok_or_else(|| malformed("message"))?;
            if length > MAX_MESSAGE_BYTES {
                let message = format!("a row is larger, as text, than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
                return Err(Error::new(ErrorKind::LimitExceeded, message));
            }
            if let Some(missing @ 1..) = (HEADER_BYTES + length).checked_sub(self.buffer.len()) {
                self.buffer.reserve(missing);
                break;
            }
            self.buffer.advance(HEADER_BYTES);
            let body = self.buffer.split_to(length);
            match tag {
                b'E' => return Err(classify(&body)),
                b'N' | b'S' | b'A' | b'K' => {}
                _ => return Ok(Some(Message { tag, body })),
            }
        }
        Ok(None)
    }

    /// Waits for more bytes and says how many came. Nothing is lost if it is cancelled.
    pub async fn fill(&mut self) -> Result<usize> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 2 {
            self.buffer.reserve(READ_BYTES);
        }
        let read = timeout_at(self.heard_at + SILENCE, self.socket.read_buf(&mut self.buffer)).await;
        match read.map_err(|_| unreachable("it has been silent for five minutes"))?.map_err(unreachable)? {
            0 => Err(unreachable("it closed the connection")),
            bytes => {
                self.heard_at = Instant::now();
                Ok(bytes)
            }
        }
    }

    pub async fn next(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            // A socket that is never empty must not keep the thread from Raft's heartbeats.
            if self.fill().await? >= READ_BYTES / 4 {
                tokio::task::yield_now().await;
            }
        }
    }

    /// The next row of the last query, or `None` once all of its statements have succeeded.
    pub async fn next_row(&mut self) -> Result<Option<BytesMut>> {
        loop {
            match self.next().await? {
                Message { tag: b'D', body } => return Ok(Some(body)),
                Message { tag: b'Z', .. } => return Ok(None),
                _ => {}
            }
        }
    }
}

impl Outbox {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|_| Error::new(ErrorKind::Invalid, "Postgres takes no text with a NUL in it"))?;
        self.0.write_all(&message).await.map_err(unreachable)?;
        self.0.flush().await.map_err(unreachable)
    }
}

impl Wire {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        let (socket, writer) = tokio::io::split(socket);
        Self { inbox: Inbox { socket, buffer: BytesMut::new(), heard_at: Instant::now() }, outbox: Outbox(writer) }
    }

    /// A server says something to an idle connection only to end it.
    pub fn is_quiet(&mut self) -> bool {
        self.inbox.heard_at = Instant::now();
        self.inbox.fill().now_or_never().is_none()
    }

    pub async fn start(&mut self, statements: &str) -> Result<()> {
        // The server owed nothing while the connection was idle.
        self.inbox.heard_at = Instant::now();
        self.outbox.send(|message| frontend::query(statements, message)).await
    }

    /// For statements that give few rows.
    pub async fn rows(&mut self, statements: &str) -> Result<Vec<BytesMut>> {
        self.start(statements).await?;
        let mut rows = Vec::new();
        while let Some(row) = self.inbox.next_row().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    /// One value of the first row.
    pub async fn text(&mut self, statements: &str, column: usize) -> Result<String> {
        let rows = self.rows(statements).await?;
        rows.first().and_then(|row| data_row(row).nth(column)).unwrap_or(Datum::Null).to_text()
    }
}
